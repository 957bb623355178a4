# The testbed's long runs, for the root Makefile to include. ARGS goes to the program; see README.md beside this file.
KILLS ?= 1000

.PHONY: bench soak test-full

bench: collector carrierctl
	$(BUILD_ENV) go build -C testbed -o ../bin/floor$(EXE) ./cmd/floor
	go run -C testbed ./cmd/bench -out ../bin/bench $(ARGS)

soak: collector
	go test -C testbed ./e2e -count=1 -v -timeout=0 -run '^TestSoak$$' -kills $(KILLS) $(ARGS)

test-full: collector carrierctl
	go test -C testbed ./e2e -count=1 -v -timeout=2h -full $(ARGS)
