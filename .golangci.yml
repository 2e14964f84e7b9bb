version: "2"

run:
  build-tags: [e2e, integration]

linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, nolintlint, unconvert]
  disable:
    - govet # `make lint` runs go vet itself
  settings:
    misspell:
      mode: restricted # comments only: tests misspell flags on purpose
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
