// Package intake is how a relay extension reaches the queue of a carrier exporter.
package intake

import (
	"context"

	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Put queues a copy of a request. It fails with an error worth a retry while its exporter is not running.
type Put func(context.Context, otlpwire.Request) error

// Relay is an extension that feeds an exporter.
type Relay interface {
	// Attach is called for each signal of each carrier exporter, while the pipelines start.
	Attach(exporter component.ID, signal otlpwire.Signal, put Put)
}

// Offer shows one signal of an exporter to all the relays of a Collector.
func Offer(host component.Host, exporter component.ID, signal otlpwire.Signal, put Put) {
	for _, extension := range host.GetExtensions() {
		if relay, ok := extension.(Relay); ok {
			relay.Attach(exporter, signal, put)
		}
	}
}
