version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - durationcheck
    - errorlint
    - gocritic
    - misspell
    - nolintlint
    - revive
    - unconvert
    - unparam
    - usestdlibvars
    - wastedassign
  settings:
    errcheck:
      exclude-functions:
        - fmt.Fprintf
        - fmt.Fprintln
        - (*os.File).Close
    depguard:
      rules:
        decorate:
          files: ["**/decorate/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd, k8s.io/api/]
        neutral:
          files: ["**/podgroup/**", "**/internal/store/**", "**/fake/**", "!$test"]
          deny:
            - {pkg: github.com/gangkit/gangkit/volcano, desc: shared code knows no backend}
            - {pkg: github.com/gangkit/gangkit/schedulerplugins, desc: shared code knows no backend}
            - {pkg: github.com/gangkit/gangkit/native, desc: shared code knows no backend}
            - {pkg: github.com/gangkit/gangkit/kai, desc: shared code knows no backend}
            - {pkg: github.com/gangkit/gangkit/yunikorn, desc: shared code knows no backend}
            - {pkg: github.com/gangkit/gangkit/backends, desc: shared code knows no backend}
            - {pkg: volcano.sh/, desc: shared code knows no scheduler}
            - {pkg: sigs.k8s.io/scheduler-plugins, desc: shared code knows no scheduler}
        operator:
          files: ["**/examples/operator/controller/pods.go", "**/examples/operator/controller/status.go"]
          deny:
            - {pkg: github.com/gangkit/gangkit/podgroup, desc: the example's use of gangkit is all in controller.go}
        shipped:
          files: ["!$test", "!**/e2e/**", "!**/internal/testing/**", "!**/podgroup/conformance/**", "!**/examples/demo/**"]
          deny:
            - {pkg: github.com/gangkit/gangkit/internal/testing, desc: an operator links no test fixture}
        root-module:
          files: ["!**/e2e/tools/**"]
          deny:
            - {pkg: k8s.io/kubernetes, desc: it cannot be required without replace directives}
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/gangkit/gangkit]
