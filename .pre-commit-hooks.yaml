# pre-commit builds agy-bridge from this repository for the first hook. The second uses the one on PATH.
- id: agy-review
  name: agy review
  description: Review the staged change, and stop the commit on a major finding.
  language: golang
  entry: agy-bridge review --staged --allow-empty
  pass_filenames: false
  always_run: true
  verbose: true # A review that passes may still have minor findings, or warn of files that it did not see.
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
- id: agy-review-system
  name: agy review
  description: Review the staged change with the installed agy-bridge.
  language: system
  entry: agy-bridge review --staged --allow-empty
  pass_filenames: false
  always_run: true
  verbose: true
  stages: [pre-commit]
  minimum_pre_commit_version: "3.2.0"
