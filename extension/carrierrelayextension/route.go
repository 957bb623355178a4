package carrierrelayextension

import (
	"bytes"
	"context"
	"encoding/json/jsontext"
	"errors"

	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/collector/receiver"
	"go.opentelemetry.io/collector/receiver/receiverhelper"
	"go.opentelemetry.io/collector/receiver/receiverhelper/xreceiverhelper"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/intake"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// decodedFactor is about how much larger a request is in pdata and encoded again.
	decodedFactor = 6
	// reportedFormat is what the stock receiver reports, for JSON too.
	reportedFormat = "protobuf"
	// harmlessNesting is how many lists within lists pdata can decode in a small stack.
	harmlessNesting = 1000
)

// route takes the requests of one signal from one protocol to the queue, and counts them as a receiver does.
type route struct {
	signal         otlpwire.Signal
	put            intake.Put
	report         *receiverhelper.ObsReport
	profilesReport *xreceiverhelper.ObsReport
}

// routes returns one for each signal that the exporter takes.
func (r *relay) routes(transport string) ([]*route, error) {
	set := receiverhelper.ObsReportSettings{
		ReceiverID:             r.set.ID,
		Transport:              transport,
		ReceiverCreateSettings: receiver.Settings{ID: r.set.ID, TelemetrySettings: r.set.TelemetrySettings, BuildInfo: r.set.BuildInfo},
	}
	report, err := receiverhelper.NewObsReport(set)
	if err != nil {
		return nil, err
	}
	profilesReport, err := xreceiverhelper.NewObsReport(set)
	if err != nil {
		return nil, err
	}
	var routes []*route
	for _, signal := range otlpwire.Signals {
		if put := r.puts[signal]; put != nil {
			routes = append(routes, &route{signal, r.memory.watch(put), report, profilesReport})
		}
	}
	return routes, nil
}

// accept returns nil once the queue has the request. Only what [otlpwire.Check] cannot vouch for is decoded.
func (r *route) accept(c *claim, b body) error {
	if !b.json {
		items, err := otlpwire.Check(r.signal, b.raw)
		if err == nil {
			return r.queue(c.ctx, otlpwire.Request{Signal: r.signal, Bytes: b.raw, Items: items, Compressed: b.compressed, Codec: b.codec})
		}
		if !errors.Is(err, otlpwire.ErrIrregular) {
			return invalidError{err}
		}
	}
	if err := c.take(int64(decodedFactor * len(b.raw))); err != nil {
		return err
	}
	queue := func(request otlpwire.Request) error {
		if err := checkDepth(b, request); err != nil {
			return err
		}
		return r.queue(c.ctx, request)
	}
	switch r.signal {
	case otlpwire.Traces:
		return decode(ptraceotlp.NewExportRequest(), b, func(request ptraceotlp.ExportRequest) error {
			return queue(otlpwire.EncodeTraces(request.Traces()))
		})
	case otlpwire.Metrics:
		return decode(pmetricotlp.NewExportRequest(), b, func(request pmetricotlp.ExportRequest) error {
			return queue(otlpwire.EncodeMetrics(request.Metrics()))
		})
	case otlpwire.Logs:
		return decode(plogotlp.NewExportRequest(), b, func(request plogotlp.ExportRequest) error {
			return queue(otlpwire.EncodeLogs(request.Logs()))
		})
	default:
		return decode(pprofileotlp.NewExportRequest(), b, func(request pprofileotlp.ExportRequest) error {
			return r.queueProfiles(c.ctx, b, request)
		})
	}
}

type exportRequest interface {
	UnmarshalProto([]byte) error
	UnmarshalJSON([]byte) error
}

func decode[R exportRequest](request R, b body, then func(R) error) error {
	unmarshal := request.UnmarshalProto
	if b.json {
		if err := boundNesting(b.raw); err != nil {
			return invalidError{err}
		}
		unmarshal = request.UnmarshalJSON
	}
	if err := unmarshal(b.raw); err != nil {
		return invalidError{err}
	}
	return then(request)
}

// boundNesting spares pdata the JSON that would make its stack many times larger than the request.
// Each level of nesting needs a key named values, perhaps with escapes, so most requests need no scan.
// The scan does not recurse. It stops at a depth of 10,000, and refuses the invalid forms that pdata also descends into.
func boundNesting(text []byte) error {
	if bytes.Count(text, []byte("values"))+bytes.Count(text, []byte(`\u`)) <= harmlessNesting {
		return nil
	}
	// Like pdata, it takes repeated keys and invalid UTF-8, and ignores what follows the first value.
	return jsontext.NewDecoder(bytes.NewBuffer(text), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)).SkipValue()
}

// checkDepth refuses JSON that is nested too deeply for protobuf. pdata limits only protobuf, so
// the request would be acknowledged here, and refused by the backend along with the rest of its batch.
func checkDepth(b body, encoded otlpwire.Request) (err error) {
	switch {
	case !b.json:
	case encoded.Signal == otlpwire.Profiles:
		err = pprofileotlp.NewExportRequest().UnmarshalProto(encoded.Bytes)
	default:
		_, err = otlpwire.Check(encoded.Signal, encoded.Bytes)
	}
	if err == nil || errors.Is(err, otlpwire.ErrIrregular) {
		return nil
	}
	return invalidError{err}
}

func (r *route) queue(ctx context.Context, request otlpwire.Request) (err error) {
	if request.Items == 0 {
		return nil
	}
	switch r.signal {
	case otlpwire.Traces:
		ctx = r.report.StartTracesOp(ctx)
		err = r.put(ctx, request)
		r.report.EndTracesOp(ctx, reportedFormat, request.Items, err)
	case otlpwire.Metrics:
		ctx = r.report.StartMetricsOp(ctx)
		err = r.put(ctx, request)
		r.report.EndMetricsOp(ctx, reportedFormat, request.Items, err)
	default:
		ctx = r.report.StartLogsOp(ctx)
		err = r.put(ctx, request)
		r.report.EndLogsOp(ctx, reportedFormat, request.Items, err)
	}
	return err
}

func (r *route) queueProfiles(ctx context.Context, b body, request pprofileotlp.ExportRequest) error {
	profiles := request.Profiles()
	if profiles.SampleCount() == 0 {
		return nil
	}
	encoded, err := otlpwire.EncodeProfiles(profiles)
	if err != nil {
		return invalidError{err}
	}
	if err := checkDepth(b, encoded); err != nil {
		return err
	}
	ctx = r.profilesReport.StartProfilesOp(ctx)
	err = r.put(ctx, encoded)
	r.profilesReport.EndProfilesOpBySampleType(ctx, reportedFormat, xreceiverhelper.ProfileSampleCountsByType(profiles), err)
	return err
}

// refusalOf gives a valid request that was not accepted the status that the stock receiver would.
func refusalOf(err error) *status.Status {
	if consumererror.IsPermanent(err) {
		return status.New(codes.Internal, err.Error())
	}
	return status.New(codes.Unavailable, err.Error())
}
