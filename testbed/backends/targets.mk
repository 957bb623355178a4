# Tests against programs that this project did not write. The root Makefile includes this file.

# Each is pinned by the module of the same name in programs/.
BACKENDS        := jaeger prometheus telemetrygen victoria-logs
BACKEND_MODULES := $(BACKENDS:%=testbed/backends/programs/%)
TEST_BACKENDS    = $(BUILD_ENV) go test -C testbed/backends -count=1 -vet=off
# Apache Kafka needs Java, and Maven to fetch it. Without them its test skips.
KAFKA           := $(if $(shell command -v java >/dev/null && command -v mvn),bin/backends/kafka)

.PHONY: test-backends test-backends-quick

test-backends: $(COLLECTOR) $(BACKENDS:%=bin/backends/%$(EXE)) $(KAFKA)
	$(TEST_BACKENDS) -v -timeout 30m

# Leaves out the programs that are slow to build, and Apache Kafka.
test-backends-quick: $(COLLECTOR) bin/backends/victoria-logs$(EXE)
	$(TEST_BACKENDS) -skip 'Jaeger|Prometheus|ApacheKafka|Telemetrygen'

# The tag leaves out Prometheus's service discovery, whose cloud SDKs take minutes to compile.
bin/backends/%$(EXE): testbed/backends/programs/%/go.mod testbed/backends/programs/%/go.sum
	$(BUILD_ENV) go build -C $(<D) -tags remove_all_sd -o "$(CURDIR)/$@" tool
	@touch $@

bin/backends/kafka: testbed/backends/programs/kafka/pom.xml
	rm -rf $@ $@.partial
	mvn --batch-mode --quiet --strict-checksums --file $< dependency:copy-dependencies -DoutputDirectory="$(CURDIR)/$@.partial"
	mv $@.partial $@
