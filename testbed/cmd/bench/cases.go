package main

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// A workload is one case: what is sent, to which backend, under which settings.
type workload struct {
	name     string
	scenario scenario

	signal         telemetry.Signal
	sources        int // 0: the generator's default
	perRequest     int
	callers        int
	connections    int // 0: one
	itemsPerSecond int // 0: as fast as it is answered
	tenants        int // 0: no metadata at all
	// itemInterval lies between the timestamps of a fault's items. With 0, an item has the time at which it is sent.
	itemInterval time.Duration
	// The load ends at size bytes or after duration, whichever comes first; -scale multiplies both.
	size     int64
	duration time.Duration

	// warm spares a short case the page faults of a fresh heap: some load goes first, unmeasured.
	warm bool

	clientProtocol backend.Protocol
	clientEncoding string // "": uncompressed
	secure         bool   // TLS, from the clients and to the backend

	protocol      backend.Protocol
	compression   string
	bitsPerSecond int // towards the backend; 0: no limit
	fault         *fault
	latency       time.Duration // of the backend

	wrapped                   bool // Carrier sends through the stock exporter
	durability, policy, order string

	contenders []contender // if not the suite's
}

// A suite is a set of cases, with the contenders that run them and the targets that they answer for.
// Suites of the same name run together, and differ in part.
type suite struct {
	name, part, about string
	workloads         []workload
	contenders        []contender
	targets           []target
	figures           []figure // if not those of its scenario
	once              bool     // whatever -repeats says: the round trip sets its figures, not the machine
}

func (s suite) title() string { return strings.TrimSuffix(s.name+"-"+s.part, "-") }

func (s suite) isOfFaults() bool { return s.workloads[0].scenario == faulty }

const miB, giB = 1 << 20, 1 << 30

var itemNames = map[telemetry.Signal]string{telemetry.Traces: "spans", telemetry.Metrics: "points", telemetry.Logs: "logs"}

// plain is a case with every setting at its default. It lasts long enough to outweigh a fresh heap's page faults.
func plain(signal telemetry.Signal, perRequest int) workload {
	return workload{
		name: fmt.Sprintf("%s-%d", itemNames[signal], perRequest), scenario: steady,
		signal: signal, perRequest: perRequest, callers: 8, size: 512 * miB, duration: 4 * time.Second,
		protocol: backend.GRPC, compression: "gzip",
	}
}

func (w workload) but(name string, change func(*workload)) workload {
	w.name += "/" + name
	change(&w)
	return w
}

var (
	spans10   = plain(telemetry.Traces, 10)
	spans512  = plain(telemetry.Traces, 512)
	logs10    = plain(telemetry.Logs, 10)
	logs512   = plain(telemetry.Logs, 512)
	points512 = plain(telemetry.Metrics, 512)
)

var suites = slices.Concat(pipelineSuites, relaySuites, faultSuites)

