version: "2"

run:
  tests: true

linters:
  default: standard # errcheck, govet, ineffassign, staticcheck, unused
  enable:
    - bodyclose
    - copyloopvar
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - gocheckcompilerdirectives
    - gocritic
    - gosec
    - intrange
    - makezero
    - misspell
    - modernize
    - nilnesserr
    - nolintlint
    - revive
    - testifylint
    - unconvert
    - unparam
    - usestdlibvars
    - usetesting
    - wastedassign
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    gosec:
      excludes:
        - G104 # unchecked errors: errcheck reports them
        - G115 # integer conversions: a storage format is full of bounded ones
        - G304 # a file named by a variable: the queue's directory is a setting
        - G404 # math/rand: it serves jitter and seeded tests
    govet:
      enable: [nilness, unusedwrite]
    nolintlint:
      require-explanation: true
      require-specific: true
    testifylint:
      disable: [require-error]
  exclusions:
    presets: [std-error-handling]
    rules:
      # Tests and the testbed start programs and write files of their own choosing.
      - path: (_test\.go$|^testbed/)
        linters: [gosec]
      - path: _test\.go$
        linters: [unparam]

formatters:
  enable: [gofumpt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/otelcarrier/carrier]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
