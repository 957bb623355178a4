package main

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/cespare/xxhash/v2"
	"google.golang.org/grpc/codes"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// A fault is a way in which real backends fail.
type fault struct {
	about string
	judge judge
	must  bounds
	// grace is how long after the load a contender may still deliver; -scale multiplies it.
	grace time.Duration

	// The rest is optional.
	bad             func(s *store, item int) bool // it may read only what the store never changes
	badResourceSize int                           // of a request whose first item is bad
	tenant          func(request int) string
	script          func(context.Context, *faultTrial) error // runs beside the load
	remark          func(goodput) string
}

var faultSuites = []suite{
	{
		name: "faults",
		about: "One run of each case, side by side. Unless a case says otherwise, 40 sources send 8,000 items a second in " +
			"requests of 200 for 30 s, the backend takes OTLP/HTTP 100 ms away, and delivery may go on for 70 s more.",
		workloads:  faultWorkloads(),
		contenders: []contender{memoryQueue[0], carrier},
	},
	{
		name: "faults", part: "order", once: true,
		about:      "One run of each case. Metrics to a far backend, as fast as they are taken: the default order beside the others.",
		workloads:  orderWorkloads(),
		contenders: []contender{oldestFirst, carrier},
		figures:    []figure{itemRate, cpuPerItem, peakRSS},
		targets: []target{
			{figure: itemRate, peers: []contender{oldestFirst}, must: 0.7, everyCase: 0.7, goal: 0.9},
			{figure: itemRate, peers: []contender{strict}, must: 0.95, goal: 1},
		},
	},
}

func orderWorkloads() []workload {
	scrapes := func(name string, sources int, latency time.Duration, size int64) workload {
		w := plain(telemetry.Metrics, 0)
		w.name, w.sources, w.latency, w.size, w.duration = fmt.Sprintf("%s/%v", name, latency), sources, latency, size, time.Hour
		return w
	}
	var all []workload
	for _, live := range []workload{
		scrapes("400-sources", 400, 100*time.Millisecond, 192*miB),
		scrapes("400-sources", 400, 300*time.Millisecond, 96*miB),
	} {
		all = append(all, live, live.but("backlog", func(w *workload) { w.scenario = backlog }))
	}
	one := scrapes("one-source", 1, 100*time.Millisecond, 32*miB)
	one.contenders = []contender{strict, carrier}
	return append(all, one)
}

// The answers. Their texts are in the manner of Loki, Mimir, Tempo and Prometheus.
var (
	overLimit     = backend.BadRequest.Saying("the entry exceeds a limit of this tenant")
	invalid       = backend.BadRequest.Saying("a string is not valid UTF-8")
	outOfOrder    = backend.BadRequest.Saying("out of order sample")
	tooOld        = backend.BadRequest.Saying("the entry is too far behind")
	forbidden     = &backend.Refusal{Code: codes.PermissionDenied, Status: http.StatusForbidden, Message: "blocked by a rule"}
	inconvertible = backend.Internal.Saying("invalid temporality and type combination")
	noNewStreams  = &backend.Refusal{Code: codes.ResourceExhausted, Status: http.StatusTooManyRequests, Message: "no room for another stream"}
	overBurst     = &backend.Refusal{Code: codes.ResourceExhausted, Status: http.StatusTooManyRequests, Message: "over the tenant's ingestion rate"}
)

// oneIn picks items at random, and the same ones for every contender.
func oneIn(n uint64) func(*store, int) bool {
	return func(_ *store, item int) bool {
		return xxhash.Sum64(binary.LittleEndian.AppendUint64(make([]byte, 0, 8), uint64(item)))%n == 0
	}
}

func occasional(_ *store, item int) bool { return item%50_000 == 20_077 }
func oneItem(_ *store, item int) bool    { return item == 20_077 }
func oneSource(s *store, item int) bool  { return s.workload.sourceOf(item) == 7 }
func oneStream(s *store, item int) bool {
	return oneSource(s, item) && item%s.workload.perRequest == 77
}

// failing is a case with the suite's usual load.
func failing(name string, signal telemetry.Signal, f fault, changes ...func(*workload)) workload {
	f.grace = cmp.Or(f.grace, 70*time.Second)
	w := workload{
		name: name + "/" + string(signal), scenario: faulty, fault: &f,
		signal: signal, sources: 40, perRequest: 200, itemsPerSecond: 8000, callers: 12, duration: 30 * time.Second,
		// Over HTTP, a client is back as soon as a restarted collector is.
		clientProtocol: backend.HTTP, protocol: backend.HTTP, compression: "gzip", latency: 100 * time.Millisecond,
	}
	for _, change := range changes {
		change(&w)
	}
	return w
}

func overGRPC(w *workload) { w.protocol = backend.GRPC }

// faultWorkloads puts the longest cases first, so that the others run beside them.
func faultWorkloads() []workload {
	return slices.Concat(networkFaults(), tenantFaults(), passingFaults(), badDataFaults(), limitFaults(), timeFaults())
}

const logs, metrics, traces = telemetry.Logs, telemetry.Metrics, telemetry.Traces

func networkFaults() []workload {
	const from, grace = 0.1, 150 * time.Second // a request takes 30 s to time out
	all := bounds{delivered: 1}
	light := func(w *workload) { w.itemsPerSecond = 1000 }
	onOldConnection := func(s *store, c call) bool {
		return s.progress() > from && c.connected.Sub(s.began).Seconds() < from*s.length.Seconds()
	}
	return []workload{
		failing("thin-link", logs, fault{
			about: "is 64 kbit/s away over gRPC, with more to send than the link carries in the run's 160 s", judge: takeAll,
			must: bounds{ofOneSender: 0.8}, grace: grace,
		}, overGRPC, func(w *workload) {
			w.bitsPerSecond, w.duration, w.contenders = 64_000, 10*time.Second, []contender{memoryQueue[0], oneSender, carrier}
			w.itemsPerSecond = 16_000
		}),
		failing("silent", logs, fault{
			about: "goes silent on its open gRPC connections; 1,000 items a second", judge: takeAll, must: all, grace: grace,
			script: func(ctx context.Context, f *faultTrial) error {
				defer f.backend.Silence()
				return f.at(ctx, from)
			},
		}, overGRPC, light),
		failing("old-connections", logs, fault{
			about: "answers 503 on its old connections only; 1,000 items a second", judge: refuseIf(onOldConnection, &backend.Unavailable), must: all,
		}, light),
		failing("new-ca", logs, fault{
			about: "restarts under a new CA, which replaces the client's file; 1,000 items a second", judge: takeAll, must: all,
			script: func(ctx context.Context, f *faultTrial) error {
				return errors.Join(f.at(ctx, from), f.renewCertificate(), f.backend.Up())
			},
		}, light, func(w *workload) { w.secure = true }),
	}
}

func tenantFaults() []workload {
	const lanes = 4096
	// The healthy tenant is alone for 3 s, and then sends every other request.
	hung := func(request int) bool { return request >= 120 && request%2 == 1 }
	return []workload{
		failing("dead-tenants", logs, fault{
			about: "answers 401 to 4,096 tenants of one item each, after which a new tenant comes every second for 79 s",
			bad:   func(_ *store, item int) bool { return item < lanes },
			tenant: func(request int) string {
				if request < lanes {
					return "gone-" + strconv.Itoa(request)
				}
				return "new-" + strconv.Itoa(request/100)
			},
			judge: refuseIf(holdsBad, &backend.Unauthenticated), must: bounds{delivered: 1}, grace: 30 * time.Second,
		}, func(w *workload) {
			w.tenants, w.perRequest, w.itemsPerSecond, w.duration, w.latency = lanes, 1, 100, 2*time.Minute, 20*time.Millisecond
		}),
		failing("hung-tenants", logs, fault{
			about: "never answers 100 tenants, beside one that is healthy; 40 requests of 10 a second",
			bad:   func(s *store, item int) bool { return hung(s.workload.requestOf(item)) },
			tenant: func(request int) string {
				if hung(request) {
					return "hung-" + strconv.Itoa(request/2%100)
				}
				return "healthy"
			},
			judge: refuseIf(holdsBad, noAnswer), must: bounds{delivered: 1, delay: 2 * time.Second},
		}, func(w *workload) { w.tenants, w.perRequest, w.itemsPerSecond = 101, 10, 400 }),
	}
}

// passingFaults have nothing to do with the data.
func passingFaults() []workload {
	batchSize := func(g goodput) string { return count(g.lateBatch) + " items a request at the end" }
	all := []workload{
		failing("healthy", metrics, fault{about: "is healthy", judge: takeAll, must: bounds{delivered: 1, ordered: true}, remark: batchSize}),
		failing("random-then-healthy", metrics, fault{
			about: "answers 400 to a random third for 9 s, and is healthy for 36 s",
			judge: until(0.2, atRandom(1.0/3, &backend.BadRequest), takeAll), remark: batchSize,
			// The load fills a batch with 1,600 items in the 200 ms that it may wait.
			must: bounds{delivered: 0.999, keepsUp: true, lateBatch: 1200},
		}, func(w *workload) { w.duration = 45 * time.Second }),
	}
	for _, c := range []struct {
		signal  telemetry.Signal
		percent int
		answer  backend.Refusal
	}{
		{metrics, 1, backend.Internal},
		{metrics, 33, backend.BadRequest},
		{metrics, 33, backend.Internal},
		{metrics, 33, backend.Unavailable},
		{logs, 10, backend.Unavailable},
	} {
		all = append(all, failing(fmt.Sprintf("random-%d-%d%%", c.answer.Status, c.percent), c.signal, fault{
			about: fmt.Sprintf("answers %d to a random %d%%", c.answer.Status, c.percent), judge: atRandom(float64(c.percent)/100, &c.answer),
			must: bounds{delivered: 0.999, keepsUp: true, deadLetters: 0.001, ordered: c.signal == metrics},
		}))
	}
	outage := func(signal telemetry.Signal, answer *backend.Refusal) workload {
		return failing(fmt.Sprintf("everything-%d", answer.Status), signal, fault{
			about: fmt.Sprintf("answers %d to everything for the first half of the load", answer.Status),
			judge: until(0.5, refuseAll(answer), takeAll), must: bounds{delivered: 1, ordered: signal == metrics},
		})
	}
	return append(all, outage(metrics, &backend.BadRequest), outage(logs, &backend.Unauthenticated), outage(logs, &backend.Internal))
}

func badDataFaults() []workload {
	partly := func(signal telemetry.Signal, n uint64) workload {
		return failing(fmt.Sprintf("stores-the-good-1-in-%d", n), signal, fault{
			about: fmt.Sprintf("stores the good items and answers 400 for 1 in %s", count(int(n))),
			bad:   oneIn(n), judge: refuseItems((*store).isBad, overLimit), must: bounds{delivered: 1, keepsUp: true, empties: true, writes: 1.5},
		})
	}
	whole := func(name, what string, bad func(*store, int) bool, must bounds) func(telemetry.Signal, *backend.Refusal) workload {
		return func(signal telemetry.Signal, answer *backend.Refusal) workload {
			return failing(fmt.Sprintf("%s-%d", name, answer.Status), signal, fault{
				about: fmt.Sprintf("refuses a whole request with %d for %s", answer.Status, what),
				bad:   bad, judge: refuseIf(holdsBad, answer), must: must,
			})
		}
	}
	unharmed := bounds{delivered: 1, delay: 10 * time.Second}
	var (
		rare   = whole("rare-item", "1 item in 50,000", occasional, bounds{delivered: 1})
		common = whole("common-item", "1 item in 1,000", oneIn(1000), bounds{keepsUp: true, bytes: 1.6})
		source = whole("one-source", "any item of one source", oneSource, unharmed)
		item   = whole("one-item", "one item", oneItem, bounds{delivered: 1, keepsUp: true})
	)
	retryable := func(name, what string, signal telemetry.Signal, bad func(*store, int) bool, answer *backend.Refusal) workload {
		return failing(fmt.Sprintf("%s-%d", name, answer.Status), signal, fault{
			about: fmt.Sprintf("stores the rest, and answers %d for ever for %s", answer.Status, what),
			bad:   bad, judge: refuseItems((*store).isBad, answer), must: bounds{delivered: 1, keepsUp: true, keepsBadItems: true},
		})
	}
	return []workload{
		retryable("stuck-item", "one item", logs, oneItem, &backend.Unavailable),
		retryable("stuck-stream", "one item in each request of one source", logs, oneStream, noNewStreams),
		retryable("stuck-stream", "one item in each request of one source", metrics, oneStream, &backend.Unavailable),
		partly(logs, 20), partly(logs, 1000), partly(metrics, 20),
		rare(logs, invalid), rare(logs, forbidden), rare(metrics, inconvertible),
		common(logs, invalid), common(metrics, invalid), common(logs, forbidden), common(metrics, inconvertible),
		source(logs, invalid), source(metrics, inconvertible), item(metrics, inconvertible),
		failing("resource", logs, fault{
			about: "refuses one request with 400 for its resource of 256 KiB",
			bad:   func(s *store, item int) bool { return s.workload.requestOf(item) == 100 }, badResourceSize: 256 << 10,
			judge: refuseIf(holdsBad, overLimit), must: bounds{delivered: 1, badCalls: 20},
			remark: func(g goodput) string { return "sends of that resource: " + count(g.badCalls) },
		}),
	}
}

// limitFaults begin with an outage, so that there is a backlog to merge. Each client's request is within the limit.
func limitFaults() []workload {
	limit := func(name, about string, signal telemetry.Signal, items, size int, answer *backend.Refusal, changes ...func(*workload)) workload {
		exceeds := func(_ *store, c call) bool { return len(c.items) > items || c.size > size }
		return failing(name, signal, fault{
			about: "is down for the first sixth of the load, then " + about,
			judge: until(1.0/6, refuseAll(&backend.Unavailable), refuseIf(exceeds, answer)), must: bounds{delivered: 1},
		}, changes...)
	}
	const none = math.MaxInt
	return []workload{
		limit("limit-items", "answers 400 above 250 items", logs, 250, none, overLimit),
		limit("limit-bytes", "answers 500 above 48 KiB", logs, none, 48<<10, &backend.Internal),
		limit("limit-burst", "answers 429 above 3,333 points, as Mimir does", metrics, 3333, none, overBurst),
		limit("limit-burst", "asks for a pause above 500,000 bytes over gRPC, as Tempo does", traces, none, 500_000, &backend.Throttled, overGRPC),
	}
}

// timeFaults refuse data for its age.
func timeFaults() []workload {
	const linesAnHour = 3600
	return []workload{
		failing("old-backlog", metrics, fault{
			about: "is down for the first third of the load, then answers 400 to any data of that time",
			bad:   func(s *store, item int) bool { return item < len(s.stored)/3 },
			judge: until(1.0/3, refuseAll(&backend.Unavailable), refuseIf(holdsBad, tooOld)), must: bounds{delivered: 1},
		}),
		failing("kills", metrics, fault{
			about: "refuses a whole request for a sample older than its source's newest; 2 sources, 20 requests of 50 a second, 9 kills",
			judge: refuseIf(func(s *store, c call) bool { return slices.ContainsFunc(c.items, s.isOvertaken) }, outOfOrder),
			must:  bounds{delivered: 1, mayTurnAway: true},
			script: func(ctx context.Context, f *faultTrial) error {
				for kill := 1.0; kill < 10; kill++ {
					if err := errors.Join(f.at(ctx, kill/10), f.killAndRestart(ctx)); err != nil {
						return err
					}
				}
				return nil
			},
		}, func(w *workload) {
			w.sources, w.callers, w.perRequest, w.itemsPerSecond, w.contenders = 2, 1, 50, 1000, []contender{fileStorage[0], carrier}
		}),
		failing("hour-behind", logs, fault{
			about: "is down while one source hands over 12 h of lines in 6 s, then refuses those an hour older than the newest",
			judge: until(1, refuseAll(&backend.Unavailable), refuseItems(func(s *store, item int) bool { return item < s.newest[0]-linesAnHour }, tooOld)),
		}, func(w *workload) {
			w.sources, w.callers, w.itemsPerSecond, w.duration = 1, 1, 2*linesAnHour, 6*time.Second
			w.itemInterval = time.Hour / linesAnHour
		}),
	}
}
