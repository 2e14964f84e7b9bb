# One setting for every target but those of the race detector, so that they all share Go's build cache.
export CGO_ENABLED := 0

# golangci-lint caches a finding with its file's full path. In a cache shared with another checkout, it would look for
# the //nolint comment in a file that may be gone.
export GOLANGCI_LINT_CACHE := $(CURDIR)/bin/lint-cache

LAB := scripts/lab/lab
SHELL_SCRIPTS = .ci/run $(shell grep -rlIE '^\#!.*[/ ](ba)?sh$$' scripts)
# The packages that have a file with the given build constraint.
packages_with = $(sort $(dir $(shell grep -rlE --include='*.go' '^//go:build $(1)' .)))
LAB_TEST = go test -tags e2e -count=1 -timeout 6h -v ./e2e

.PHONY: build build-macos lint lab demo bench dist
.PHONY: test test-race test-race-engine test-promises test-integration test-lab test-soak test-simulation test-all
# The lab takes one user at a time, and its tests need the processors to themselves.
.NOTPARALLEL:

build:
	go build -buildvcs=auto -o bin/ ./cmd/kubestep

build-macos:
	GOOS=darwin GOARCH=arm64 go build -o bin/darwin/ ./cmd/kubestep

lint:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt would change:" $$unformatted >&2; exit 1; }
	go vet -tags e2e,integration ./...
	GOOS=darwin go vet $(call packages_with,!linux)
	golangci-lint run
	shellcheck --external-sources $(SHELL_SCRIPTS)

# docs/lab.md describes the test targets. The first three need no root.
test:
	go test $(TESTFLAGS) ./...

test-race:
	CGO_ENABLED=1 go test -race -short $(TESTFLAGS) ./...

test-race-engine:
	CGO_ENABLED=1 go test -race -short -run '^Test(EveryFaultAtEveryEffect|RandomSequences)$$' $(TESTFLAGS) ./upgrade

lab:
	$(LAB) build

test-promises: lab
	$(LAB_TEST) -run '^TestPromises$$' $(TESTFLAGS)

test-integration: lab
	go test -tags integration -timeout 30m $(TESTFLAGS) $(call packages_with,integration)

test-lab: lab
	$(LAB_TEST) -skip '^TestSoak$$' $(TESTFLAGS)

test-soak: lab
	scripts/soak 10

test-simulation:
	go test -count=1 -timeout 2h ./upgrade -long $(TESTFLAGS)

# CI=true turns a test that lacks a program into a failure.
test-all:
	CI=true $(MAKE) --keep-going test test-race build-macos test-integration test-lab test-soak test-simulation

demo: build
	scripts/demo

bench:
	go run ./scripts/bench $(BENCHFLAGS)

dist:
	scripts/dist
