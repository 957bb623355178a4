package otlpwire

import (
	"testing"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

func TestPointsAreFoundByTimeAndSlicedTogether(t *testing.T) {
	md := pmetric.NewMetrics()
	metrics := md.ResourceMetrics().AppendEmpty().ScopeMetrics().AppendEmpty().Metrics()
	for _, times := range [][]pcommon.Timestamp{{7, 7, 5}, {5, 9}, {7}} {
		points := metrics.AppendEmpty().SetEmptyGauge().DataPoints()
		for _, time := range times {
			point := points.AppendEmpty()
			point.SetStartTimestamp(1)
			point.SetTimestamp(time)
			point.Attributes().PutStr("key", "value")
		}
	}
	part := EncodeMetrics(md).Bytes
	require.Equal(t, []Range{{2, 4}, {0, 2}, {5, 6}, {4, 5}}, ByTime(part))

	sevens, err := Slice(Metrics, part, Range{0, 2}, Range{5, 6})
	require.NoError(t, err)
	require.Equal(t, []Range{{0, 3}}, ByTime(sevens))
	require.Equal(t, 1, must(new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(sevens)).ResourceMetrics().Len())
}
