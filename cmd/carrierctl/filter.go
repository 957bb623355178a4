package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// signalFilter is a choice of signals. An empty one has them all.
type signalFilter struct {
	Signal []otlpwire.Signal `placeholder:"SIGNAL" help:"Only these of traces, metrics, logs and profiles."`
}

func (f signalFilter) has(signal otlpwire.Signal) bool {
	return len(f.Signal) == 0 || slices.Contains(f.Signal, signal)
}

// filter is the flags that choose batches. A batch must match each flag that is given.
type filter struct {
	signalFilter
	Tenant      []string `sep:"none" placeholder:"[KEY=]VALUE" help:"Only this tenant. Repeat it for several."`
	DeadLetters bool     `help:"The dead letters, instead of the queued data."`
}

func (f filter) matches(b batch) bool {
	return f.has(b.signal()) && (len(f.Tenant) == 0 || slices.ContainsFunc(f.Tenant, func(name string) bool {
		return isCalled(b.tenant(), name)
	}))
}

// isCalled reports whether name is one of a tenant's values, as it was sent or as it is shown,
// with or without its key, or the tenant's label.
func isCalled(tenant queuedir.Tenant, name string) bool {
	if name == noTenant { // a client can send this as a value, which then needs its key
		return label(tenant) == noTenant
	}
	for key, values := range tenant.Metadata() {
		for _, value := range values {
			shown := queuedir.ShownValue(key, value)
			if name == value || name == shown || isPair(name, key, value) || isPair(name, key, shown) {
				return true
			}
		}
	}
	return name == label(tenant)
}

// isPair ignores the letter case of the key, as metadata_keys does.
func isPair(name, key, value string) bool {
	k, v, ok := strings.Cut(name, "=")
	return ok && strings.EqualFold(k, key) && v == value
}

// noTenant is the label of data that came with none of the metadata_keys.
const noTenant = "(none)"

// label is how a tenant is shown.
func label(tenant queuedir.Tenant) string { return cmp.Or(tenant.String(), noTenant) }
