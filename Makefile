.DEFAULT_GOAL := help

# Programs are built once, outside the checkout.
GANGKIT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gangkit
export GANGKIT_CACHE

GOLANGCI_LINT := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
ACTIONLINT := github.com/rhysd/actionlint/cmd/actionlint@v1.7.12
NEXT_LIBRARIES := sigs.k8s.io/controller-runtime@v0.25.3 \
	$(foreach module,api apiextensions-apiserver apimachinery client-go component-helpers,k8s.io/$(module)@v0.37.2)

# These go through controller-runtime's cache, queue and client, or through Kubernetes' sums of a pod's requests.
LIBRARY_BOUND_TESTS := TestConformance|TestOlderCluster|TestSizesMatch|Restart|Cache|Operator|Watch|Goroutine|Request

# The flags that internal/testing/localcluster builds with. They save a third of the time, and
# what has been compiled with them once is not compiled again.
QUICK_BUILD := CGO_ENABLED=0 GOFLAGS="$$(go env GOFLAGS) '-gcflags=all=-l -dwarf=false'"

# $(call command,DIRECTORY) compiles one of this checkout's commands, and runs it. In the
# API server's module it shares that server's client-go, which shortens the first run.
command_path = $(if $(filter /%,$(GANGKIT_CACHE)),,$(CURDIR)/)$(GANGKIT_CACHE)/$(notdir $(1))
command = $(QUICK_BUILD) GOGC=400 go -C e2e/tools/kubernetes build -o "$(call command_path,$(1))" github.com/gangkit/gangkit/$(1) && \
	exec "$(call command_path,$(1))"

# $(call tool,MODULE@VERSION) is a command that installs the tool if need be, and runs it.
tool_dir = $(GANGKIT_CACHE)/$(notdir $(1))
tool_path = $(call tool_dir,$(1))/$(firstword $(subst @, ,$(notdir $(1))))
tool = { test -x "$(call tool_path,$(1))" || GOBIN="$(call tool_dir,$(1))" go install $(1); } && "$(call tool_path,$(1))"

.PHONY: help
help: ## List the targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "  %-12s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

.PHONY: demo
demo: ## Gang-schedule one job on a local cluster [BACKEND=scheduler-plugins] [JOB=file]
	@echo "Compiling the demo (the first time, about 3 minutes on two cores)"
	@$(call command,examples/demo) $(if $(BACKEND),-backend "$$BACKEND") $(if $(JOB),-job "$$JOB")

.PHONY: cluster
cluster: ## Run a local cluster until Ctrl-C [BACKEND=scheduler-plugins] [CONTROLLER=1]
	@$(call command,e2e/cluster) $(if $(BACKEND),-backend "$$BACKEND") $(if $(filter-out 0,$(CONTROLLER)),-controller)

IMAGE ?= gangkit-controller:dev
ARCH ?= $(shell go env GOARCH)
IMAGE_FILE = gangkit-controller.tar
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64 windows/amd64

# With no VERSION, a program tells what the go command knows of the checkout.
RELEASE_BUILD = CGO_ENABLED=0 go build -trimpath -ldflags='-s -w -X github.com/gangkit/gangkit/internal/version.release=$(VERSION)'

.PHONY: image
image: ## Write the controller's image to gangkit-controller.tar [IMAGE=name:tag] [ARCH=amd64]
	@dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && \
	GOOS=linux GOARCH=$(ARCH) $(RELEASE_BUILD) -o "$$dir/controller" ./cmd/gangkit-controller && \
	go -C e2e/tools/image run . -program "$$dir/controller" -architecture $(ARCH) -tag "$(IMAGE)" -output "$(CURDIR)/$(IMAGE_FILE)"

.PHONY: release
release: ## Write the image, the chart's package and the plugin's binaries to dist/VERSION: VERSION=v1.2.3 [PLATFORMS=linux/amd64]
	@echo "$(VERSION)" | grep -Eqx 'v[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?' || { echo "VERSION must be like v1.2.3 or v1.2.3-rc.1" >&2; exit 2; }
	mkdir -p dist/$(VERSION)
	$(MAKE) image IMAGE=gangkit-controller:$(VERSION) IMAGE_FILE=dist/$(VERSION)/gangkit-controller.tar
	$(QUICK_BUILD) go -C e2e/tools/kubernetes run helm.sh/helm/v4/cmd/helm package "$(CURDIR)/charts/gangkit" \
	--version $(VERSION:v%=%) --app-version $(VERSION) --destination "$(CURDIR)/dist/$(VERSION)"
	for platform in $(PLATFORMS); do \
	GOOS=$${platform%/*} GOARCH=$${platform#*/} $(RELEASE_BUILD) -o "dist/$(VERSION)/$$platform/" ./cmd/kubectl-gang || exit 1; done

.PHONY: lint
lint: ## Check formatting, go vet, golangci-lint, the workflows and go.mod
	@unformatted=$$(gofmt -l .) && test -z "$$unformatted" || { echo "run gofmt on: $$unformatted"; exit 1; }
	go vet ./...
	@echo golangci-lint run; $(call tool,$(GOLANGCI_LINT)) run
	@for module in e2e/tools/coscheduling e2e/tools/image; do echo "golangci-lint run in $$module"; \
	(cd $$module && $(QUICK_BUILD) "$(call tool_path,$(GOLANGCI_LINT))" run) || exit 1; done
	@echo actionlint; $(call tool,$(ACTIONLINT)) .github/workflows/*.yaml
	@for module in . e2e/tools/*/; do echo "go mod tidy -diff in $$module"; go -C $$module mod tidy -diff || exit 1; done

