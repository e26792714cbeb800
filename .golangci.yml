version: "2"
run:
  build-tags: [soak]
linters:
  enable:
    - errorlint
    - misspell
    - nilerr
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  exclusions:
    rules:
      # Examples read better with "GET" than with http.MethodGet.
      - path: example.*_test\.go
        linters: [usestdlibvars]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