var pipelineSuites = []suite{
	{
		name: "headline", about: "Default settings, gzip, a healthy backend.",
		workloads:  []workload{spans10, spans512, logs10, logs512, points512},
		contenders: slices.Concat([]contender{nop}, memoryQueue, fileStorage, fileStorageSynced, []contender{carrier}),
		targets: []target{
			{figure: cpuPerItem, peers: fileStorage, must: 4, everyCase: 3, goal: 5},
			{figure: cpuPerItem, peers: memoryQueue, must: 1.75, everyCase: 1.3, goal: 2},
			{figure: wirePerItem, peers: withBatch, must: 1 / 1.1, goal: 1},
		},
	},
	{
		name: "backlog", about: "Fill during an outage, restart, drain. CPU and items/s are the drain's; RSS is the larger of the two processes'.",
		workloads:  []workload{spans512.but("backlog", func(w *workload) { w.scenario, w.size, w.duration = backlog, giB, time.Hour })},
		contenders: slices.Concat(fileStorage, []contender{carrier}),
		targets: []target{
			{figure: cpuPerItem, peers: fileStorage, must: 50, goal: 100},
			{figure: diskSize, peers: fileStorage, must: 6, goal: 8},
			{figure: peakRSS, must: 150, goal: 100},
		},
	},
	{
		name: "power", about: "An acknowledgement means synced to the device; 64 callers.",
		workloads: []workload{spans10.but("power", func(w *workload) {
			w.durability, w.callers, w.size, w.duration = "power", 64, giB, 5*time.Second
		})},
		contenders: slices.Concat(fileStorageSynced, []contender{carrier}),
		targets:    []target{{figure: itemRate, peers: fileStorageSynced, must: 5, goal: 10}},
	},
	{
		name: "wrapped", about: "The stock otlp_grpc exporter behind Carrier, and behind its own persistent queue.",
		workloads:  []workload{spans10.but("wrapped", wrap), spans512.but("wrapped", wrap), logs512.but("wrapped", wrap)},
		contenders: slices.Concat(fileStorage, []contender{carrier}),
		targets:    []target{{figure: cpuPerItem, peers: fileStorage, must: 1, everyCase: 1, goal: 1.5}},
	},
	{
		name: "idle", about: "No input, after a little has been delivered.",
		workloads:  []workload{spans512.but("idle", func(w *workload) { w.scenario, w.size, w.duration = idle, 4*miB, 30*time.Second })},
		contenders: []contender{nop, fileStorage[0], carrier},
		targets:    []target{{figure: cpuShare, must: 0.1, goal: 0.1}, {figure: diskWritten}},
	},
	{
		name: "wide", about: "One thing varied at a time.",
		workloads:  wideWorkloads(),
		contenders: slices.Concat(memoryQueue, fileStorage, []contender{carrier}),
		targets:    []target{{figure: cpuPerItem, peers: fileStorage, unjudged: true}, {figure: cpuPerItem, peers: memoryQueue, unjudged: true}},
	},
	{
		name: "carrierctl", about: "Each command of the offline tool on a 10 GiB backlog.",
		workloads:  []workload{spans512.but("carrierctl", func(w *workload) { w.scenario, w.size, w.duration = offline, 10*giB, time.Hour })},
		contenders: []contender{carrier},
	},
}

func wrap(w *workload) { w.wrapped = true }

func wideWorkloads() []workload {
	var all []workload
	for _, signal := range telemetry.Signals {
		for _, perRequest := range []int{1, 10, 512, 8192} {
			all = append(all, plain(signal, perRequest))
		}
	}
	vary := func(base workload, name string, change func(*workload)) { all = append(all, base.but(name, change)) }
	for _, callers := range []int{1, 64, 256} {
		vary(spans10, fmt.Sprintf("callers=%d", callers), func(w *workload) { w.callers = callers })
	}
	for _, tenants := range []int{1, 1000} {
		vary(spans10, fmt.Sprintf("tenants=%d", tenants), func(w *workload) { w.tenants = tenants })
	}
	vary(spans512, "http", func(w *workload) { w.protocol = backend.HTTP })
	vary(spans512, "wrapped", wrap)
	vary(spans512, "zstd", func(w *workload) { w.compression = "zstd" })
	vary(spans512, "uncompressed", func(w *workload) { w.compression = "none" })
	for _, base := range []workload{spans512, points512} {
		vary(base, "100ms", func(w *workload) { w.latency = 100 * time.Millisecond })
	}

	// The peers have no such settings; their figures are those of the plain case.
	for _, w := range []workload{
		spans512.but("memory", func(w *workload) { w.durability = "memory" }),
		spans512.but("power", func(w *workload) { w.durability = "power" }),
		spans512.but("overwrite", func(w *workload) { w.policy = "overwrite" }),
		spans512.but("reject", func(w *workload) { w.policy = "reject" }),
		spans512.but("fresh_first", func(w *workload) { w.order = "fresh_first" }),
		spans512.but("strict", func(w *workload) { w.order = "strict" }),
	} {
		w.contenders = []contender{carrier}
		all = append(all, w)
	}
	return all
}
