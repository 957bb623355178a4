package destination

import "github.com/otelcarrier/carrier/internal/otlpwire"

// protocols holds where OTLP sends each signal.
var protocols = [...]struct{ grpcMethod, httpPath string }{
	otlpwire.Traces:   {"/opentelemetry.proto.collector.trace.v1.TraceService/Export", "/v1/traces"},
	otlpwire.Metrics:  {"/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", "/v1/metrics"},
	otlpwire.Logs:     {"/opentelemetry.proto.collector.logs.v1.LogsService/Export", "/v1/logs"},
	otlpwire.Profiles: {"/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export", "/v1development/profiles"},
}
