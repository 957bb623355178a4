# The modules that ship, and so must build for every platform.
SHIPPED := . cmd/carrierctl
# The modules whose tests run under the race detector.
TESTED  := $(SHIPPED) testbed
# Every module with code. A directory added here is linted, vetted and tidied.
MODULES := $(TESTED) testbed/backends testbed/otel

EXE       := $(shell go env GOEXE)
COLLECTOR := bin/otelcol-carrier$(EXE)
CTL       := bin/carrierctl$(EXE)
BUILDER   := bin/tools/builder$(EXE)
MDATAGEN  := bin/tools/mdatagen$(EXE)
LINTER    := bin/tools/golangci-lint$(EXE)

# The Collector Builder compiles with these settings. Go's build cache is keyed on them, so
# every step that uses them too finds its dependencies compiled.
BUILD_ENV := CGO_ENABLED=0 GOFLAGS="$(strip $(shell go env GOFLAGS) -trimpath)"

# The race detector needs a C compiler, and Go turns cgo off where it finds none.
RACE ?= $(if $(filter 1,$(shell go env CGO_ENABLED)),-race)

VERSION := $(shell sed -n 's/^  version: //p' builder-config.yaml)
SOURCES := go.mod go.sum $(shell find exporter extension internal -name '*.go' ! -name '*_test.go')

# $(call each,MODULES,COMMAND) runs a command in each module, and stops at the first failure.
each = $(foreach module,$(1),(cd $(module) && $(2)) &&) true

.DELETE_ON_ERROR:
.PHONY: collector carrierctl run test simulate fuzz check-examples lint vet generate check-generated cross tidy clean

collector: $(COLLECTOR)

$(COLLECTOR): builder-config.yaml $(SOURCES) $(BUILDER)
	$(BUILDER) --config builder-config.yaml
	mv dist/$(@F) $@

carrierctl: $(CTL)

$(CTL): builder-config.yaml $(SOURCES) $(wildcard cmd/carrierctl/*.go cmd/carrierctl/go.*)
	$(BUILD_ENV) go build -C cmd/carrierctl -ldflags "-X main.version=$(VERSION)" -o ../../$@ .

$(BUILDER) $(MDATAGEN): internal/tools/go.mod internal/tools/go.sum
	$(BUILD_ENV) go build -C $(<D) -o "$(CURDIR)/$@" go.opentelemetry.io/collector/cmd/$(basename $(@F))
	@touch $@

$(LINTER): internal/tools/lint/go.mod internal/tools/lint/go.sum
	$(BUILD_ENV) go build -C $(<D) -o "$(CURDIR)/$@" tool
	@touch $@

run: $(COLLECTOR)
	@echo
	@echo "Carrier takes OTLP on 127.0.0.1:4317 (gRPC) and 127.0.0.1:4318 (HTTP), and queues it in ./data."
	@echo "Send it a span from another terminal, and the built-in backend prints it here:"
	@echo
	@echo "  curl -H 'Content-Type: application/json' -d @examples/span.json http://127.0.0.1:4318/v1/traces"
	@echo
	$(COLLECTOR) --config examples/local.yaml

# The engine's longer tests skip themselves under the race detector, so that package also runs without it.
test: $(COLLECTOR) $(CTL) check-examples test-backends-quick test-otel
	$(if $(RACE),,@echo "No C compiler found: testing without the race detector.")
	$(call each,$(TESTED),go test $(RACE) -vet=off ./...)
	$(if $(RACE),$(BUILD_ENV) go test -vet=off ./internal/engine)

SEEDS ?= 100000
simulate:
	GOGC=800 go test ./internal/engine -count=1 -timeout=0 -run '^TestSimulation$$' -seeds $(SEEDS)

FUZZTIME ?= 1m
fuzz:
	@for package in $$(go list ./...); do for target in $$(go test $$package -list '^Fuzz' | grep '^Fuzz'); do \
		go test $$package -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 1s || exit; done; done

check-examples: $(COLLECTOR)
	$(foreach config,$(wildcard examples/*.yaml),$(COLLECTOR) validate --config $(config) &&) true

lint: $(LINTER)
	$(call each,$(MODULES),$(BUILD_ENV) "$(CURDIR)/$(LINTER)" run --allow-parallel-runners ./...)

vet:
	$(call each,$(MODULES),$(BUILD_ENV) go vet ./...)

generate: $(MDATAGEN)
	PATH="$(CURDIR)/bin/tools:$$PATH" $(BUILD_ENV) go generate ./exporter/... ./extension/...

# Compares with a copy rather than with git, so that it works with uncommitted changes.
check-generated: $(MDATAGEN)
	@before=$$(mktemp -d) && trap 'rm -rf "$$before"' EXIT && cp -R exporter extension "$$before" && \
		$(MAKE) --no-print-directory generate && \
		{ diff -ru "$$before/exporter" exporter && diff -ru "$$before/extension" extension || { echo "Generated files were stale; they are now current."; exit 1; }; }

# Nothing runs these builds, so they are not optimised.
CROSS_BUILD := go build -gcflags 'all=-N -l -dwarf=false' -o /dev/null ./...
cross:
	$(call each,$(SHIPPED),$(BUILD_ENV) GOOS=darwin GOARCH=arm64 $(CROSS_BUILD))
	$(call each,$(SHIPPED),$(BUILD_ENV) GOOS=windows GOARCH=amd64 $(CROSS_BUILD))

tidy:
	$(call each,$(MODULES) $(BACKEND_MODULES) internal/tools internal/tools/lint,go mod tidy)

clean:
	rm -rf bin dist

include deploy/targets.mk testbed/targets.mk testbed/backends/targets.mk testbed/otel/targets.mk
