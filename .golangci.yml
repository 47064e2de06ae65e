version: "2"
run:
  build-tags: [clients, soak, dist, toolchains]
linters:
  enable:
    - bodyclose
    - errorlint
    - gocritic
    - lll
    - misspell
    - modernize
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usetesting
  settings:
    lll:
      line-length: 120
      tab-width: 4
    misspell:
      mode: restricted
  exclusions:
    presets: [std-error-handling]
    rules:
      - path: _test\.go
        linters: [lll]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
