package otlpwire

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/collector/pdata/testdata"
	"google.golang.org/protobuf/encoding/protowire"
)

// throughPdata decodes a request as the stock receiver does, and encodes it again.
func throughPdata(s Signal, payload []byte) (encoded []byte, items int, err error) {
	switch s {
	case Traces:
		r := ptraceotlp.NewExportRequest()
		err = r.UnmarshalProto(payload)
		return must(r.MarshalProto()), r.Traces().SpanCount(), err
	case Metrics:
		r := pmetricotlp.NewExportRequest()
		if err = r.UnmarshalProto(payload); err != nil {
			return nil, 0, err
		}
		return must(r.MarshalProto()), r.Metrics().DataPointCount(), nil
	default:
		r := plogotlp.NewExportRequest()
		err = r.UnmarshalProto(payload)
		return must(r.MarshalProto()), r.Logs().LogRecordCount(), err
	}
}

// agreeWithPdata requires all that Check promises of a request, and returns its answer.
func agreeWithPdata(t *testing.T, s Signal, payload []byte) error {
	t.Helper()
	items, err := Check(s, payload)
	want, wantItems, refusal := throughPdata(s, payload)
	switch {
	case errors.Is(err, ErrIrregular):
		return err
	case err != nil:
		require.Error(t, refusal, "pdata takes %s %x, and Check says: %v", s, payload, err)
		return err
	}
	require.NoError(t, refusal, "Check takes %s %x", s, payload)
	require.Equal(t, wantItems, items)
	require.Equal(t, items, must(Count(s, payload)))
	if y := layouts[s]; y != nil {
		got, _, err := throughPdata(s, y.appendRequest(nil, payload))
		require.NoError(t, err)
		require.Equal(t, want, got, "the layout changed %s %x", s, payload)
	}
	for chunk, err := range Split(s, payload, len(payload)/2) {
		require.NoError(t, err)
		_, n, err := throughPdata(s, chunk.Bytes)
		require.NoError(t, err)
		require.Equal(t, chunk.Items, n)
	}
	return nil
}

// samples returns requests that pdata wrote.
func samples(seed int) []Request {
	g := newGenerator(seed)
	return []Request{
		EncodeTraces(g.serviceTraces(30)), EncodeMetrics(g.everyPoint()), EncodeLogs(g.serviceLogs(10)),
		EncodeTraces(testdata.GenerateTraces(2)), EncodeMetrics(testdata.GenerateMetricsAllTypes()), EncodeLogs(testdata.GenerateLogs(2)),
	}
}

// within returns content inside the given fields, from the outermost.
func within(path []protowire.Number, content string) []byte {
	for _, number := range slices.Backward(path) {
		content = nested(number, content)
	}
	return []byte(content)
}

func TestCheckTakesWhatPdataWritesWithoutAllocating(t *testing.T) {
	for _, r := range samples(1) {
		require.NoError(t, agreeWithPdata(t, r.Signal, r.Bytes))
		assert.Zero(t, testing.AllocsPerRun(5, func() { _, _ = Check(r.Signal, r.Bytes) }))
	}
}

// TestSchemaIsPdatas puts every kind of value in every field of every message. It fails if a later pdata has a new field.
func TestSchemaIsPdatas(t *testing.T) {
	values := map[protowire.Type][]string{
		protowire.VarintType:  {"\x01", "\xff\xff\x03"},
		protowire.Fixed64Type: {"12345678"},
		protowire.Fixed32Type: {"1234"},
		protowire.BytesType:   {"\x00", "\x01\xff", "\x08" + "12345678", "\x10" + "1234567812345678"},
	}
	var visited [messageTypes]bool
	var visit func(Signal, messageType, []protowire.Number)
	visit = func(s Signal, m messageType, path []protowire.Number) {
		if visited[m] {
			return
		}
		visited[m] = true
		empty, _, _ := throughPdata(s, within(path, ""))
		for number := protowire.Number(1); number < 40; number++ {
			known, regular := false, false
			for wireType, forms := range values {
				for _, value := range forms {
					field := string(protowire.AppendTag(nil, number, wireType)) + value
					verdict := agreeWithPdata(t, s, within(path, field))
					_ = agreeWithPdata(t, s, within(path, field+field))
					_ = agreeWithPdata(t, s, within(path, field[:len(field)-1]))
					decoded, _, refusal := throughPdata(s, within(path, field))
					require.False(t, refusal != nil && errors.Is(verdict, ErrIrregular), "%s %v: %x is left to pdata", s, path, field)
					known = known || refusal != nil || string(decoded) != string(empty)
					regular = regular || verdict == nil
				}
			}
			require.Equal(t, known, regular, "%s %v, field %d", s, path, number)
		}
		for tag, rule := range schema[m] {
			if rule.kind == messageField || rule.kind == attributeField {
				visit(s, rule.message, append(slices.Clone(path), protowire.Number(tag>>3)))
			}
		}
	}
	visit(Traces, tracesRequest, nil)
	visit(Metrics, metricsRequest, nil)
	visit(Logs, logsRequest, nil)
	assert.NotContains(t, visited, false)
}