# The servers are not files of a test's package, so go test must not cache results.
GO_TEST := go test -count=1 -timeout 80m
export RAPID_NOFAILFILE := true

# Built ahead of go test, which would hide the progress and count it against its timeout.
.PHONY: programs
programs:
	@$(call command,e2e/cluster) -build-only

.PHONY: test
test: programs ## Run the unit and API-server tiers with the race detector
	GANGKIT_TIER=apiserver RAPID_CHECKS=40 $(GO_TEST) -race $$(go list ./... | grep -Ev '/e2e/(scheduler|bench)$$')

.PHONY: test-next
test-next: programs ## Run what a library's version can change, against the next Kubernetes libraries
	@dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && cp go.mod go.sum "$$dir" && \
	export GOFLAGS="$$GOFLAGS -modfile=$$dir/go.mod" && set -x && \
	go get $(NEXT_LIBRARIES) && go mod tidy && \
	export $(QUICK_BUILD) && $(GO_TEST) ./... && \
	GANGKIT_TIER=apiserver $(GO_TEST) -run '$(LIBRARY_BOUND_TESTS)' ./e2e/apiserver

.PHONY: e2e
e2e: ## Run the scheduler tier on the local cluster
	GANGKIT_TIER=scheduler E2E_KUBECONFIG= $(GO_TEST) -v -parallel 16 ./e2e/scheduler

.PHONY: e2e-cluster
e2e-cluster: ## Run the scheduler tier on an existing cluster: E2E_KUBECONFIG=file [BACKEND=auto]
	@test -f "$$E2E_KUBECONFIG" || { echo "E2E_KUBECONFIG must name a kubeconfig file; the current context is never used" >&2; exit 2; }
	GANGKIT_TIER=scheduler E2E_KUBECONFIG="$$(realpath "$$E2E_KUBECONFIG")" $(GO_TEST) -v -run TestConformance ./e2e/scheduler

.PHONY: e2e-kind
e2e-kind: ## Run the scheduler tier on a new kind cluster with Volcano
	@e2e/kind.sh

.PHONY: soak
soak: programs ## Run the fault model, the sizing oracle, the crash, random and crowd tests and the fuzzers at length
	GANGKIT_TIER=apiserver $(GO_TEST) -v -run 'TestLifecycleSurvivesFaults|TestSizesMatch' ./e2e/apiserver -fault-steps 100000 -oracle-pods 5000
	GANGKIT_TIER=scheduler E2E_KUBECONFIG= $(GO_TEST) -v -run TestJobsSurviveCrashes ./e2e/scheduler -crash-jobs 200
	GANGKIT_TIER=scheduler E2E_KUBECONFIG= $(GO_TEST) -v -run TestRandomLives ./e2e/scheduler -random-steps 1000
	GANGKIT_TIER=scheduler E2E_KUBECONFIG= $(GO_TEST) -v -run TestRandomWorkloads ./e2e/scheduler -workload-steps 1000
	GANGKIT_TIER=scheduler E2E_KUBECONFIG= $(GO_TEST) -v -parallel 4 -run TestCrowdedCluster ./e2e/scheduler -crowd 50
	go test -run '^$$' -fuzz FuzzPlan -fuzztime 30s -fuzzminimizetime 1s ./podgroup
	go test -run '^$$' -fuzz FuzzGroupName -fuzztime 10s -fuzzminimizetime 1s ./podgroup
	go test -run '^$$' -fuzz FuzzRead -fuzztime 30s -fuzzminimizetime 1s ./internal/kubeflow

# The benchmarks behind the rows of docs/design.md.
BENCH_IN_ROUNDS := Unchanged|ReconcilePods/10000|ReconcileSet/1000
BENCH_ONCE := Scale/10000/bare-watched|Scale/10000/gangkit|AmongMany/10000|Plugin$$|BenchmarkBacklog/volcano/^1000-in-1$$|BenchmarkBacklog/scheduler-plugins/^1000-in-100$$|Controller$$|ControllerAndKueue|ControllerBacklog

.PHONY: bench
bench: programs ## Measure the figures of docs/design.md
	@# Rounds in place of -count, so that a slow minute does not fall on one side alone.
	@dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && go test -c -o "$$dir/bench" ./e2e/bench && export GANGKIT_TIER=bench && \
	for round in 1 2 3 4 5 6 7; do "$$dir/bench" -test.bench '$(BENCH_IN_ROUNDS)' -test.benchtime 300ms || exit 1; done && \
	"$$dir/bench" -test.bench '$(BENCH_ONCE)' -test.benchtime 1x
	go test -run '^$$' -bench LargestCluster ./fit

.PHONY: reports
reports: ## Run the scheduler tier and rewrite its committed reports [VC_VERSION=v...] [KAI_VERSION=v...]
	GANGKIT_TIER=scheduler E2E_KUBECONFIG= $(GO_TEST) -v -parallel 16 ./e2e/scheduler -update
	go test ./e2e -run TestSupportTable -update

.PHONY: generate
generate: programs ## Bring the API listing, the API-server tier's reports and the README's support table up to date
	go test ./api -update
	GANGKIT_TIER=apiserver $(GO_TEST) -run TestConformance ./e2e/apiserver -update
	go test ./e2e -run TestSupportTable -update
