package otlpwire

import (
	"bytes"
	"fmt"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEncodeMatchesPdata(t *testing.T) {
	var wg sync.WaitGroup
	for worker := range 4 {
		wg.Go(func() {
			g := newGenerator(worker)
			for range 100 {
				td, md, ld, pd := g.traces(), g.metrics(), g.logs(), g.profiles()
				requests := []Request{EncodeTraces(td), EncodeMetrics(md), EncodeLogs(ld), EncodeProfiles(pd)}
				want := [][]byte{
					must(new(ptrace.ProtoMarshaler).MarshalTraces(td)),
					must(new(pmetric.ProtoMarshaler).MarshalMetrics(md)),
					must(new(plog.ProtoMarshaler).MarshalLogs(ld)),
					must(new(pprofile.ProtoMarshaler).MarshalProfiles(pd)),
				}
				for i, r := range requests {
					assert.Equal(t, Signals[i], r.Signal)
					assert.Equal(t, want[i], r.Bytes)
					assert.Equal(t, r.Items, must(Count(r.Signal, r.Bytes)))
					r.Release()
				}
			}
		})
	}
	wg.Wait()
}

// A failure here means that an upgrade of pdata has put encoding on its slow path.
func TestEncodersReachPdatasMessages(t *testing.T) {
	assert.NotNil(t, tracesEncoder.messageType)
	assert.NotNil(t, metricsEncoder.messageType)
	assert.NotNil(t, logsEncoder.messageType)
	assert.NotNil(t, profilesEncoder.messageType)
}

func TestEncodeReusesBuffers(t *testing.T) {
	ld := newGenerator(0).serviceLogs(10)
	encoded := 0
	allocated := bytesAllocated(func() {
		for range 1000 {
			r := EncodeLogs(ld)
			encoded += len(r.Bytes)
			r.Release()
		}
	})
	// Under the race detector a sync.Pool drops a quarter of what it is given.
	assert.Less(t, allocated, encoded/2)
}

func bytesAllocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestEncodeDoesNotKeepHugeBuffer(t *testing.T) {
	small, huge := newGenerator(0).serviceLogs(1), newGenerator(0).serviceLogs(1)
	e := newEncoder(Logs, new(plog.ProtoMarshaler).MarshalLogs, small)
	huge.ResourceLogs().At(0).SetSchemaUrl(strings.Repeat("x", maxPooledBuffer))
	for range 4 {
		e.encode(huge, 1).Release()
		assert.Less(t, len(e.encode(small, 1).buffer.bytes), 1024)
	}
}

// Messages as a later pdata might have them.
type (
	frontFilling struct{ text string }
	truncating   struct{ text string }
	unprepared   struct{ text string }
)

func (m *frontFilling) SizeProto() int { return len(m.text) }
func (m *frontFilling) MarshalProto(buf []byte) int {
	return copy(buf[:len(m.text)], m.text)
}

func (m *truncating) SizeProto() int { return len(m.text) }
func (m *truncating) MarshalProto(buf []byte) int {
	return copy(buf[max(len(buf)-len(m.text), 0):], m.text)
}

func (m *unprepared) SizeProto() int { return len(m.text) }
func (m *unprepared) MarshalProto(buf []byte) int {
	return copy(buf[len(buf)-len(m.text):], strings.ToUpper(m.text))
}

func TestEncodeFallsBackWhenPdataChanges(t *testing.T) {
	assertFallsBack(t, "not a struct")
	assertFallsBack(t, struct{}{})
	assertFallsBack(t, struct{ orig *int }{new(int)})
	assertFallsBack(t, struct{ orig *frontFilling }{&frontFilling{"right"}})
	assertFallsBack(t, struct{ orig *truncating }{&truncating{"right"}})
	assertFallsBack(t, struct{ orig *unprepared }{&unprepared{"right"}})
}

func assertFallsBack[T any](t *testing.T, data T) {
	t.Helper()
	e := newEncoder(Logs, func(T) ([]byte, error) { return []byte("right"), nil }, data)
	assert.Nil(t, e.messageType, "%T", data)
	r := e.encode(data, 1)
	assert.Equal(t, "right", string(r.Bytes))
	r.Release()
}

func TestEncodeProfilesLeavesItsInputAlone(t *testing.T) {
	pd := pprofile.NewProfiles()
	attributes := pd.ResourceProfiles().AppendEmpty().Resource().Attributes()
	attributes.PutStr("key", "value")
	EncodeProfiles(pd).Release()
	assert.Equal(t, map[string]any{"key": "value"}, attributes.AsRaw())
	assert.Zero(t, pd.Dictionary().StringTable().Len())
}

func TestEncodeProfilesThatPdataRefuses(t *testing.T) {
	const keyIndex = "\x18\x01"
	ld, err := new(plog.ProtoUnmarshaler).UnmarshalLogs([]byte(nested(1, nested(1, nested(1, nested(1, "both"), keyIndex)))))
	require.NoError(t, err)
	pd := pprofile.NewProfiles()
	resource := pd.ResourceProfiles().AppendEmpty()
	ld.ResourceLogs().At(0).Resource().CopyTo(resource.Resource())
	resource.ScopeProfiles().AppendEmpty().Profiles().AppendEmpty()

	r := EncodeProfiles(pd)
	assert.Equal(t, 1, must(Count(Profiles, r.Bytes)))
	assert.True(t, bytes.Contains(r.Bytes, []byte("both")))
	_, err = new(pprofile.ProtoMarshaler).MarshalProfiles(pd)
	assert.Error(t, err)
}

func TestProfileItems(t *testing.T) {
	pd := pprofile.NewProfiles()
	profiles := pd.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles()
	assertItems := func(want int) {
		t.Helper()
		r := EncodeProfiles(pd)
		assert.Equal(t, want, r.Items)
		assert.Equal(t, want, must(Count(Profiles, r.Bytes)))
	}
	assertItems(0)
	profiles.AppendEmpty()
	samples := profiles.AppendEmpty().Samples()
	assertItems(1)
	for range 3 {
		samples.AppendEmpty()
	}
	assertItems(3)
}

func BenchmarkEncode(b *testing.B) {
	for _, items := range []int{10, 512} {
		ld := newGenerator(0).serviceLogs(items)
		b.Run(fmt.Sprint(items, "/carrier"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				EncodeLogs(ld).Release()
			}
		})
		b.Run(fmt.Sprint(items, "/pdata"), func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				must(new(plog.ProtoMarshaler).MarshalLogs(ld))
			}
		})
	}
}
