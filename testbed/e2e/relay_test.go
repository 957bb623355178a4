package e2e

import (
	"errors"
	"flag"
	"math/rand/v2"
	"os/exec"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

var allThroughRelay = flag.Bool("relay", false, "give every rig the relay in place of the stock receiver")

// throughRelay reports whether a test's rigs have the relay in place of the stock receiver.
func throughRelay(t *testing.T) bool {
	return *allThroughRelay || strings.HasPrefix(t.Name(), "TestRelay")
}

// The flag -relay runs all the other tests so too.
func TestRelayKeepsTheExportersPromises(t *testing.T) {
	parallel(t)
	for name, test := range map[string]func(*testing.T){
		"restarts":  TestCleanRestartsAddNoDuplicate,
		"reload":    TestReload,
		"overwrite": TestOverwriteKeepsTheNewest,
		"full":      TestFullQueueRefusesAndLosesNothing,
		"tenants":   TestTenantsKeepTheirHeaders,
	} {
		t.Run(name, test)
	}
}

func TestRelayRefusesToSkipAComponent(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{signals: []telemetry.Signal{}, extra: settings{
		"exporters::debug": "{}", "service::pipelines::logs": "{receivers: [nop], exporters: [carrier, debug]}",
	}})
	require.ErrorContains(t, r.collector.Start(t.Context()), "give the relay an exporter of its own")
}

func TestRelayKeepsTheClientsCompression(t *testing.T) {
	parallel(t)
	for codec, protocol := range map[string]backend.Protocol{"gzip": backend.GRPC, "zstd": backend.HTTP} {
		t.Run(codec, func(t *testing.T) {
			parallel(t)
			r := newRig(t, setup{backend: backend.Config{Protocol: protocol}, carrier: settings{string(protocol) + "::compression": codec}})
			r.collector.Protocol = protocol
			wireBytes := map[telemetry.ID]int{} // by each request's first item
			send := func() {
				requests := r.mixed(512).Items(6 * 512).Compress(codec).Collect()
				r.send(load.Sender{Encoding: codec}, telemetry.Once(requests...))
				for _, request := range requests {
					wireBytes[request.IDs[0]] = len(request.Compressed)
				}
			}
			r.start()
			send()
			r.awaitSpill()
			send() // in the mirror alone, or in a segment too
			r.kill()

			dump, err := exec.CommandContext(t.Context(), *carrierctl, "dump", "--signal", "traces", r.queue).Output()
			require.NoError(t, err)
			assert.GreaterOrEqual(t, strings.Count(string(dump), `"startTimeUnixNano"`), 4*512)

			r.up()
			r.start()
			send()
			r.finish()
			kept := map[telemetry.ID]int{}
			for _, delivery := range r.backend.Deliveries() {
				kept[delivery.IDs[0]] = delivery.WireBytes
			}
			assert.Equal(t, wireBytes, kept)
		})
	}
}

func TestRelayedRequestsAreCutForTheBackend(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{backend: backend.Config{MaxRequestSize: int(48 * kiB)}})
	requests := r.mixed(512).Items(6 * 512).Collect()
	bad := requests[0].IDs[100]
	r.up(backend.When(backend.Holding(bad), backend.Refuse(backend.BadRequest)))
	r.start()
	sent := r.send(load.Sender{}, telemetry.Once(requests...))
	r.await("the bad item is a dead letter", func() bool { return r.metric("dead_lettered_items") > 0 })
	assert.Zero(t, r.drain().Duplicates)
	assert.Equal(t, []telemetry.ID{bad}, r.ledger.Absent(sent.IDs()))
}

func TestRelayKeepsOrderAcrossSizes(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{signals: only(telemetry.Logs), carrier: settings{"queue::order": "strict"}})
	logs := func(n int) telemetry.Source { return r.generate(telemetry.Logs).Cut(n) }
	source := telemetry.Interleave(logs(512), logs(5), logs(5), logs(512), logs(512), logs(6000))
	r.start()
	sent := r.send(load.Sender{}, source.Items(8000)).IDs()
	r.awaitSpill()
	r.up()
	sent = append(sent, r.send(load.Sender{}, source.Items(8000)).IDs()...)
	r.finish()
	assert.True(t, slices.Equal(sent, r.arrivals(telemetry.Logs)))
}

func TestRelayKills(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{backend: backend.Config{Cheap: true}})
	defaults := r.collector.ExporterSettings
	conditions, variants := []condition{healthy, slow, down}, []settings{nil, smallRing, {"grpc::compression": "zstd"}, {"queue::durability": "power"}}
	random, source, kills := rand.New(rand.NewPCG(*seed, 0)), telemetry.Interleave(r.mixed(512), r.mixed(25)), sized(4, 120)
	for round := range kills {
		conditions[round%len(conditions)].enter(r)
		r.collector.ExporterSettings = defaults.With(variants[round%len(variants)])
		r.killUnderLoad(random, source)
	}
	r.recoverAll(kills)
}

// Each of 64 clients at once sends what would take 64 MiB, or what pdata would need half a GiB to refuse.
func TestRelayRefusesInBoundedMemory(t *testing.T) {
	parallel(t)
	r := newRig(t, setup{signals: only(telemetry.Traces)})
	r.collector.ReceiverSettings["max_recv_msg_size_mib"] = "4"
	r.start()
	emptySpans := field(1, field(2, slices.Repeat(field(2), 2_000_000), []byte{0xff}))
	for code, compressed := range map[codes.Code][]byte{
		codes.ResourceExhausted: slices.Repeat(encode("gzip", make([]byte, miB)), 64), codes.Internal: encode("gzip", emptySpans),
	} {
		request := telemetry.Request{Signal: telemetry.Traces, Compressed: compressed}
		sender := load.Sender{Endpoint: r.collector.Endpoint(), Encoding: "gzip", Callers: 64}
		receipts, err := sender.Send(t.Context(), telemetry.Once(slices.Repeat([]telemetry.Request{request}, sender.Callers)...))
		require.NoError(t, err)
		for _, receipt := range receipts {
			require.Equal(t, code, status.Code(receipt.Err), receipt.Err)
		}
	}
	if usage, err := r.collector.Usage(); !errors.Is(err, errors.ErrUnsupported) {
		require.NoError(t, err)
		t.Logf("peak RSS %s", bytes(usage.PeakRSS))
		assert.Less(t, usage.PeakRSS, 150*miB+int64(runtime.NumCPU())*8*miB)
	}
}
