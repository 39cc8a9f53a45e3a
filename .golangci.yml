version: "2"
run:
  allow-parallel-runners: true
linters:
  default: standard
  enable: [bodyclose, errorlint, gocritic, misspell, nilerr, nolintlint, revive, unconvert, unparam, usestdlibvars]
  exclusions:
    # Errors from Close and from printing to the terminal.
    presets: [std-error-handling]
    rules:
      # staticcheck knows the tags of encoding/json, but not this one of JSON v2.
      - {linters: [staticcheck], text: 'SA5008: .*embed'}
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/admitfn/admitfn]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
