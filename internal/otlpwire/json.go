package otlpwire

import (
	"fmt"

	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
)

// ToJSON returns a request in OTLP's JSON encoding, on one line.
func ToJSON(s Signal, payload []byte) ([]byte, error) {
	var request interface {
		UnmarshalProto([]byte) error
		MarshalJSON() ([]byte, error)
	}
	switch s {
	case Traces:
		request = ptraceotlp.NewExportRequest()
	case Metrics:
		request = pmetricotlp.NewExportRequest()
	case Logs:
		request = plogotlp.NewExportRequest()
	case Profiles:
		request = pprofileotlp.NewExportRequest()
	default:
		return nil, fmt.Errorf("no signal has the number %d", s)
	}
	if err := request.UnmarshalProto(payload); err != nil {
		return nil, err
	}
	return request.MarshalJSON()
}
