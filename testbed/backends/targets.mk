# Tests against programs that this project did not write. The root Makefile includes this file.

# Each is pinned by the module of the same name in programs/.
BACKENDS        := jaeger prometheus victoria-logs
BACKEND_MODULES := $(BACKENDS:%=testbed/backends/programs/%)
TEST_BACKENDS    = $(BUILD_ENV) go test -C testbed/backends -count=1 -vet=off

.PHONY: test-backends test-backends-quick

test-backends: $(COLLECTOR) $(BACKENDS:%=bin/backends/%$(EXE))
	$(TEST_BACKENDS) -v

# Leaves out the two programs that take minutes to build.
test-backends-quick: $(COLLECTOR) bin/backends/victoria-logs$(EXE)
	$(TEST_BACKENDS) -skip 'Jaeger|Prometheus'

# The tag leaves out Prometheus's service discovery, whose cloud SDKs take minutes to compile.
bin/backends/%$(EXE): testbed/backends/programs/%/go.mod testbed/backends/programs/%/go.sum
	$(BUILD_ENV) go build -C $(<D) -tags remove_all_sd -o "$(CURDIR)/$@" tool
	@touch $@
