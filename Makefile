# "work" is every module in go.work.
MODULES := $(shell go list -m -f '{{.Dir}}/...')
GOLANGCI_LINT := go run github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
ACTIONLINT := go run github.com/rhysd/actionlint/cmd/actionlint@v1.7.12

.PHONY: test servers lint bench fuzz soak

# One package at a time: some tests hold real servers to deadlines.
test: servers
	go test -race -p 1 -count 1 work

servers:
	@.ci/install-servers

lint:
	@unformatted=$$(gofmt -l .); test -z "$$unformatted" || { echo "run gofmt -w on: $$unformatted"; exit 1; }
	go vet -tags soak work
	$(GOLANGCI_LINT) run $(MODULES)
	$(ACTIONLINT)

bench: servers
	go run ./e2e/bench $(BENCHFLAGS)

FUZZTIME ?= 1m
fuzz: servers
	@set -e; for package in . ./driver ./admin ./internal/calendar ./internal/clientip ./redisstore; do \
		for target in $$(go test $$package -list '^Fuzz' | grep '^Fuzz'); do \
			echo $$target; go test $$package -run '^$$' -fuzz "^$$target\$$" -fuzztime $(FUZZTIME); \
		done; \
	done

SOAKTIME ?= 10m
SIMULATIONS ?= 10000
soak: servers
	go test . -run '^TestSimulation$$' -v -count 1 -timeout 0 -simulations $(SIMULATIONS)
	go test ./e2e -tags soak -run '^TestSoak$$' -v -count 1 -timeout 0 -soak $(SOAKTIME)
