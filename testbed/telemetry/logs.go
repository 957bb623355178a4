package telemetry

import (
	"fmt"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

// SequenceKey is the attribute that numbers a source's log records, from 0.
const SequenceKey = "log.record.sequence"

// logs encodes a run of lines from one pod.
func (w *world) logs() ([]byte, error) {
	p := w.pods[w.IntN(len(w.pods))]
	data := plog.NewLogs()
	resource := data.ResourceLogs().AppendEmpty()
	p.describe(resource.Resource())
	scope := resource.ScopeLogs().AppendEmpty()
	scope.Scope().SetName("shop.example/" + p.service)
	for range 20 + w.IntN(40) {
		w.logVisit(scope.LogRecords(), p)
	}
	return new(plog.ProtoMarshaler).MarshalLogs(data)
}

// logVisit writes the lines that serving one request leaves.
func (w *world) logVisit(records plog.LogRecordSlice, p pod) {
	trace, span, session := w.traceID(), w.spanID(), w.pick(w.sessions)
	for range 2 + w.IntN(6) {
		w.now = w.now.Add(w.latency(200 * time.Microsecond).Truncate(time.Microsecond))
		severity, line := w.logLine(session)
		record := records.AppendEmpty()
		record.SetTimestamp(pcommon.NewTimestampFromTime(w.now))
		record.SetSeverityNumber(severity)
		record.SetSeverityText(strings.ToUpper(severity.String()))
		record.SetTraceID(trace)
		record.SetSpanID(span)
		record.Body().SetStr(line)
		record.Attributes().PutStr("log.iostream", "stdout")
		record.Attributes().PutStr("log.file.name", p.name+".log")
		record.Attributes().PutInt(SequenceKey, w.logged)
		w.logged++
	}
}

func (w *world) logLine(session string) (plog.SeverityNumber, string) {
	took := w.latency(4 * time.Millisecond).Round(10 * time.Microsecond)
	switch roll := w.IntN(100); {
	case roll < 35:
		return plog.SeverityNumberInfo, fmt.Sprintf(`%s - - "GET %s HTTP/1.1" 200 %d %q %s`,
			w.pods[0].ip, strings.Replace(w.pick(routes), "{id}", w.pick(w.products), 1), 2000+w.IntN(9000), w.pick(agents), took)
	case roll < 65:
		return plog.SeverityNumberInfo, fmt.Sprintf(`{"msg":"cart updated","session":%q,"product":%q,"quantity":%d,"currency":"EUR"}`,
			session, w.pick(w.products), 1+w.IntN(4))
	case roll < 92:
		return plog.SeverityNumberDebug, fmt.Sprintf("query finished rows=%d duration=%s statement=%q", w.IntN(12), took, w.pick(queries))
	case roll < 98:
		return plog.SeverityNumberWarn, fmt.Sprintf("retrying call to %s after %s: connection reset by peer", w.pick(services), took)
	default:
		return plog.SeverityNumberError, fmt.Sprintf("order %s failed: context deadline exceeded\n"+
			"shop.example/checkout.(*Service).PlaceOrder\n\tcheckout/service.go:%d\n"+
			"shop.example/checkout.(*Server).handle\n\tcheckout/server.go:88\n"+
			"net/http.HandlerFunc.ServeHTTP\n\tnet/http/server.go:2322", w.uuid(), 100+w.IntN(40))
	}
}
