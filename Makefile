# Every target is a plain go command or one script. README.md gives the equivalents for Windows.

TAGS := -tags nomsgpack
TESTFLAGS ?=

.PHONY: build run test lint check chaos fuzz bench dist test-systemd test-windows clean

build:
	CGO_ENABLED=0 go build $(TAGS) -ldflags '-s -w' -o bin/gaiad ./cmd/gaiad

run: build
	bin/gaiad start-agent assistant
	bin/gaiad status

test:
	go test $(TAGS) -count=1 -timeout 30m $(TESTFLAGS) ./...

lint:
	for os in linux windows darwin; do GOOS=$$os go vet $(TAGS) ./... || exit 1; done
	go build ./...
	golangci-lint run

check: lint
	$(MAKE) test TESTFLAGS=-race

dist:
	go run ./packaging/dist

test-systemd:
	packaging/testbed/systemd.sh

test-windows:
	packaging/testbed/wine.sh

clean:
	rm -rf bin dist
