# One setting for every target, so that they all share Go's build cache.
export CGO_ENABLED := 0

LAB := scripts/lab/lab
NICE := nice
SHELL_SCRIPTS = .ci/run $(shell grep -rlIE '^\#!.*[/ ](ba)?sh$$' scripts)

.PHONY: build build-macos lab test test-unit test-lab lint demo bench dist

build:
	go build -buildvcs=auto -o bin/ ./cmd/kubestep

build-macos:
	GOOS=darwin GOARCH=arm64 go build -o bin/darwin/ ./cmd/kubestep

# With -j 2 the unit tests run in the gaps of the lab tests, which mostly wait.
test: test-unit test-lab

# Unit tests check their facts against the lab's binaries and, as root, its systemd. It has both for linux/amd64 only.
lab:
	if [ "$$(uname -sm)" = "Linux x86_64" ]; then $(LAB) $(if $(filter 0,$(shell id -u)),build,binaries); fi

test-unit: lab
	$(NICE) go test -timeout 40m $(TESTFLAGS) ./...

# -v shows progress and every skip. `make lint` vets these tests, so the lab need not wait for that.
test-lab: lab
	@[ "$$(id -u)" = 0 ] || echo "*** Not root: the lab tests will be SKIPPED. ***" >&2
	go test -tags e2e -vet=off -count=1 -timeout 80m -v $(TESTFLAGS) ./e2e

lint:
	@unformatted=$$(gofmt -l .); [ -z "$$unformatted" ] || { echo "gofmt would change:" $$unformatted >&2; exit 1; }
	go vet -tags e2e ./...
	golangci-lint run
	shellcheck --external-sources $(SHELL_SCRIPTS)

demo: build
	scripts/demo

bench:
	go run ./scripts/bench $(BENCHFLAGS)

dist:
	scripts/dist
