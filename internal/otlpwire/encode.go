package otlpwire

import (
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Request is an encoded export request.
type Request struct {
	Signal Signal
	Bytes  []byte
	// Items is what Count returns for Bytes.
	Items int
	// Compressed, unless Codec is None, is Bytes as a client compressed them. [Inflate] found it portable.
	Compressed []byte
	Codec      Codec
}

// EncodeTraces encodes td, which it only reads.
func EncodeTraces(td ptrace.Traces) Request {
	return Request{Signal: Traces, Bytes: must(new(ptrace.ProtoMarshaler).MarshalTraces(td)), Items: td.SpanCount()}
}

// EncodeMetrics encodes md, which it only reads.
func EncodeMetrics(md pmetric.Metrics) Request {
	return Request{Signal: Metrics, Bytes: must(new(pmetric.ProtoMarshaler).MarshalMetrics(md)), Items: md.DataPointCount()}
}

// EncodeLogs encodes ld, which it only reads.
func EncodeLogs(ld plog.Logs) Request {
	return Request{Signal: Logs, Bytes: must(new(plog.ProtoMarshaler).MarshalLogs(ld)), Items: ld.LogRecordCount()}
}

// EncodeProfiles encodes pd, which it only reads. pdata refuses an attribute that has both a key and a key index.
func EncodeProfiles(pd pprofile.Profiles) (Request, error) {
	// The marshaler moves attribute strings into the dictionary in place, and
	// other consumers may be reading pd.
	own := pprofile.NewProfiles()
	pd.CopyTo(own)
	encoded, err := new(pprofile.ProtoMarshaler).MarshalProfiles(own)
	return Request{Signal: Profiles, Bytes: encoded, Items: max(pd.SampleCount(), min(pd.ProfileCount(), 1))}, err
}

// must is for calls that no input can make fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
