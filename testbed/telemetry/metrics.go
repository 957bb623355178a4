package telemetry

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

// scraper keeps each pod's latest points, and moves them on by one scrape at a time.
type scraper struct {
	*world
	step   time.Duration // between the scrapes of two pods
	latest []pmetric.Metrics
	turn   int
}

var latencyBounds = []float64{0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5}

const exponentialOffset, exponentialBuckets = -10, 14 // at scale 0: from 1 ms to 16 s

func newScraper(w *world, interval time.Duration) *scraper {
	s := &scraper{world: w, step: cmp.Or(interval, 10*time.Second) / time.Duration(len(w.pods))}
	for _, p := range w.pods {
		s.latest = append(s.latest, declareSeries(p, pcommon.NewTimestampFromTime(w.now)))
	}
	return s
}

// A label is an attribute with the values that it takes.
type label struct {
	key    string
	values []string
}

// eachSeries fills the attributes of a new point for every combination of two labels' values.
func eachSeries(a, b label, newPoint func() pcommon.Map) {
	for _, x := range a.values {
		for _, y := range b.values {
			attributes := newPoint()
			attributes.PutStr(a.key, x)
			attributes.PutStr(b.key, y)
		}
	}
}

func declareSeries(p pod, start pcommon.Timestamp) pmetric.Metrics {
	data := pmetric.NewMetrics()
	resource := data.ResourceMetrics().AppendEmpty()
	p.describe(resource.Resource())
	scope := resource.ScopeMetrics().AppendEmpty()
	scope.Scope().SetName("shop.example/" + p.service + "/instrumentation")
	declare := func(name, unit, description string) pmetric.Metric {
		metric := scope.Metrics().AppendEmpty()
		metric.SetName(name)
		metric.SetUnit(unit)
		metric.SetDescription(description)
		return metric
	}
	var (
		cpu       = label{"cpu.logical_number", []string{"0", "1", "2", "3"}}
		mode      = label{"cpu.mode", []string{"user", "system", "idle", "iowait", "interrupt", "steal"}}
		disk      = label{"system.device", []string{"nvme0n1", "nvme0n1p1", "nvme1n1", "dm-0"}}
		transfer  = label{"disk.io.direction", []string{"read", "write"}}
		link      = label{"network.interface.name", []string{"eth0", "lo", "cni0"}}
		direction = label{"network.io.direction", []string{"receive", "transmit"}}
		space     = label{"system.filesystem.state", []string{"used", "free", "reserved"}}
		route     = label{"http.route", routes}
		verb      = label{"http.request.method", []string{"GET", "POST"}}
		system    = label{"rpc.system", []string{"grpc"}}
		method    = label{"rpc.method", methods}
	)
	const cumulative = pmetric.AggregationTemporalityCumulative

	counter := func(name, unit, description string, a, b label) {
		sum := declare(name, unit, description).SetEmptySum()
		sum.SetIsMonotonic(true)
		sum.SetAggregationTemporality(cumulative)
		eachSeries(a, b, func() pcommon.Map {
			point := sum.DataPoints().AppendEmpty()
			point.SetStartTimestamp(start)
			if unit == "s" {
				point.SetDoubleValue(0)
			} else {
				point.SetIntValue(0)
			}
			return point.Attributes()
		})
	}
	counter("system.cpu.time", "s", "Seconds each logical CPU spent in each mode.", cpu, mode)
	counter("system.disk.io", "By", "Bytes moved to and from the disk.", disk, transfer)
	counter("system.disk.operations", "{operation}", "Disk operations completed.", disk, transfer)
	counter("system.disk.operation_time", "s", "Time spent in disk operations.", disk, transfer)
	counter("system.network.io", "By", "Bytes sent and received.", link, direction)
	counter("system.network.packets", "{packet}", "Packets sent and received.", link, direction)
	counter("http.server.requests", "{request}", "Requests served.", route, verb)

	gauge := func(name, description string, a, b label) {
		points := declare(name, "1", description).SetEmptyGauge().DataPoints()
		eachSeries(a, b, func() pcommon.Map { return points.AppendEmpty().Attributes() })
	}
	gauge("system.cpu.utilization", "Share of time each logical CPU spent in each mode.", cpu, mode)
	gauge("system.filesystem.utilization", "Share of the file system in each state.", disk, space)

	histogram := declare("http.server.request.duration", "s", "Time to serve a request.").SetEmptyHistogram()
	histogram.SetAggregationTemporality(cumulative)
	eachSeries(route, verb, func() pcommon.Map {
		point := histogram.DataPoints().AppendEmpty()
		point.SetStartTimestamp(start)
		point.ExplicitBounds().FromRaw(latencyBounds)
		point.BucketCounts().FromRaw(make([]uint64, len(latencyBounds)+1))
		return point.Attributes()
	})

	exponential := declare("rpc.server.call.duration", "s", "Time to serve a call.").SetEmptyExponentialHistogram()
	exponential.SetAggregationTemporality(cumulative)
	eachSeries(system, method, func() pcommon.Map {
		point := exponential.DataPoints().AppendEmpty()
		point.SetStartTimestamp(start)
		point.Positive().SetOffset(exponentialOffset)
		point.Positive().BucketCounts().FromRaw(make([]uint64, exponentialBuckets))
		return point.Attributes()
	})

	summary := declare("rpc.client.call.duration", "s", "Time until a call's reply.").SetEmptySummary()
	eachSeries(system, method, func() pcommon.Map {
		point := summary.DataPoints().AppendEmpty()
		point.SetStartTimestamp(start)
		point.QuantileValues().AppendEmpty().SetQuantile(0.5)
		point.QuantileValues().AppendEmpty().SetQuantile(0.99)
		return point.Attributes()
	})
	return data
}

