.DEFAULT_GOAL := help
SHELL := bash

# Every target compiles with the same settings, so all share one build cache.
export CGO_ENABLED := 0
export GOFLAGS := $(filter-out -trimpath,$(shell go env GOFLAGS)) -trimpath

CLOUD ?= digitalocean
SEED ?= $(shell date +%s)
STEPS ?= 1000

# Only the command line sets these: shells often export such names for other ends.
LIVE :=
SHAPE :=
VERSION :=
ARCH := $(shell go env GOHOSTARCH)
supported := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
PLATFORMS := $(supported)

# The version, the commit and its time.
release := $(shell scripts/version.sh '$(VERSION)')
stamped := github.com/fairlead-ccm/fairlead/cloud-controller-manager/internal/version
stamp = $(if $(release),,$(error there is no valid version))-X $(stamped).version=$(word 1,$(release)) -X $(stamped).commit=$(word 2,$(release))
binaries = $(foreach platform,$(1),$(if $(filter $(platform),$(supported)),bin/$(platform)/fairlead,$(error $(platform) is not one of $(supported))))

e2e := ./cloud-controller-manager/e2e
# The packages whose tests start an API server.
served := $(e2e)/... ./cloud-controller-manager/sandbox/controlplane ./cloud-controller-manager/sandbox/kubeproxy
# go test starts packages in the order given. These go first, so that none runs alone at the end.
longest := $(e2e)/model $(e2e)/services
# The packages that the first patterns match and the second do not.
except = $(filter-out $(shell go list $(2)),$(or $(shell go list $(1)),$(error cannot list $(1))))

.PHONY: help build image dist test test-unit soak contract bench demo sandbox lint generate verify vendor tools clean sandbox-binaries always

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-9s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

build: ## Build bin/fairlead
	go build -ldflags '$(stamp)' -o bin/fairlead ./cloud-controller-manager/cmd/fairlead

image: $(call binaries,$(ARCH:%=linux/%)) ## Build an OCI image in dist/, without Docker (ARCH="amd64 arm64" VERSION=)
	go run ./cloud-controller-manager/cmd/release image $(release) $(ARCH:%=linux/%)

dist: $(call binaries,$(PLATFORMS)) ## Build archives and checksums in dist/ (PLATFORMS=linux/amd64 VERSION=)
	go run ./cloud-controller-manager/cmd/release dist $(release) $(PLATFORMS)

# Go's own record of git would let an untracked file change the bytes.
bin/%/fairlead: always
	GOOS=$(*D) GOARCH=$(*F) go build -buildvcs=false -ldflags '-s -w $(stamp)' -o $@ ./cloud-controller-manager/cmd/fairlead

# Two packages at a time run four tests each, which is what two cores carry. The install tests build
# releases, which would starve another package's. Go's test cache cannot see the controller change.
test: test-unit ## Run all tests, against a real API server and local clouds
	@scripts/tools.sh cluster helm moto oldest promtool
	go test -count=1 -timeout 25m -parallel 8 $(e2e)/install
	@go test -count=1 -timeout 35m -p 2 $(longest) $(call except,$(served),$(longest) $(e2e)/install)

test-unit: ## Run the tests that need no API server
	@go test $(call except,./...,$(served))

# The tests build the controller themselves, so GOFLAGS gives it the race detector too.
soak: ## Run the whole fault sweep, and the model long under -race (SEED=, STEPS=1000)
	@scripts/tools.sh cluster
	go test -count=1 -timeout 0 -parallel 8 -v $(e2e)/model -run '^TestSweep$$' -sweep.all
	CGO_ENABLED=1 GOFLAGS="$(GOFLAGS) -race" \
		go test -count=1 -timeout 0 -parallel 8 -v $(e2e)/model -run '^TestModel$$' -seed=$(SEED) -model.steps=$(STEPS)

demo: sandbox-binaries ## Watch Fairlead work on a local cluster and cloud (CLOUD=digitalocean)
	@exec bin/sandbox demo --cloud=$(CLOUD)

sandbox: sandbox-binaries ## Keep that cluster and cloud up, to try with kubectl (SHAPE=eks)
	@exec bin/sandbox up --cloud=$(CLOUD) --shape=$(SHAPE)

contract: ## Check what Fairlead assumes of a cloud's API, on the local cloud (CLOUD=; see docs/contract.md)
	go build -o bin/contract ./cloud-controller-manager/sandbox/cmd/contract
	@exec bin/contract --cloud=$(CLOUD) $(if $(filter yes,$(LIVE)),--live --subnets=$(SUBNETS))

bench: build ## Measure cloud calls, time and memory (WORK="do aws" PEER=binary BENCH_FLAGS=-h)
	@scripts/tools.sh cluster
	go build -o bin/bench ./cloud-controller-manager/sandbox/cmd/bench
	@exec bin/bench --work="$(WORK)" --peer="$(PEER)" --peer-crds="$(PEER_CRDS)" $(BENCH_FLAGS)

sandbox-binaries: build
	@scripts/tools.sh cluster
	go build -o bin/sandbox ./cloud-controller-manager/sandbox/cmd/sandbox

# The linter keys its cache by content but stores absolute paths, so it would replay another
# checkout's findings without their //nolint comments. Each path gets a cache of its own.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.tools/lint-cache$(CURDIR)
lint: ## Check code, tests and formatting
	@scripts/tools.sh lint
	go vet ./...
	.tools/bin/golangci-lint run ./...

generate: ## Rewrite the generated files
	@scripts/tools.sh helm
	go generate ./...
	scripts/manifests.sh

# Generates in a copy, so that uncommitted work neither matters nor changes.
verify: ## Check that generated files, go.mod and go.sum are current
	@scripts/tools.sh helm
	@go mod tidy -diff || { echo "go.mod and go.sum are not confirmed current: run 'go mod tidy'" >&2; exit 1; }
	@set -euo pipefail; \
	copy=$$(mktemp -d); trap 'rm -rf "$$copy"' EXIT; \
	mkdir "$$copy/current"; \
	find . -mindepth 1 -maxdepth 1 $(foreach name,.git .tools .sandbox bin dist vendor,! -name $(name)) -print0 | \
		xargs -0 -I {} cp -R {} "$$copy/current"; \
	ln -s "$(CURDIR)/.tools" "$$copy/current/.tools"; \
	cd "$$copy"; cp -R current generated; \
	$(MAKE) -s -C generated generate; rm {current,generated}/.tools; \
	diff -ruN current generated || { echo "generated files are not current: run 'make generate'" >&2; exit 1; }

vendor: ## Copy the dependencies into vendor/, for offline builds
	go mod vendor

tools: ## Provide every test and lint tool in .tools/bin
	@scripts/tools.sh

clean: ## Remove binaries, sandbox state, vendor/ and the tools
	rm -rf bin dist vendor .sandbox .tools
