// Package destination sends batches to a backend, and turns each reply into one Outcome.
package destination

import (
	"context"

	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// Destination is a backend. It leaves retries to its caller, unless a reply may be about another request.
type Destination interface {
	component.Component
	// Compression says how Send wants a body compressed, and how it is best stored.
	// The two differ only when the destination must decode a batch anyway.
	Compression() (wire, stored otlpwire.Compression)
	// Send may be called concurrently. It returns soon after ctx ends, and never changes the request.
	Send(ctx context.Context, req Request) reply.Outcome
}

// Request is one OTLP export request.
type Request struct {
	Signal otlpwire.Signal
	// Body is the request's protobuf, compressed with the destination's wire codec. It must never
	// change: a transport can go on reading it after Send has returned.
	Body []byte
	// Metadata is the lane's client metadata, by lower-case key. Absent keys are left out.
	Metadata map[string][]string
}
