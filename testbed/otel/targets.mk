# The collector in the OpenTelemetry project's own testbed. The root Makefile includes this file.

# Without the race detector: the code under test is a child process, and the testbed is slow to compile.
TEST_OTEL = $(BUILD_ENV) go test -C testbed/otel -count=1 -vet=off

.PHONY: test-otel test-otel-full

test-otel: $(COLLECTOR)
	$(TEST_OTEL)

# Needs an idle machine.
test-otel-full: $(COLLECTOR)
	$(TEST_OTEL) -v -full
