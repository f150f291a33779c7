TOOLS := $(CURDIR)/.tools
PI := $(TOOLS)/pi/bin/pi
CONTROLLER_GEN := $(TOOLS)/bin/controller-gen
GOLANGCI_LINT := $(TOOLS)/bin/golangci-lint
TSC := $(TOOLS)/typecheck/node_modules/.bin/tsc
LLAMA := $(TOOLS)/bin/llama-server
MCP_SERVERS := $(TOOLS)/mcp/node_modules/.bin/mcp-server-everything
CATALOGUE := PATH=$(TOOLS)/pi/bin:$$PATH node hack/catalogue.mjs
PROMTOOL := $(TOOLS)/bin/promtool
FUZZTIME ?= 30s
KILLS ?= 200
FAULTS ?= 200
SOAK ?= 1h
LABELS ?= !release && !long
ARCHS ?= amd64 arm64
PACKAGES ?= $(shell go list ./... | grep -v /test/e2e)
# The packages whose code starts no goroutine. CI spares them the race detector.
SEQUENTIAL := ./api/... ./controllers/apiclient ./controllers/cluster ./controllers/dependency ./controllers/status \
	./internal/node/images ./internal/node/plan ./internal/node/skills ./internal/outcome ./internal/text/... \
	./internal/ui/agentfile ./internal/ui/transcript
# The packages that differ between systems. The rest needs cgo, and so a compiler for that system.
PORTABLE := ./internal/sandbox/... ./internal/git ./internal/builtin/... ./internal/node/mcpclient ./internal/node/workspace ./internal/storage/disk ./internal/client/local ./pkg/piexec

.PHONY: build release demo tools test test-long test-release race chaos bench soak fuzz lint generate check-generated pi kubernetes promtool chromium llama mcp-servers

build: ## Build bin/piloop.
	go build -o bin/piloop ./cmd/piloop

release: ## Write Linux archives for ARCHS to dist/.
	hack/release.sh $(ARCHS)

demo: build pi ## Watch real Pi fix a failing test, with a scripted model.
	@go run ./test/demo

TEST_TOOLS := pi kubernetes promtool chromium llama mcp-servers

tools: $(TEST_TOOLS) $(CONTROLLER_GEN) $(GOLANGCI_LINT) $(TSC) ## Install all that the checks need.

# The linter runs vet, so the tests do not.
test: $(TEST_TOOLS) ## Run the tests of PACKAGES, and the specs of test/e2e that LABELS picks.
	$(if $(PACKAGES),go test -vet=off -p 4 -count=1 -timeout 20m $(RACE) $(PACKAGES))
	$(if $(LABELS),go tool ginkgo --vet=off --procs=4 --timeout=30m $(RACE) --label-filter='$(LABELS)' ./test/e2e)

race: ## The same under the race detector, the binary included.
	@$(MAKE) --no-print-directory test RACE=--race

test-long: ## Run the further models and APIs of the specs that CI runs for a few, and the dashboard's layout.
	@$(MAKE) --no-print-directory test PACKAGES= LABELS=long

test-release: ## Install from a release archive and with go install, and use each outside the checkout.
	@$(MAKE) --no-print-directory test PACKAGES= LABELS=release

# .ci/run runs these in two pairs. Within each target, one step follows the other.
.PHONY: ci-specs ci-checks ci-race-specs ci-light-checks
ci-specs:
	@MAKEFLAGS= $(MAKE) --no-print-directory test PACKAGES= LABELS='!concurrent && !release && !long'

ci-checks:
	@MAKEFLAGS= $(MAKE) --no-print-directory lint
	@MAKEFLAGS= $(MAKE) --no-print-directory race LABELS= PACKAGES='$(filter-out $(shell go list $(SEQUENTIAL)),$(PACKAGES))'

ci-race-specs:
	@MAKEFLAGS= $(MAKE) --no-print-directory race PACKAGES= LABELS=concurrent

