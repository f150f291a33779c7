version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - errorlint
    - ginkgolinter
    - gocognit
    - gocritic
    - gocyclo
    - lll
    - misspell
    - nilerr
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - unconvert
    - unparam
    - depguard
  settings:
    depguard:
      rules:
        engines:
          files: ["**/pkg/**"]
          deny:
            - {pkg: k8s.io, desc: the packages under pkg/ import no Kubernetes}
            - {pkg: sigs.k8s.io, desc: the packages under pkg/ import no Kubernetes}
    errcheck:
      exclude-functions:
        - (*database/sql.Tx).Rollback
        - (*os.Process).Release
    gocognit:
      min-complexity: 20
    gocyclo:
      min-complexity: 15
    lll:
      line-length: 140
      tab-width: 4
    misspell:
      locale: UK
      mode: restricted
      ignore-rules: [finalize, finalizer, finalizers, license, dialogue]
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets: [std-error-handling]
    rules:
      - {path: _test\.go, linters: [revive], text: dot-imports}
      # A marker for controller-gen cannot be wrapped.
      - {linters: [lll], source: '^\s*// \+'}

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/piloop/piloop]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
