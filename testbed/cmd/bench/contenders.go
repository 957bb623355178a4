package main

import (
	"cmp"
	"strconv"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const tenantKey = "x-tenant"

// A contender is an exporter with its queue, behind the stock receiver of the binary under test unless it says otherwise.
type contender struct {
	name   string
	family string // what it is, with or without batch
	// For Carrier, where it is not on its defaults:
	order   string
	senders int
	// For the stock exporter:
	persistent, synced, batched bool
}

var (
	nop               = contender{name: "nop", family: "receiver alone"}
	floor             = contender{name: "floor", family: "floor"} // the program of that name
	carrier           = contender{name: "carrier", family: "Carrier"}
	relay             = contender{name: "relay", family: "Carrier's relay"}
	baseline          = contender{name: "baseline", family: "Carrier's baseline"} // in the binary that -baseline names
	oldestFirst       = contender{name: "oldest_first", family: "oldest_first", order: "oldest_first"}
	strict            = contender{name: "strict", family: "strict", order: "strict"}
	oneSender         = contender{name: "carrier, 1 sender", family: "one sender", senders: 1}
	memoryQueue       = withAndWithoutBatch(contender{name: "memory", family: "stock memory queue"})
	fileStorage       = withAndWithoutBatch(contender{name: "file_storage", family: "stock file_storage", persistent: true})
	fileStorageSynced = withAndWithoutBatch(contender{name: "fsync", family: "stock file_storage with fsync", persistent: true, synced: true})
	withBatch         = []contender{memoryQueue[1], fileStorage[1]}
)

func (c contender) delivers() bool { return c != nop && c != floor }
func (c contender) isCarrier() bool {
	return c == carrier || c == relay || c == baseline || c.order != "" || c.senders > 0
}

func withAndWithoutBatch(c contender) []contender {
	batched := c
	batched.name, batched.batched = c.name+"+batch", true
	return []contender{c, batched}
}

// configure returns the config, less the binary and its folder, that runs a workload with its queue in dir.
// The client's keys lead to the backend.
func (c contender) configure(w workload, client collector.Settings, dir string) collector.Config {
	config := collector.Config{
		Protocol: w.clientProtocol, Relay: c == relay, Signals: []telemetry.Signal{w.signal},
		ReceiverSettings: collector.Settings{}, Extra: collector.Settings{},
	}
	if w.tenants > 0 {
		config.ReceiverSettings["include_metadata"] = "true"
	}
	client = client.With(collector.Settings{"compression": w.compression})
	switch {
	case !c.delivers():
		config.Exporter = "nop"
	case c.isCarrier():
		config.Exporter, config.ExporterSettings = "carrier", c.carrierSettings(w, client, dir)
	default:
		config.Exporter, config.ExporterSettings = stockExporter(w), client.With(c.stockSettings(w))
		if c.persistent {
			config.Extra = config.Extra.With(collector.Settings{
				"directory": strconv.Quote(dir), "create_directory": "true", "fsync": strconv.FormatBool(c.synced),
			}.Under("extensions::file_storage"))
		}
	}
	return config
}

func stockExporter(w workload) string { return "otlp_" + string(w.protocol) }

func (c contender) carrierSettings(w workload, client collector.Settings, dir string) collector.Settings {
	destination := string(w.protocol)
	if w.wrapped {
		destination = "exporter::" + stockExporter(w)
	}
	settings := client.Under(destination)
	settings["queue::directory"] = strconv.Quote(dir)
	for key, value := range map[string]string{"durability": w.durability, "policy": w.policy, "order": cmp.Or(c.order, w.order)} {
		if value != "" {
			settings["queue::"+key] = value
		}
	}
	if c.senders > 0 {
		settings["queue::senders"] = strconv.Itoa(c.senders)
	}
	if w.tenants > 0 {
		settings["queue::metadata_keys"] = "[" + tenantKey + "]"
	}
	return settings
}

// stockSettings sets the stock exporter up to lose nothing and to be held back by nothing.
func (c contender) stockSettings(w workload) collector.Settings {
	// The queue counts requests, and holds them until they are sent. Its default of 1,000 would starve the batcher
	// when they are small, so there is room for a default batch at each default consumer.
	const defaultSize, consumers, batchItems = 1000, 10, 8192
	size := defaultSize
	if c.batched {
		size = max(size, consumers*batchItems/w.perRequest)
	}
	if w.scenario.holdsBacklog() || w.scenario == faulty {
		size = 1 << 30
	}
	settings := collector.Settings{
		"timeout":                            "30s", // as Carrier's
		"retry_on_failure::initial_interval": "1s",  // likewise
		"retry_on_failure::max_elapsed_time": "0",
		"sending_queue::block_on_overflow":   "true",
		"sending_queue::queue_size":          strconv.Itoa(size),
	}
	if c.persistent {
		settings["sending_queue::storage"] = "file_storage"
	}
	if c.batched {
		settings["sending_queue::batch::sizer"] = "items"
		if w.tenants > 0 {
			settings["sending_queue::batch::partition::metadata_keys"] = "[" + tenantKey + "]"
		}
	}
	return settings
}
