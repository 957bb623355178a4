package telemetry

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

var recordings = Recordings{}

func init() { flag.Var(recordings, "recording", RecordingsUsage) }

func eachSignal(t *testing.T, test func(*testing.T, Signal)) {
	t.Helper()
	for _, signal := range Signals {
		t.Run(string(signal), func(t *testing.T) { test(t, signal) })
	}
}

func generate(signal Signal, seed uint64, items int) []Request {
	return Generator{Seed: seed}.Source(signal).Items(items).Collect()
}

func idsOf(requests []Request) (ids []ID) {
	for _, request := range requests {
		ids = append(ids, request.IDs...)
	}
	return ids
}

// countItems asks pdata, as a second opinion.
func countItems(t *testing.T, request Request) int {
	t.Helper()
	switch request.Signal {
	case Traces:
		data, err := new(ptrace.ProtoUnmarshaler).UnmarshalTraces(request.Body)
		require.NoError(t, err)
		return data.SpanCount()
	case Metrics:
		return decodeMetrics(t, request).DataPointCount()
	default:
		data, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(request.Body)
		require.NoError(t, err)
		return data.LogRecordCount()
	}
}

func decodeMetrics(t *testing.T, request Request) pmetric.Metrics {
	t.Helper()
	data, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(request.Body)
	require.NoError(t, err)
	return data
}

func TestSeedsRepeatAndItemsDoNot(t *testing.T) {
	eachSignal(t, func(t *testing.T, signal Signal) {
		first := generate(signal, 1, 3000)
		assert.Equal(t, first, generate(signal, 1, 3000))

		ids := idsOf(append(first, generate(signal, 2, 3000)...))
		assert.Len(t, slices.Compact(slices.Sorted(slices.Values(ids))), len(ids))
	})
}

func TestCutKeepsItemsAndOrder(t *testing.T) {
	eachSignal(t, func(t *testing.T, signal Signal) {
		whole := generate(signal, 1, 1200)
		for _, n := range []int{1, 10, 512, 1 << 20} {
			pieces := Once(whole...).Cut(n).Collect()
			assert.Equal(t, idsOf(whole), idsOf(pieces))
			for i, piece := range pieces {
				decoded, err := Decode(signal, piece.Body)
				require.NoError(t, err)
				require.Equal(t, piece.IDs, decoded.IDs)
				require.Len(t, piece.IDs, countItems(t, piece))
				if i < len(pieces)-1 {
					require.Len(t, piece.IDs, n)
				}
			}
		}
	})
}

func TestIDCoversAllThatDescribesAnItem(t *testing.T) {
	original, _ := Generator{}.Source(Metrics).Cut(1)()
	scope := func(r pmetric.ResourceMetrics) pmetric.ScopeMetrics { return r.ScopeMetrics().At(0) }
	metric := func(r pmetric.ResourceMetrics) pmetric.Metric { return scope(r).Metrics().At(0) }
	for name, alter := range map[string]func(pmetric.ResourceMetrics){
		"resource":   func(r pmetric.ResourceMetrics) { r.Resource().Attributes().Remove("k8s.pod.ip") },
		"schema":     func(r pmetric.ResourceMetrics) { r.SetSchemaUrl("other") },
		"scope":      func(r pmetric.ResourceMetrics) { scope(r).Scope().SetVersion("other") },
		"metric":     func(r pmetric.ResourceMetrics) { metric(r).SetUnit("other") },
		"point type": func(r pmetric.ResourceMetrics) { metric(r).Sum().SetIsMonotonic(false) },
		"point":      func(r pmetric.ResourceMetrics) { metric(r).Sum().DataPoints().At(0).SetDoubleValue(-1) },
	} {
		data := decodeMetrics(t, original)
		alter(data.ResourceMetrics().At(0))
		body, err := new(pmetric.ProtoMarshaler).MarshalMetrics(data)
		require.NoError(t, err)
		altered, err := Scan(Metrics, body)
		require.NoError(t, err)
		assert.NotEqual(t, original.IDs, altered.IDs, name)
	}
}

func TestIDHeedsOrderOnlyWithinAField(t *testing.T) {
	const name, first, second = "\x2a\x01n", "\x4a\x01a", "\x4a\x01b"
	assert.Equal(t, hashItem([]byte(name+first+second)), hashItem([]byte(first+second+name)))
	assert.NotEqual(t, hashItem([]byte(name+first+second)), hashItem([]byte(name+second+first)))
}

