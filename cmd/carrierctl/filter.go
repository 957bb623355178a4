package main

import (
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// filterFlags choose batches. A batch must match each flag that is given.
type filterFlags struct {
	Signal      []otlpwire.Signal `placeholder:"SIGNAL" help:"Only these of traces, metrics, logs and profiles."`
	Tenant      []string          `sep:"none" placeholder:"[KEY=]VALUE" help:"Only this tenant. Repeat it for several."`
	DeadLetters bool              `help:"The dead letters, instead of the queued data."`
}

func (f filterFlags) filter() queuedir.Filter {
	return queuedir.Filter{Signals: f.Signal, Tenants: f.Tenant, DeadLetters: f.DeadLetters}
}
