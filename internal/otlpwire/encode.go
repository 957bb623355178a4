package otlpwire

import (
	"bytes"
	"math/bits"
	"reflect"
	"sync"

	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

// Request is an encoded export request.
type Request struct {
	Signal Signal
	// Bytes is valid until Release.
	Bytes []byte
	// Items is what Count returns for Bytes.
	Items int
	// Compressed, unless Codec is None, is Bytes as a client compressed them. [Inflate] found it portable.
	Compressed []byte
	Codec      Codec

	buffer *buffer
}

// Release gives the request's buffer back for reuse. Call it at most once,
// counting all copies of the request.
func (r Request) Release() {
	if r.buffer != nil && len(r.buffer.bytes) <= maxPooledBuffer {
		r.buffer.pool.Put(r.buffer)
	}
}

// EncodeTraces encodes td, which it only reads.
func EncodeTraces(td ptrace.Traces) Request { return tracesEncoder.encode(td, td.SpanCount()) }

// EncodeMetrics encodes md, which it only reads.
func EncodeMetrics(md pmetric.Metrics) Request { return metricsEncoder.encode(md, md.DataPointCount()) }

// EncodeLogs encodes ld, which it only reads.
func EncodeLogs(ld plog.Logs) Request { return logsEncoder.encode(ld, ld.LogRecordCount()) }

// EncodeProfiles encodes pd, which it only reads.
func EncodeProfiles(pd pprofile.Profiles) Request {
	// The marshaler moves attribute strings into the dictionary in place, and
	// other consumers may be reading pd.
	own := pprofile.NewProfiles()
	pd.CopyTo(own)
	items := max(pd.SampleCount(), min(pd.ProfileCount(), 1))
	encoded, err := profilesEncoder.marshal(own)
	if err != nil {
		// It refuses an attribute that has both a key and a key index. Moving
		// strings is optional, so leave the rest and let the backend judge.
		return profilesEncoder.encode(own, items)
	}
	return Request{Signal: Profiles, Bytes: encoded, Items: items}
}

var (
	tracesEncoder   = newEncoder(Traces, new(ptrace.ProtoMarshaler).MarshalTraces, must(new(ptrace.ProtoUnmarshaler).UnmarshalTraces(probeRequest)))
	metricsEncoder  = newEncoder(Metrics, new(pmetric.ProtoMarshaler).MarshalMetrics, must(new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(probeRequest)))
	logsEncoder     = newEncoder(Logs, new(plog.ProtoMarshaler).MarshalLogs, must(new(plog.ProtoUnmarshaler).UnmarshalLogs(probeRequest)))
	profilesEncoder = newEncoder(Profiles, new(pprofile.ProtoMarshaler).MarshalProfiles, pprofile.NewProfiles())

	// probeRequest is valid in every signal: a resource with the attribute k=v, and a scope with one empty child.
	probeRequest = []byte("\x0a\x10" + "\x0a\x0a\x0a\x08\x0a\x01k\x12\x03\x0a\x01v" + "\x12\x02\x12\x00")
)

// maxPooledBuffer holds the largest request that a gRPC receiver takes by
// default, with headroom. Larger buffers are left to the garbage collector.
const maxPooledBuffer = 5 << 20

type buffer struct {
	bytes []byte
	pool  *sync.Pool
}

// message is the request that a pdata value wraps. Its type is internal to
// pdata, whose public marshalers call these methods with a new buffer each time.
type message interface {
	SizeProto() int
	// MarshalProto fills buf from its end and returns how much it wrote.
	MarshalProto(buf []byte) int
}

// encoder encodes one signal's pdata type. It reaches the message through pdata's private field, to
// spare each request an allocation and the walk that measures it. docs/benchmarks.md has the gain.
type encoder[T any] struct {
	signal  Signal
	marshal func(T) ([]byte, error)
	// messageType is nil if this version of pdata allows only marshal.
	messageType reflect.Type
	// pools has one pool for each magnitude of item count, so that a buffer
	// usually fits and small requests do not hold on to large buffers.
	pools [bits.UintSize]sync.Pool
}

// newEncoder returns an encoder that reuses buffers if doing so gives the same
// bytes for probe as marshal does. A Collector may be built with any later pdata.
func newEncoder[T any](s Signal, marshal func(T) ([]byte, error), probe T) *encoder[T] {
	e := &encoder[T]{signal: s, marshal: marshal}
	wrapper := reflect.TypeFor[T]()
	if wrapper.Kind() != reflect.Struct || wrapper.NumField() == 0 {
		return e
	}
	inner := wrapper.Field(0).Type
	if inner.Kind() != reflect.Pointer || !inner.Implements(reflect.TypeFor[message]()) {
		return e
	}
	e.messageType = inner.Elem()
	if want, err := marshal(probe); err != nil || !fillsFromEnd(e.unwrap(probe), want) {
		e.messageType = nil
	}
	return e
}

// fillsFromEnd reports whether m writes want at the end of any buffer that is
// large enough, whatever it held, and fails on every other.
func fillsFromEnd(m message, want []byte) bool {
	for size := range len(want) + 2 {
		got, ok := tryMarshal(m, bytes.Repeat([]byte{0xff}, size))
		if ok != (size >= len(want)) || ok && !bytes.Equal(got, want) {
			return false
		}
	}
	return m.SizeProto() == len(want)
}

func (e *encoder[T]) unwrap(data T) message {
	return reflect.NewAt(e.messageType, reflect.ValueOf(data).Field(0).UnsafePointer()).Interface().(message)
}

func (e *encoder[T]) encode(data T, items int) Request {
	if e.messageType == nil {
		return Request{Signal: e.signal, Bytes: must(e.marshal(data)), Items: items}
	}
	m := e.unwrap(data)
	pool := &e.pools[bits.Len(uint(items))]
	if buf, ok := pool.Get().(*buffer); ok {
		// Measuring is a second walk over the whole request, so try without.
		if encoded, ok := tryMarshal(m, buf.bytes); ok {
			return Request{Signal: e.signal, Bytes: encoded, Items: items, buffer: buf}
		}
	}
	size := m.SizeProto()
	if roomy := size + size/4; roomy <= maxPooledBuffer {
		size = roomy
	}
	buf := &buffer{bytes: make([]byte, size), pool: pool}
	return Request{Signal: e.signal, Bytes: marshalInto(m, buf.bytes), Items: items, buffer: buf}
}

func marshalInto(m message, buf []byte) []byte {
	return buf[len(buf)-m.MarshalProto(buf):]
}

// tryMarshal is marshalInto for a buffer that may be too small, which shows as
// a failed bounds check. A panic with another cause recurs when encode retries.
func tryMarshal(m message, buf []byte) (encoded []byte, ok bool) {
	defer func() { _ = recover() }()
	return marshalInto(m, buf), true
}

// must is for calls that no input can make fail.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