func TestSeriesAreValid(t *testing.T) {
	type sample struct {
		time  pcommon.Timestamp
		total float64
	}
	latest, types := map[string]sample{}, map[pmetric.MetricType]bool{}
	sum := func(counts pcommon.UInt64Slice) (total uint64) {
		for _, count := range counts.All() {
			total += count
		}
		return total
	}
	for _, request := range generate(Metrics, 1, 5000) {
		resource := decodeMetrics(t, request).ResourceMetrics().At(0)
		pod, _ := resource.Resource().Attributes().Get("k8s.pod.name")
		for _, metric := range resource.ScopeMetrics().At(0).Metrics().All() {
			types[metric.Type()] = true
			check := func(attributes pcommon.Map, time pcommon.Timestamp, total float64) {
				series := fmt.Sprint(pod.Str(), metric.Name(), attributes.AsRaw())
				require.Greater(t, time, latest[series].time, series)
				require.GreaterOrEqual(t, total, latest[series].total, series)
				latest[series] = sample{time, total}
			}
			switch metric.Type() {
			case pmetric.MetricTypeSum:
				for _, p := range metric.Sum().DataPoints().All() {
					check(p.Attributes(), p.Timestamp(), p.DoubleValue()+float64(p.IntValue()))
				}
			case pmetric.MetricTypeHistogram:
				for _, p := range metric.Histogram().DataPoints().All() {
					check(p.Attributes(), p.Timestamp(), p.Sum())
					require.Equal(t, p.Count(), sum(p.BucketCounts()))
				}
			case pmetric.MetricTypeExponentialHistogram:
				for _, p := range metric.ExponentialHistogram().DataPoints().All() {
					check(p.Attributes(), p.Timestamp(), p.Sum())
					require.Equal(t, p.Count(), sum(p.Positive().BucketCounts()))
				}
			case pmetric.MetricTypeSummary:
				for _, p := range metric.Summary().DataPoints().All() {
					check(p.Attributes(), p.Timestamp(), p.Sum())
				}
			default:
				for _, p := range metric.Gauge().DataPoints().All() {
					check(p.Attributes(), p.Timestamp(), 0)
				}
			}
		}
	}
	assert.Len(t, types, 5)
}

// With -v and -recording, this sets the generator beside real data.
func TestGeneratedDataCompressesLikeRealData(t *testing.T) {
	measure := func(t *testing.T, name string, source Source) float64 {
		var raw, items int
		var compressed bytes.Buffer
		for _, request := range source.Cut(512).Collect() {
			writer := gzip.NewWriter(&compressed)
			_, err := writer.Write(request.Body)
			require.NoError(t, err)
			require.NoError(t, writer.Close())
			raw, items = raw+len(request.Body), items+len(request.IDs)
		}
		ratio := float64(raw) / float64(compressed.Len())
		t.Logf("%s: %d bytes an item, %.1f times smaller with gzip", name, raw/items, ratio)
		return ratio
	}
	eachSignal(t, func(t *testing.T, signal Signal) {
		assert.InDelta(t, 8.5, measure(t, "generated", Generator{}.Source(signal).Items(10_000)), 2)
		if recordings[signal] != nil {
			measure(t, "recorded", Once(recordings[signal]...))
		}
	})
}

func TestRecordings(t *testing.T) {
	requests := generate(Logs, 1, 500)
	var stream []byte
	for _, request := range requests {
		stream = append(binary.BigEndian.AppendUint32(stream, uint32(len(request.Body))), request.Body...)
	}
	write := func(content []byte) string {
		path := filepath.Join(t.TempDir(), "recording.zst")
		require.NoError(t, os.WriteFile(path, zstd.EncodeTo(nil, content), 0o600))
		return path
	}

	read := Recordings{}
	require.NoError(t, read.Set("Logs="+write(stream)))
	assert.Equal(t, requests, read[Logs])

	require.ErrorContains(t, read.Set("logs="+write(stream[:len(stream)-1])), "cut short")
	require.ErrorContains(t, read.Set("logs="+write(nil)), "holds no logs")
	require.ErrorContains(t, read.Set("traces="+write(stream)), "offset 0")
	require.ErrorContains(t, read.Set(write(stream)), "signal=file")
}

func TestRecordingOfPlainText(t *testing.T) {
	read := func(signal Signal, text string) ([]Request, error) {
		path := filepath.Join(t.TempDir(), "app.log")
		require.NoError(t, os.WriteFile(path, []byte(text), 0o600))
		return ReadRecording(signal, path)
	}
	requests, err := read(Logs, "same\r\n\nsame\n  caf\xe9")
	require.NoError(t, err)
	require.Len(t, requests, 1)
	data, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(requests[0].Body)
	require.NoError(t, err)
	var bodies []string
	for _, record := range data.ResourceLogs().At(0).ScopeLogs().At(0).LogRecords().All() {
		bodies = append(bodies, record.Body().Str())
	}
	assert.Equal(t, []string{"same", "same", "  caf\uFFFD"}, bodies)
	assert.NotEqual(t, requests[0].IDs[0], requests[0].IDs[1])

	_, err = read(Logs, "\x1f\x8b\x08\x00")
	require.ErrorContains(t, err, "neither")
	_, err = read(Traces, "text")
	require.Error(t, err)
}