ci-light-checks:
	@MAKEFLAGS= $(MAKE) --no-print-directory check-generated demo test LABELS= PACKAGES='$(SEQUENTIAL)'

chaos: pi kubernetes ## Kill the node agent KILLS times under load, and cause FAULTS faults of the disk and the agent. SEED repeats a run.
	go tool ginkgo --vet=off --procs=2 --timeout=2h --focus=chaos: $(if $(SEED),--seed=$(SEED)) ./test/e2e -- -kills $(KILLS) -faults $(FAULTS)

bench: build pi kubernetes ## Measure speed, as ratios within one run. BENCH=word picks rows.
	@go run ./test/bench $(BENCH)

soak: ## Keep a server under load for SOAK (an hour), and fail if anything leaks.
	@SOAK=$(SOAK) $(MAKE) --no-print-directory bench BENCH=soak

fuzz: ## Fuzz each target for FUZZTIME.
	for package in ./pkg/piexec ./internal/text/markup ./internal/text/redact; do \
		for target in $$(go test $$package -list '^Fuzz' | grep '^Fuzz'); do \
			go test $$package -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) || exit; \
		done; \
	done

lint: $(GOLANGCI_LINT) $(TSC) pi ## Type-check, vet and lint all code.
	$(GOLANGCI_LINT) run
	$(TSC) --project hack/typecheck
	for system in darwin windows; do GOOS=$$system CGO_ENABLED=0 go vet $(PORTABLE) || exit; done

generate: $(CONTROLLER_GEN) pi ## Write the CRDs, the deep copies and the model catalogue.
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=config/crd
	$(CATALOGUE) >internal/models/catalogue.json

check-generated: $(CONTROLLER_GEN) pi ## Fail if a generated file or go.mod is out of date.
	rm -rf $(TOOLS)/generated
	$(CONTROLLER_GEN) object crd paths=./api/... output:crd:dir=$(TOOLS)/generated/crd output:object:dir=$(TOOLS)/generated
	diff -u -x embed.go -x kustomization.yaml config/crd $(TOOLS)/generated/crd
	diff -u api/v1alpha1/zz_generated.deepcopy.go $(TOOLS)/generated/zz_generated.deepcopy.go
	$(CATALOGUE) | diff -u internal/models/catalogue.json -
	go mod tidy -diff

pi: $(PI) ## Install the pinned Pi in .tools/pi/bin.

kubernetes: ## Put kube-apiserver, etcd and kubectl in .tools/kubernetes.
	@hack/install-kubernetes.sh

promtool: $(PROMTOOL) ## Put promtool in .tools/bin.

chromium: ## Put a link to Chromium in .tools/bin.
	@hack/install-chromium.sh

llama: $(LLAMA) ## Put a link to llama-server in .tools/bin.

mcp-servers: $(MCP_SERVERS) ## Install two real MCP servers in .tools/mcp.

$(LLAMA):
	@hack/install-llama.sh

$(MCP_SERVERS): hack/mcp/package-lock.json
	mkdir -p $(TOOLS)/mcp && cp hack/mcp/package*.json $(TOOLS)/mcp
	npm ci --loglevel=error --no-audit --no-fund --ignore-scripts --prefix $(TOOLS)/mcp
	@touch $@

$(PROMTOOL):
	@hack/install-promtool.sh

$(PI): hack/install-pi.sh hack/pi/package-lock.json
	@hack/install-pi.sh
	@touch $@

$(TSC): hack/typecheck/package-lock.json
	mkdir -p $(TOOLS)/typecheck && cp hack/typecheck/package*.json $(TOOLS)/typecheck
	npm ci --loglevel=error --no-audit --no-fund --ignore-scripts --prefix $(TOOLS)/typecheck
	@touch $@

$(CONTROLLER_GEN): hack/tools/go.mod
	go -C hack/tools build -ldflags=-s -o $@ sigs.k8s.io/controller-tools/cmd/controller-gen

$(GOLANGCI_LINT): hack/tools/go.mod
	go -C hack/tools build -ldflags=-s -o $@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint
