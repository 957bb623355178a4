package telemetry

import (
	"cmp"
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
)

// Generator makes the telemetry of an imaginary web shop. Equal generators yield equal bytes;
// generators with different seeds share no item and no series.
type Generator struct {
	Seed uint64
	// Pods is the number of resources. The default is 8, one for each service.
	Pods int
	// Start is the time of the first item. The default is a fixed date, which a real backend may find too old.
	Start time.Time
	// ScrapeInterval separates the points of a series. The default is 10 s.
	ScrapeInterval time.Duration
}

// Source yields requests without end, each of a few hundred items as an agent would batch them.
//
// Besides its [ID], an item can be told apart in a real backend: a span by its span id, a log record by
// its attribute [SequenceKey], and a data point by its series and time. Sums and histograms are cumulative.
func (g Generator) Source(signal Signal) Source {
	w := newWorld(g)
	var next func() ([]byte, error)
	switch signal {
	case Traces:
		next = w.traces
	case Metrics:
		next = newScraper(w, g.ScrapeInterval).scrape
	default:
		next = w.logs
	}
	return func() (Request, bool) {
		body, err := next()
		must(err)
		request, err := Scan(signal, body)
		must(err)
		return request, true
	}
}

// world is what the three signals describe.
type world struct {
	*rand.Rand
	now      time.Time
	pods     []pod
	products []string
	sessions []string
	logged   int64
}

type pod struct {
	service, name, uid, node, ip, version string
}

var (
	services = []string{"frontend", "cart", "catalog", "checkout", "currency", "payment", "shipping", "recommendation"}
	routes   = []string{"/", "/product/{id}", "/cart", "/cart/checkout", "/api/recommendations", "/api/currency", "/healthz"}
	methods  = []string{"Get", "List", "Convert", "Quote", "Add", "Charge"}
	agents   = []string{
		"Mozilla/5.0 (Windows NT 10.0; Win64; x64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/141.0.0.0 Safari/537.36",
		"Mozilla/5.0 (iPhone; CPU iPhone OS 18_6 like Mac OS X) AppleWebKit/605.1.15 (KHTML, like Gecko) Mobile/15E148",
		"Mozilla/5.0 (X11; Linux x86_64; rv:143.0) Gecko/20100101 Firefox/143.0",
		"kube-probe/1.34",
	}
	queries = []string{
		"SELECT id, name, description, price_units, price_nanos FROM products WHERE id = $1",
		"SELECT product_id, quantity FROM cart_items WHERE session_id = $1 ORDER BY added_at",
		"INSERT INTO orders (id, session_id, total_units, currency, created_at) VALUES ($1, $2, $3, $4, now())",
		"UPDATE inventory SET reserved = reserved + $2 WHERE product_id = $1 AND available >= $2",
	}
)

func newWorld(g Generator) *world {
	w := &world{Rand: rand.New(rand.NewPCG(g.Seed, 0)), now: g.Start}
	if w.now.IsZero() {
		w.now = time.Date(2026, time.March, 2, 9, 0, 0, 0, time.UTC)
	}
	for i := range cmp.Or(g.Pods, len(services)) {
		service := services[i%len(services)]
		w.pods = append(w.pods, pod{
			service: service,
			name:    fmt.Sprintf("%s-%09x-%05x", service, w.Uint64N(1<<36), w.Uint64N(1<<20)),
			uid:     w.uuid(),
			node:    fmt.Sprintf("node-%08x", w.Uint32()),
			ip:      fmt.Sprintf("10.4.%d.%d", w.IntN(16), w.IntN(256)),
			version: fmt.Sprintf("1.%d.%d", w.IntN(30), w.IntN(5)),
		})
	}
	for range 40 {
		w.products = append(w.products, fmt.Sprintf("%010X", w.Uint64N(1<<40)))
	}
	for range 200 {
		w.sessions = append(w.sessions, w.uuid())
	}
	return w
}

func (p pod) describe(resource pcommon.Resource) {
	attributes := resource.Attributes()
	attributes.PutStr("service.name", p.service)
	attributes.PutStr("service.version", p.version)
	attributes.PutStr("service.instance.id", p.uid)
	attributes.PutStr("deployment.environment.name", "production")
	attributes.PutStr("k8s.namespace.name", "shop")
	attributes.PutStr("k8s.pod.name", p.name)
	attributes.PutStr("k8s.pod.ip", p.ip)
	attributes.PutStr("k8s.node.name", p.node)
	attributes.PutStr("telemetry.sdk.language", "go")
}

// pick prefers the first choices, as real traffic prefers a few routes and products.
func (w *world) pick(choices []string) string {
	u := w.Float64()
	return choices[int(u*u*float64(len(choices)))]
}

// latency is log-normal around the median.
func (w *world) latency(median time.Duration) time.Duration {
	return time.Duration(float64(median) * math.Exp(w.NormFloat64()))
}

func (w *world) uuid() string {
	id := w.traceID()
	return fmt.Sprintf("%x-%x-%x-%x-%x", id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

func (w *world) traceID() (id pcommon.TraceID) {
	binary.BigEndian.PutUint64(id[:8], w.Uint64())
	binary.BigEndian.PutUint64(id[8:], w.Uint64())
	return id
}

func (w *world) spanID() (id pcommon.SpanID) {
	binary.BigEndian.PutUint64(id[:], w.Uint64())
	return id
}
