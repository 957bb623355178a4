package destination

import (
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// exportRequest is what the four signals' decoded requests have in common.
type exportRequest interface {
	UnmarshalProto([]byte) error
	MarshalJSON() ([]byte, error)
}

// protocols holds what OTLP does differently for each signal.
var protocols = [...]struct {
	grpcMethod string
	httpPath   string
	newRequest func() exportRequest
}{
	otlpwire.Traces: {
		"/opentelemetry.proto.collector.trace.v1.TraceService/Export", "/v1/traces",
		func() exportRequest { return ptraceotlp.NewExportRequest() },
	},
	otlpwire.Metrics: {
		"/opentelemetry.proto.collector.metrics.v1.MetricsService/Export", "/v1/metrics",
		func() exportRequest { return pmetricotlp.NewExportRequest() },
	},
	otlpwire.Logs: {
		"/opentelemetry.proto.collector.logs.v1.LogsService/Export", "/v1/logs",
		func() exportRequest { return plogotlp.NewExportRequest() },
	},
	otlpwire.Profiles: {
		"/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export", "/v1development/profiles",
		func() exportRequest { return pprofileotlp.NewExportRequest() },
	},
}
