package main

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"strconv"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// The items of a fault's load are numbered from 0. An item's request and source follow from its number,
// which stands in its text after this marker.
const marker = "serial#"

func (w workload) requestOf(item int) int { return item / w.perRequest }
func (w workload) sourceOf(item int) int  { return w.requestOf(item) % w.sources }

// numberedRequest encodes the nth request of a load. Its resource has an attribute of padding bytes, if that is above 0.
func (w workload) numberedRequest(n, padding int, random *rand.Rand) (telemetry.Request, error) {
	first, now := n*w.perRequest, pcommon.NewTimestampFromTime(time.Now().Add(time.Duration(n*w.perRequest)*w.itemInterval))
	describe := func(resource pcommon.Resource) {
		resource.Attributes().PutStr("service.name", "shop")
		resource.Attributes().PutStr("service.instance.id", "host-"+strconv.Itoa(w.sourceOf(first)))
		if padding > 0 {
			resource.Attributes().PutStr("process.command_line", string(bytes.Repeat([]byte("x"), padding)))
		}
	}
	texts := make([]string, w.perRequest)
	for i := range texts {
		texts[i] = fmt.Sprintf("%s%d; GET /api/recommendations answered 200 for the session %016x of the web shop", marker, first+i, random.Uint64())
	}

	var body []byte
	var err error
	switch w.signal {
	case telemetry.Traces:
		data := ptrace.NewTraces()
		part := data.ResourceSpans().AppendEmpty()
		describe(part.Resource())
		spans := part.ScopeSpans().AppendEmpty().Spans()
		for _, text := range texts {
			span := spans.AppendEmpty()
			span.SetName(text)
			span.SetStartTimestamp(now)
			span.SetEndTimestamp(now)
		}
		body, err = new(ptrace.ProtoMarshaler).MarshalTraces(data)
	case telemetry.Metrics:
		data := pmetric.NewMetrics()
		part := data.ResourceMetrics().AppendEmpty()
		describe(part.Resource())
		metric := part.ScopeMetrics().AppendEmpty().Metrics().AppendEmpty()
		metric.SetName("requests")
		points := metric.SetEmptyGauge().DataPoints()
		for _, text := range texts {
			point := points.AppendEmpty()
			point.Attributes().PutStr("request", text)
			point.SetTimestamp(now)
			point.SetIntValue(1)
		}
		body, err = new(pmetric.ProtoMarshaler).MarshalMetrics(data)
	default:
		data := plog.NewLogs()
		part := data.ResourceLogs().AppendEmpty()
		describe(part.Resource())
		records := part.ScopeLogs().AppendEmpty().LogRecords()
		for _, text := range texts {
			record := records.AppendEmpty()
			record.Body().SetStr(text)
			record.SetTimestamp(now)
		}
		body, err = new(plog.ProtoMarshaler).MarshalLogs(data)
	}
	if err != nil {
		return telemetry.Request{}, err
	}
	return telemetry.Scan(w.signal, body)
}

// numbersIn returns the numbers of the items in an encoded request, in order.
func numbersIn(body []byte) []int {
	var items []int
	for {
		_, rest, found := bytes.Cut(body, []byte(marker))
		if !found {
			return items
		}
		digits, _, _ := bytes.Cut(rest, []byte(";"))
		if item, err := strconv.Atoi(string(digits)); err == nil {
			items = append(items, item)
		}
		body = rest
	}
}
