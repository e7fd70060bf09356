name: kind
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  volcano:
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - run: make e2e-kind
      - uses: actions/upload-artifact@v4
        if: failure()
        with:
          name: kind-logs
          path: kind-logs
