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
        # The rows of CONTRIBUTING.md. Each rule keeps one row from all the rows above it.
        row-2:
          files:
            - &row1 "**/{decorate,internal/ability,internal/cause,internal/census,internal/decode,internal/expiring,internal/keys,internal/memory,internal/names,internal/paged,internal/patch,internal/podsize,internal/report,internal/stall,internal/version}/**"
            - "!$test"
          deny:
            - {pkg: github.com/gangkit/gangkit/podgroup, desc: it is in row 2}
        row-3:
          files:
            - *row1
            - &row2 "**/podgroup/*.go"
            - "!$test"
          deny:
            - {pkg: github.com/gangkit/gangkit/internal/backend/, desc: it is in row 3}
            - {pkg: github.com/gangkit/gangkit/internal/annotation, desc: it is in row 3}
        row-4:
          files:
            - *row1
            - *row2
            - &row3 "**/internal/{backend,annotation}/**"
            - "!$test"
          deny:
            - {pkg: github.com/gangkit/gangkit/volcano, desc: it is in row 4}
            - {pkg: github.com/gangkit/gangkit/schedulerplugins, desc: it is in row 4}
            - {pkg: github.com/gangkit/gangkit/native, desc: it is in row 4}
            - {pkg: github.com/gangkit/gangkit/kai, desc: it is in row 4}
            - {pkg: github.com/gangkit/gangkit/yunikorn, desc: it is in row 4}
            - {pkg: github.com/gangkit/gangkit/fake, desc: it is in row 4}
            - {pkg: github.com/gangkit/gangkit/fit, desc: it is in row 4}
            - {pkg: github.com/gangkit/gangkit/workload, desc: it is in row 4}
        row-5:
          files:
            - *row1
            - *row2
            - *row3
            - &row4 "**/{volcano,schedulerplugins,native,kai,yunikorn,fake,fit,workload}/**"
            - "!$test"
          deny:
            - {pkg: github.com/gangkit/gangkit/backends, desc: it is in row 5}
            - {pkg: github.com/gangkit/gangkit/podgroup/conformance, desc: it is in row 5}
        row-6:
          files:
            - *row1
            - *row2
            - *row3
            - *row4
            - &row5 "**/{backends,podgroup/conformance}/**"
            - "!$test"
          deny:
            - {pkg: github.com/gangkit/gangkit/internal/kubeflow, desc: it is in row 6}
            - {pkg: github.com/gangkit/gangkit/internal/cli/, desc: it is in row 6}
            - {pkg: github.com/gangkit/gangkit/internal/controller, desc: it is in row 6}
            - {pkg: github.com/gangkit/gangkit/internal/options, desc: it is in row 6}
            - {pkg: github.com/gangkit/gangkit/cmd/, desc: it is in row 6}
        row-7:
          files:
            - *row1
            - *row2
            - *row3
            - *row4
            - *row5
            - &row6 "**/{internal/kubeflow,internal/cli,internal/controller,internal/options,cmd}/**"
            - "!$test"
          deny:
            - {pkg: github.com/gangkit/gangkit/examples/, desc: it is in row 7}
            - {pkg: github.com/gangkit/gangkit/e2e/, desc: it is in row 7}
        neutral:
          files: ["**/podgroup/**", *row3, "**/fake/**", "!$test"]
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
