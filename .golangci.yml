version: "2"

run:
  build-tags: [nomsgpack, long, manual, real, sdk]

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errorlint
    - gocognit
    - gocritic
    - intrange
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    gocognit:
      min-complexity: 25
    nolintlint:
      require-explanation: true
      require-specific: true
    staticcheck:
      checks: [all, -ST1005] # errors are shown to users, and some begin with a name
  exclusions:
    presets: [std-error-handling]
    rules:
      # Test helpers close bodies and end processes in their cleanups.
      - path: (_test\.go|integration/)
        linters: [bodyclose, noctx]
      - path: (_test\.go|integration/internal/)
        linters: [usestdlibvars]
      - path: integration/internal/
        linters: [revive]
        text: "exported|unexported-return"
      # These types' names are those of their schemas in the OpenAPI document.
      - path: lemonade/setup/
        linters: [revive]
        text: "setup\\.Setup\\w+ by other packages"
      - linters: [revive]
        text: "error-strings"

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [gaiad]
