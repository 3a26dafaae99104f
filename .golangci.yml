version: "2"
run:
  tests: true
  timeout: 15m
  allow-parallel-runners: true
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - errorlint
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usestdlibvars
  settings:
    misspell:
      ignore-rules: [cancelled, cancelling]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      # unused does not follow a call through a generic interface, so it cannot see inside.Of open a door.
      - linters: [unused]
        text: '^(field|type) \w*([dD]oor|[iI]nside) is unused|Door\[T\]\)\.open is unused'
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
