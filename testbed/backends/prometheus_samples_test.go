package backends

import (
	"encoding/json"
	"fmt"
	"net/url"
	"strconv"
	"testing"

	"github.com/prometheus/common/model"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// A data point is followed by one of its samples: its value, or the count of a histogram or summary.
// Prometheus stores all the samples of a request or none.
const followedSamples = `{job!="", quantile="", __name__!~"target_info|.*_bucket|.*_sum"}[1d]`

// describeSample puts the time first, so that descriptions sort by it.
func describeSample(at model.Time, series model.Metric, value float64) string {
	return fmt.Sprint(strconv.FormatInt(int64(at), 10), " ", series, " ", value)
}

type dataPoint interface {
	Attributes() pcommon.Map
	Timestamp() pcommon.Timestamp
	SetTimestamp(pcommon.Timestamp)
}

// addSamples adds what Prometheus should make of a request.
func addSamples(t *testing.T, samples items, body []byte) {
	t.Helper()
	data, err := new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(body)
	assert.NoError(t, err)
	for _, resource := range data.ResourceMetrics().All() {
		job, _ := resource.Resource().Attributes().Get("service.name")
		instance, _ := resource.Resource().Attributes().Get("service.instance.id")
		for _, scope := range resource.ScopeMetrics().All() {
			for _, metric := range scope.Metrics().All() {
				eachPoint(metric, func(suffix string, point dataPoint, value float64) {
					series := model.Metric{
						model.MetricNameLabel: model.LabelValue(metric.Name() + suffix),
						model.JobLabel:        model.LabelValue(job.Str()),
						model.InstanceLabel:   model.LabelValue(instance.Str()),
					}
					for key, attribute := range point.Attributes().All() {
						series[model.LabelName(key)] = model.LabelValue(attribute.Str())
					}
					samples[describeSample(model.TimeFromUnixNano(int64(point.Timestamp())), series, value)] = true
				})
			}
		}
	}
}

func eachPoint(metric pmetric.Metric, visit func(suffix string, point dataPoint, value float64)) {
	numbers := func(points pmetric.NumberDataPointSlice) {
		for _, point := range points.All() {
			visit("", point, point.DoubleValue()+float64(point.IntValue())) // one of the two is set
		}
	}
	switch metric.Type() {
	case pmetric.MetricTypeGauge:
		numbers(metric.Gauge().DataPoints())
	case pmetric.MetricTypeSum:
		numbers(metric.Sum().DataPoints())
	case pmetric.MetricTypeHistogram:
		for _, point := range metric.Histogram().DataPoints().All() {
			visit("_count", point, float64(point.Count()))
		}
	case pmetric.MetricTypeExponentialHistogram:
		for _, point := range metric.ExponentialHistogram().DataPoints().All() {
			visit("", point, float64(point.Count()))
		}
	case pmetric.MetricTypeSummary:
		for _, point := range metric.Summary().DataPoints().All() {
			visit("_count", point, float64(point.Count()))
		}
	case pmetric.MetricTypeEmpty:
	}
}

func storedSamples(prometheus *program) items {
	prometheus.t.Helper()
	var reply struct{ Data struct{ Result model.Matrix } }
	require.NoError(prometheus.t, json.Unmarshal(prometheus.get("/api/v1/query?query="+url.QueryEscape(followedSamples), nil), &reply))
	samples := items{}
	for _, series := range reply.Data.Result {
		for _, sample := range series.Values {
			samples[describeSample(sample.Timestamp, series.Metric, float64(sample.Value))] = true
		}
		for _, sample := range series.Histograms {
			samples[describeSample(sample.Timestamp, series.Metric, float64(sample.Histogram.Count))] = true
		}
	}
	return samples
}
