//go:generate mdatagen metadata.yaml

// Package carrierrelayextension is an OpenTelemetry Collector extension that receives OTLP and
// feeds it to the queue of a carrier exporter without decoding it.
//
// It is an extension because a pipeline can pass only decoded data, and because an extension is
// shown the Collector's config, from which it learns that it would skip no processor.
package carrierrelayextension