func TestCheckLeavesTheIrregularToPdata(t *testing.T) {
	item, point := []protowire.Number{1, 2, 2}, []protowire.Number{1, 2, 2, 5, 1}
	for name, c := range map[string]struct {
		signal  Signal
		payload []byte
	}{
		"field 1000":              {Traces, within([]protowire.Number{1, 1000, 2}, "")},
		"an unknown field":        {Logs, within(item, nested(30, "new"))},
		"two kinds of metric":     {Metrics, within(item, nested(5, nested(1))+nested(7, nested(1)))},
		"one kind twice":          {Metrics, within(item, nested(5, nested(1))+nested(5, nested(1)))},
		"a double and an integer": {Metrics, within(point, "\x3112345678"+"\x2112345678")},
		"a resource twice":        {Logs, within(item[:1], nested(1)+nested(1))},
		"a padded tag":            {Traces, within(item, "\xda\x00\x00")},
		"a length of six bytes":   {Traces, within(item, "\x2a\x80\x80\x80\x80\x80\x00")},
		"a varint of 70 bits":     {Traces, within(item, "\x30"+strings.Repeat("\xff", 9)+"\x7f")},
		"unpacked buckets":        {Metrics, within([]protowire.Number{1, 2, 2, 9, 1}, "\x3112345678")},
	} {
		_, _, err := throughPdata(c.signal, c.payload)
		require.NoError(t, err, name)
		assert.ErrorIs(t, agreeWithPdata(t, c.signal, c.payload), ErrIrregular, name)
	}
}

func TestCheckStopsAtPdatasDepth(t *testing.T) {
	for name, level := range map[string][]protowire.Number{"arrays": {5, 1}, "maps": {6, 1, 2}} {
		for _, path := range [][]protowire.Number{{1, 2, 2, 5}, {1, 2, 2, 6, 2}} { // a body, an attribute
			var verdicts []error
			for range 60 {
				for i := range level {
					verdicts = append(verdicts, agreeWithPdata(t, Logs, within(slices.Concat(path, level[:i]), "")))
				}
				path = slices.Concat(path, level)
			}
			assert.NoError(t, verdicts[maxValueDepth-2], name)
			assert.ErrorIs(t, verdicts[maxValueDepth], errTooDeep, name)
		}
	}
}

func TestCheckAgreesWithPdataOnDamage(t *testing.T) {
	var regular, irregular, malformed int
	for seed := range 10 {
		g := newGenerator(seed)
		for _, r := range samples(seed) {
			for range 60 {
				damaged := slices.Clone(r.Bytes)
				damaged[g.IntN(len(damaged))] ^= 1 << g.IntN(8)
				switch err := agreeWithPdata(t, r.Signal, damaged); {
				case err == nil:
					regular++
				case errors.Is(err, ErrIrregular):
					irregular++
				default:
					malformed++
				}
			}
		}
	}
	assert.Greater(t, min(regular, irregular, malformed), 50, fmt.Sprint(regular, irregular, malformed))
}

func FuzzCheck(f *testing.F) {
	for _, r := range samples(1)[3:] {
		f.Add(uint8(r.Signal), []byte(nil), r.Bytes)
	}
	f.Add(uint8(Logs), []byte{1, 2, 2, 6}, []byte(nested(1, "key")+nested(2, nested(1, "value"))))
	f.Add(uint8(Traces), []byte{1, 2, 2, 9}, []byte(nested(2, "\x18\x01")+nested(1, "key")))
	f.Add(uint8(Metrics), []byte{1, 2, 2, 10, 1}, []byte(nested(8, nested(2, "\x01\x81\x01"))))
	// The path lets a mutation change the length of what lies deep inside.
	f.Fuzz(func(t *testing.T, signal uint8, path, content []byte) {
		numbers := make([]protowire.Number, len(path))
		for i, number := range path {
			numbers[i] = protowire.Number(number % 16)
		}
		_ = agreeWithPdata(t, divisible[signal%3], within(numbers, string(content)))
	})
}

func BenchmarkCheck(b *testing.B) {
	g := newGenerator(1)
	for _, r := range []Request{EncodeTraces(g.serviceTraces(512)), EncodeMetrics(g.everyPoint()), EncodeLogs(g.serviceLogs(512))} {
		b.Run(r.Signal.String(), func(b *testing.B) {
			b.SetBytes(int64(len(r.Bytes)))
			for b.Loop() {
				must(Check(r.Signal, r.Bytes))
			}
		})
	}
}
