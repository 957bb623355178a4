package telemetry

import (
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/ptrace"
)

const tracesPerRequest = 32

// traces encodes a number of whole traces, grouped by the pod that reported each span.
func (w *world) traces() ([]byte, error) {
	data := ptrace.NewTraces()
	byPod := make([]ptrace.SpanSlice, len(w.pods))
	for i, p := range w.pods {
		resource := data.ResourceSpans().AppendEmpty()
		p.describe(resource.Resource())
		scope := resource.ScopeSpans().AppendEmpty()
		scope.Scope().SetName("shop.example/" + p.service + "/instrumentation")
		scope.Scope().SetVersion(p.version)
		byPod[i] = scope.Spans()
	}
	for range tracesPerRequest {
		w.now = w.now.Add(w.latency(5 * time.Millisecond))
		root := w.pageSpan(byPod[0])
		for range 1 + w.IntN(7) {
			callee := 1 + w.IntN(len(w.pods)-1)
			method := "shop." + w.pods[callee].service + ".v1.Service/" + w.pick(methods)
			client := w.callSpan(byPod[0], root, ptrace.SpanKindClient, method, w.pods[callee])
			server := w.callSpan(byPod[callee], client, ptrace.SpanKindServer, method, w.pods[0])
			if w.IntN(2) == 0 {
				w.querySpan(byPod[callee], server)
			}
		}
	}
	return new(ptrace.ProtoMarshaler).MarshalTraces(data)
}

func (w *world) pageSpan(spans ptrace.SpanSlice) ptrace.Span {
	route := w.pick(routes)
	span := spans.AppendEmpty()
	span.SetName("GET " + route)
	span.SetKind(ptrace.SpanKindServer)
	span.SetTraceID(w.traceID())
	span.SetSpanID(w.spanID())
	span.SetStartTimestamp(pcommon.NewTimestampFromTime(w.now))
	span.SetEndTimestamp(pcommon.NewTimestampFromTime(w.now.Add(time.Millisecond + w.latency(30*time.Millisecond))))
	attributes := span.Attributes()
	attributes.PutStr("http.request.method", "GET")
	attributes.PutStr("http.route", route)
	attributes.PutStr("url.full", "https://shop.example"+strings.Replace(route, "{id}", w.pick(w.products), 1))
	attributes.PutStr("user_agent.original", w.pick(agents))
	attributes.PutStr("session.id", w.pick(w.sessions))
	attributes.PutInt("http.response.body.size", 2000+w.Int64N(9000))
	attributes.PutInt("http.response.status_code", 200)
	if w.IntN(50) == 0 {
		attributes.PutInt("http.response.status_code", 503)
		span.Status().SetCode(ptrace.StatusCodeError)
		span.Status().SetMessage("upstream connect error or disconnect before headers")
		link := span.Links().AppendEmpty()
		link.SetTraceID(w.traceID())
		link.SetSpanID(w.spanID())
	}
	return span
}

func (w *world) callSpan(spans ptrace.SpanSlice, parent ptrace.Span, kind ptrace.SpanKind, method string, peer pod) ptrace.Span {
	span := w.childSpan(spans, parent, kind, method)
	service, name, _ := strings.Cut(method, "/")
	attributes := span.Attributes()
	attributes.PutStr("rpc.system", "grpc")
	attributes.PutStr("rpc.service", service)
	attributes.PutStr("rpc.method", name)
	attributes.PutInt("rpc.grpc.status_code", 0)
	attributes.PutStr("server.address", peer.service+".shop.svc.cluster.local")
	attributes.PutStr("network.peer.address", peer.ip)
	attributes.PutInt("network.peer.port", 8080)
	if kind == ptrace.SpanKindServer {
		event := span.Events().AppendEmpty()
		event.SetName("message")
		event.SetTimestamp(span.EndTimestamp())
		event.Attributes().PutStr("rpc.message.type", "SENT")
		event.Attributes().PutInt("rpc.message.uncompressed_size", w.Int64N(200))
	}
	return span
}

func (w *world) querySpan(spans ptrace.SpanSlice, parent ptrace.Span) {
	query := w.pick(queries)
	operation, _, _ := strings.Cut(query, " ")
	attributes := w.childSpan(spans, parent, ptrace.SpanKindClient, operation+" shop").Attributes()
	attributes.PutStr("db.system.name", "postgresql")
	attributes.PutStr("db.namespace", "shop")
	attributes.PutStr("db.query.text", query)
	attributes.PutInt("db.response.returned_rows", w.Int64N(12))
	attributes.PutBool("db.cache.hit", w.IntN(4) > 0)
}

// childSpan lies within its parent.
func (w *world) childSpan(spans ptrace.SpanSlice, parent ptrace.Span, kind ptrace.SpanKind, name string) ptrace.Span {
	margin := uint64(parent.EndTimestamp()-parent.StartTimestamp()) / 3
	span := spans.AppendEmpty()
	span.SetName(name)
	span.SetKind(kind)
	span.SetTraceID(parent.TraceID())
	span.SetParentSpanID(parent.SpanID())
	span.SetSpanID(w.spanID())
	span.SetStartTimestamp(parent.StartTimestamp() + pcommon.Timestamp(w.Uint64N(margin)))
	span.SetEndTimestamp(parent.EndTimestamp() - pcommon.Timestamp(w.Uint64N(margin)))
	return span
}
