version: 2
project_name: agy-bridge
builds:
  - main: ./cmd/agy-bridge
    env: [CGO_ENABLED=0]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    flags: [-trimpath, -buildvcs=true] # the version comes from git
    ldflags: [-s -w]
    mod_timestamp: "{{ .CommitTimestamp }}"
archives:
  - formats: [tar.gz]
    format_overrides:
      - goos: windows
        formats: [zip]
    files: [README.md, docs/*.md, schemas/*.json]
checksum:
  name_template: checksums.txt
snapshot:
  version_template: "{{ .Env.VERSION }}"
