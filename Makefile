# The race detector needs a C compiler, and go turns cgo off when it finds none.
RACE := $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)
BUILD := -trimpath -buildvcs=auto
FUZZTIME := 3m
BENCHCOUNT := 1

.PHONY: build install demo test test-clients test-toolchains test-dist soak fuzz bench generate lint dist

build:
	CGO_ENABLED=0 go build $(BUILD) -o bin/ ./cmd/agy-bridge

install:
	CGO_ENABLED=0 go install $(BUILD) ./cmd/agy-bridge

demo:
	@go run ./internal/agytest/demo

test:
	go test $(RACE) -count=1 ./...
	@go test -count=1 -v -run '^TestWhatACommandCanWrite$$' ./internal/confine | \
		sed -n 's/.*needs a sandbox: */The tests of a confined check were skipped: /p'

test-toolchains:
	PATH="$$(dirname "$$(.ci/tool node -p process.execPath)"):$$PATH" \
		go test -tags toolchains -count=1 -run '^TestToolchains' ./cmd/agy-bridge

test-clients:
	.ci/tool npm install --prefix .tools/clients --ignore-scripts --no-audit --no-fund --save-exact \
		@anthropic-ai/claude-code@2.1.358 @openai/codex@0.177.4 @modelcontextprotocol/inspector@2.19.0
	NODE=$$(.ci/tool node -p process.execPath) go test -tags clients -count=1 -v -run '^TestClient' ./cmd/agy-bridge

test-dist: dist
	go test -tags dist -count=1 -run '^TestDist' ./cmd/agy-bridge

soak:
	go test -tags soak -count=1 -v -run '^TestSoak' ./cmd/agy-bridge

fuzz:
	go test -run '^$$' -fuzz FuzzTrailingJSON -fuzztime $(FUZZTIME) ./internal/answer
	go test -run '^$$' -fuzz FuzzStream -fuzztime $(FUZZTIME) ./internal/agent/agy

bench:
	go test -run '^$$' -timeout 1h -bench . -count $(BENCHCOUNT) ./cmd/agy-bridge

generate:
	go test ./schemas -run '^TestGenerated' -update
	go test ./cmd/agy-bridge -run '^TestWhatIsAdvertised' -update

lint:
	@unformatted=$$(gofmt -l cmd internal schemas); test -z "$$unformatted" || { echo "run gofmt on $$unformatted"; exit 1; }
	go mod tidy -diff
	for os in linux darwin windows; do \
		GOOS=$$os go vet -tags clients,dist,soak,toolchains ./... && GOOS=$$os .ci/tool golangci-lint run || exit 1; \
	done
	.ci/tool actionlint

dist: build
	VERSION=$$(bin/agy-bridge version | sed 's/.* v//') .ci/tool goreleaser release --snapshot --clean
