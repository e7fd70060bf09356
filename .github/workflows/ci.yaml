name: ci
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  check:
    name: ${{ matrix.name }}
    strategy:
      fail-fast: false
      matrix:
        include:
          - {name: lint-and-unit, run: make lint && go test ./...}
          - {name: api-server, run: make test test-next}
          - {name: scheduler, run: make e2e}
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-go@v6
        with:
          go-version: "1.26"
      - name: Cache the servers and linters that the job builds
        uses: actions/cache@v4
        with:
          path: ~/.cache/gangkit
          key: programs-${{ matrix.name }}-${{ hashFiles('e2e/tools/**', 'Makefile') }}
      - run: ${{ matrix.run }}
