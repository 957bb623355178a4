package main

import (
	"fmt"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

var relayContenders = slices.Concat([]contender{floor}, memoryQueue, fileStorage, []contender{carrier, relay})

var (
	relayWireBytes = target{subject: relay, figure: wirePerItem, peers: withBatch, must: 1 / 1.1, everyCase: 1 / 1.1, goal: 1}
	relayRSS       = target{subject: relay, figure: peakRSS, must: 150, goal: 100}
	relayToFloor   = target{subject: relay, figure: cpuPerItem, peers: []contender{floor}, unjudged: true}
)

var relaySuites = []suite{
	{
		name: "relay", part: "agents", about: "Requests as agents send them: gzip, 512 items each.",
		workloads:  []workload{fromAgent(spans512), fromAgent(logs512), fromAgent(points512)},
		contenders: relayContenders,
		targets: []target{
			{subject: relay, figure: cpuPerItem, peers: memoryQueue, must: 6.5, goal: 10},
			{subject: relay, figure: cpuPerItem, peers: fileStorage, must: 12, goal: 20},
			relayToFloor, relayWireBytes, relayRSS,
		},
	},
	{
		name: "relay", part: "sdks", about: "Requests as SDKs send them: uncompressed.",
		workloads:  []workload{fromSDK(spans10), fromSDK(spans512), fromSDK(logs10), fromSDK(logs512), fromSDK(points512)},
		contenders: relayContenders,
		targets: []target{
			{subject: relay, figure: cpuPerItem, peers: memoryQueue, must: 2.7, everyCase: 1.8, goal: 4},
			{subject: relay, figure: cpuPerItem, peers: fileStorage, must: 6, goal: 10},
			relayToFloor, relayWireBytes, relayRSS,
			{subject: carrier, figure: cpuPerItem, peers: memoryQueue, must: 1.75, goal: 2},
			{subject: carrier, figure: cpuPerItem, peers: fileStorage, must: 4, goal: 5},
		},
	},
	{
		name: "relay-wide", about: "One thing varied at a time.",
		workloads:  relayWideWorkloads(),
		contenders: relayContenders,
		targets: []target{
			{subject: relay, figure: cpuPerItem, peers: memoryQueue, unjudged: true},
			{subject: relay, figure: cpuPerItem, peers: fileStorage, unjudged: true},
			relayToFloor, relayWireBytes, relayRSS,
		},
	},
	{
		name: "relay-wide", part: "trickle", about: "One request a second.",
		workloads: []workload{spans10.but("trickle", func(w *workload) {
			w.scenario, w.warm, w.callers, w.itemsPerSecond, w.duration = trickle, true, 1, w.perRequest, 15*time.Second
		})},
		contenders: []contender{memoryQueue[0], fileStorage[0], carrier, relay},
		targets: []target{
			{subject: relay, figure: wakeUps, peers: fileStorage, unjudged: true},
			{subject: relay, figure: writeRate, peers: fileStorage, unjudged: true},
			{subject: carrier, figure: wakeUps, peers: fileStorage, unjudged: true},
			{subject: carrier, figure: writeRate, peers: fileStorage, unjudged: true},
		},
	},
}

// brief suits a suite of many cases and contenders.
func brief(w *workload) { w.warm, w.size, w.duration = true, giB, time.Second }

func fromSDK(w workload) workload { return w.but("sdk", brief) }

func fromAgent(w workload) workload {
	w.clientEncoding = "gzip"
	return w.but("agent", brief)
}

func relayWideWorkloads() []workload {
	var all []workload
	for _, perRequest := range []int{1, 10, 100, 8192} {
		all = append(all, fromAgent(plain(telemetry.Traces, perRequest)))
	}
	all = append(all, fromSDK(plain(telemetry.Traces, 1)), fromSDK(plain(telemetry.Traces, 8192)))
	vary := func(base workload, name string, change func(*workload)) { all = append(all, base.but(name, change)) }
	const many = 1000
	for _, base := range []workload{fromAgent(spans512), fromSDK(spans10)} {
		vary(base, "http", func(w *workload) { w.clientProtocol, w.protocol = backend.HTTP, backend.HTTP })
		vary(base, "tls", func(w *workload) { w.secure = true })
		// Long enough that connecting, and each tenant's first request, are a small part.
		vary(base, fmt.Sprintf("connections=%d", many), func(w *workload) { w.callers, w.connections, w.duration = many, many, 3*time.Second })
		vary(base, fmt.Sprintf("tenants=%d", many), func(w *workload) { w.tenants, w.duration = many, 3*time.Second })
	}
	vary(fromAgent(spans512), "zstd", func(w *workload) { w.clientEncoding, w.compression = "zstd", "zstd" })
	for _, base := range []workload{spans512, points512} {
		vary(fromAgent(base), "100ms", func(w *workload) { w.latency = 100 * time.Millisecond })
	}
	return all
}
