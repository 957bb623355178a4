# For the root Makefile to include. `make demo ARGS='-chart ../docs/demo.svg'` renews the README's picture.
.PHONY: demo

demo: collector
	go run -C testbed ./cmd/demo $(ARGS)
