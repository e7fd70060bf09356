.DEFAULT_GOAL := help

# Programs are built once, outside the checkout.
GANGKIT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gangkit
export GANGKIT_CACHE

GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
ACTIONLINT := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12

# $(call tool,MODULE@VERSION) is a command that installs the tool if need be, and runs it.
tool_dir = $(GANGKIT_CACHE)/$(notdir $(1))
tool_path = $(call tool_dir,$(1))/$(firstword $(subst @, ,$(notdir $(1))))
tool = { test -x "$(call tool_path,$(1))" || GOBIN="$(call tool_dir,$(1))" go install $(1); } && "$(call tool_path,$(1))"

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: demo
demo: ## Gang-schedule one job on a local cluster [BACKEND=scheduler-plugins] [JOB=file]
	@echo "Compiling the demo"
	@go run ./examples/demo $(if $(BACKEND),-backend "$$BACKEND") $(if $(JOB),-job "$$JOB")

.PHONY: lint
lint: ## Check formatting, go vet, golangci-lint, the workflows and go.mod
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	@echo golangci-lint run; $(call tool,$(GOLANGCI_LINT)) run
	@for module in . e2e/tools/*/; do echo "go mod tidy -diff in $$module"; go -C $$module mod tidy -diff || exit 1; done

.PHONY: test
test: ## Run the unit and API-server tiers with the race detector
	GANGKIT_TIER=apiserver go test -race -timeout 40m ./...