// scrape encodes the next pod's points.
func (s *scraper) scrape() ([]byte, error) {
	data := s.latest[s.turn%len(s.latest)]
	s.turn++
	s.now = s.now.Add(s.step)
	now := pcommon.NewTimestampFromTime(s.now)
	for _, metric := range data.ResourceMetrics().At(0).ScopeMetrics().At(0).Metrics().All() {
		switch metric.Type() {
		case pmetric.MetricTypeGauge:
			for _, point := range metric.Gauge().DataPoints().All() {
				point.SetTimestamp(now)
				point.SetDoubleValue(float64(s.activity(1000)) / 1000)
			}
		case pmetric.MetricTypeSum:
			for _, point := range metric.Sum().DataPoints().All() {
				point.SetTimestamp(now)
				s.count(point)
			}
		case pmetric.MetricTypeHistogram:
			for _, point := range metric.Histogram().DataPoints().All() {
				point.SetTimestamp(now)
				s.observe(point, func(value float64) {
					bucket, _ := slices.BinarySearch(latencyBounds, value)
					increment(point.BucketCounts(), bucket)
				})
			}
		case pmetric.MetricTypeExponentialHistogram:
			for _, point := range metric.ExponentialHistogram().DataPoints().All() {
				point.SetTimestamp(now)
				s.observe(point, func(value float64) {
					increment(point.Positive().BucketCounts(), int(math.Ceil(math.Log2(value)))-1-exponentialOffset)
				})
			}
		case pmetric.MetricTypeSummary:
			for _, point := range metric.Summary().DataPoints().All() {
				point.SetTimestamp(now)
				s.observe(point, func(value float64) {
					point.QuantileValues().At(0).SetValue(value)
					point.QuantileValues().At(1).SetValue(4 * value)
				})
			}
		default:
			return nil, fmt.Errorf("%s has no type", metric.Name())
		}
	}
	return new(pmetric.ProtoMarshaler).MarshalMetrics(data)
}

// activity is below limit, and often zero: many real series stand still.
func (s *scraper) activity(limit int64) int64 {
	return max(0, s.Int64N(2*limit)-limit)
}

func (s *scraper) count(point pmetric.NumberDataPoint) {
	if point.ValueType() == pmetric.NumberDataPointValueTypeInt {
		point.SetIntValue(point.IntValue() + s.activity(100_000))
	} else {
		point.SetDoubleValue(point.DoubleValue() + float64(s.activity(500))/100)
	}
}

// distribution is what the points of histograms and summaries have in common.
type distribution interface {
	Count() uint64
	SetCount(uint64)
	Sum() float64
	SetSum(float64)
}

// observe adds a few latencies to a point, and hands each to record.
func (s *scraper) observe(point distribution, record func(seconds float64)) {
	sum := point.Sum()
	for range s.activity(8) {
		value := min(max(s.latency(30*time.Millisecond).Seconds(), 0.001), 10)
		sum += value
		point.SetCount(point.Count() + 1)
		record(value)
	}
	point.SetSum(sum)
}

func increment(counts pcommon.UInt64Slice, bucket int) { counts.SetAt(bucket, counts.At(bucket)+1) }
