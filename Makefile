# Every target is a plain go command or one script. README.md gives the equivalents for Windows.

TAGS := -tags nomsgpack
TESTFLAGS ?=
FUZZTIME ?= 2m

.PHONY: build run test test-all test-real lint check chaos soak fuzz bench bench-day bench-sharing docs openapi dist test-systemd test-windows clean

build:
	CGO_ENABLED=0 go build $(TAGS) -ldflags '-s -w' -o bin/gaiad ./cmd/gaiad

run: build
	bin/gaiad start-agent assistant
	bin/gaiad status

test:
	CGO_ENABLED=0 go test $(TAGS) -short -count=1 -timeout 30m -p 4 -parallel 6 $(TESTFLAGS) ./...

# Also the tests that wait in real time or work under load, the chaos test and the soak.
test-all:
	go test $(TAGS),long -count=1 -timeout 30m -p 4 -parallel 6 $(TESTFLAGS) ./...

# Released programs and trained models, on Linux. With GAIAD_TEST_LEMOND=PATH they run on that lemond in place of the stand-in.
test-real:
	CGO_ENABLED=0 GAIAD_TEST_NEED_TOOLS=1 go test $(TAGS),real -count=1 -timeout 30m $(TESTFLAGS) ./integration/real

# golangci-lint's cache holds full paths. Shared with another checkout, it would report that one's files.
lint: export GOLANGCI_LINT_CACHE ?= $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/gaiad-lint$(CURDIR)
lint:
	for os in linux windows darwin; do GOOS=$$os go vet $(TAGS),long,manual,real,sdk ./... || exit 1; done
	go build -o /dev/null ./cmd/gaiad
	golangci-lint run

check: lint
	$(MAKE) test-all TESTFLAGS=-race

chaos:
	go test $(TAGS),long -count=1 -timeout 2h -v -parallel 5 -run TestChaos ./integration/long -chaos.seeds 5 -chaos.faults 2000

soak:
	go test $(TAGS),long -count=1 -timeout 2h -v -run TestSoak ./integration/long -soak.restarts 1000

# Runs each fuzz target in turn. A finding is saved under testdata/fuzz, where it becomes a test.
fuzz:
	grep -ro --include='*_test.go' '^func Fuzz[A-Za-z]*' . | while IFS=': ' read -r file _ target; do \
		go test $(TAGS) -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 20x "$$(dirname "$$file")" || exit 1; \
	done

bench: bench-day bench-sharing
	go test $(TAGS) -timeout 1h -run '^$$' -bench '^BenchmarkReport$$' -benchtime 1x ./integration/bench
	go test $(TAGS) -run '^$$' -bench 'ServersUnderLoad|Library' -benchtime 1x ./integration/bench
	go test $(TAGS) -run '^$$' -bench 'IdleWithSchedules|KilledApp' -benchtime 30x ./integration/bench
	go test $(TAGS) -run '^$$' -bench ProcessTreeEnds -benchtime 5x ./integration/agents
	go test $(TAGS) -p 1 -run '^$$' -bench . -benchtime 1x ./custody
	go test $(TAGS) -p 1 -run '^$$' -bench . ./broker ./relay
	go test $(TAGS) -p 1 -run '^$$' -bench Growth -benchtime 1x ./scheduler ./sidecars

# The tokens read and the waits of a working day, with and without gaiad. It needs llama-server, and in part test-real's trained model.
bench-day:
	go test $(TAGS) -timeout 30m -run '^$$' -bench '^BenchmarkWorkingDay' -benchtime 1x ./integration/bench

# A person's waits with and without gaiad, in under three minutes. It needs llama-server on the PATH.
bench-sharing:
	go test $(TAGS) -run '^$$' -bench '^BenchmarkSharing' -benchtime 1x ./integration/bench

# Rewrites docs/openapi.json and docs/commands.md after a change to a route, a wire type or a command.
docs openapi:
	go generate ./daemon ./cmd/gaiad

dist:
	go run ./packaging/dist

test-systemd:
	packaging/testbed/systemd.sh

test-windows:
	packaging/testbed/wine.sh

clean:
	rm -rf bin dist
