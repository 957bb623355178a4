package e2e

import (
	"flag"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

var soakKills = flag.Int("kills", 0, "run the soak test with this many kills")

type condition struct {
	name  string
	enter func(*rig)
}

var (
	healthy   = condition{"healthy", func(r *rig) { r.up() }}
	slow      = condition{"slow", func(r *rig) { r.up(backend.Slow(300 * time.Millisecond)) }}
	down      = condition{"down", func(r *rig) { r.backend.Down() }}
	refusing  = condition{"refusing", func(r *rig) { r.up(backend.Refuse(backend.Unavailable)) }}
	hanging   = condition{"hanging", func(r *rig) { r.up(backend.Hang()) }}
	resetting = condition{"resetting", func(r *rig) { require.NoError(r.t, r.backend.Reset()) }}
)

// smallRing makes a fraction of a second of load wrap the ring and spill.
var smallRing = settings{"queue::ring_size": "1MiB", "queue::shards": "2", "batch::max_size": "128KiB"}

// killUnderLoad starts the collector and kills it at a random moment, with requests in flight.
// One time in five it is first killed while it starts, which is when it recovers from the previous kill.
func (r *rig) killUnderLoad(random *rand.Rand, source telemetry.Source) {
	r.t.Helper()
	within := func(limit time.Duration) <-chan time.Time {
		return time.After(time.Duration(random.Int64N(int64(limit))))
	}
	if random.IntN(5) == 0 {
		require.NoError(r.t, r.collector.Launch())
		<-within(200 * time.Millisecond)
		r.kill()
	}
	r.start()
	stop := r.flow(load.Sender{Callers: 8, ItemsPerSecond: 100_000, StopAtError: true}, source)
	r.awaitAcknowledged(1)
	<-within(300 * time.Millisecond)
	r.kill()
	stop()
}

func (r *rig) recoverAll(kills int) {
	r.t.Helper()
	r.up()
	r.start()
	report := r.finish()
	r.t.Logf("%d kills: %d items acknowledged, %d missing, %d duplicates", kills, report.Acknowledged, report.Missing, report.Duplicates)
	assert.Zero(r.t, r.metric("dead_lettered_items"))
}

func TestKills(t *testing.T) {
	parallel(t)
	for _, c := range []condition{healthy, slow, down} {
		t.Run(c.name, func(t *testing.T) {
			parallel(t)
			r := newRig(t, setup{backend: backend.Config{Cheap: true}})
			defaults := r.collector.ExporterSettings
			c.enter(r)
			random, source, kills := rand.New(rand.NewPCG(*seed, 0)), r.mixed(25), sized(4, 50)
			for round := range kills {
				if round == kills/2 {
					r.collector.ExporterSettings = defaults.With(smallRing)
				}
				r.killUnderLoad(random, source)
			}
			r.recoverAll(kills)
		})
	}
}

// The soak changes the backend's condition and Carrier's settings between kills.
func TestSoak(t *testing.T) {
	if *soakKills == 0 {
		t.Skip("run it with -kills")
	}
	r := newRig(t, setup{backend: backend.Config{Cheap: true}})
	defaults := r.collector.ExporterSettings
	conditions := []condition{healthy, healthy, slow, down, refusing, hanging, resetting}
	variants := []settings{nil, smallRing, {"queue::durability": "power"}, {"grpc::compression": "zstd"}, {"queue::order": "fresh_first"}}
	random := rand.New(rand.NewPCG(*seed, 0))
	for round := 1; round <= *soakKills; round++ {
		conditions[random.IntN(len(conditions))].enter(r)
		r.collector.ExporterSettings = defaults.With(variants[random.IntN(len(variants))])
		r.killUnderLoad(random, r.mixed([]int{1, 10, 100, 1000}[random.IntN(4)]))
		if round%50 == 0 || round == *soakKills {
			r.recoverAll(round)
			r.kill()
		}
	}
}

func TestKillRepeatsOnlyWhatWasInFlight(t *testing.T) {
	parallel(t)
	const perRound = 300
	r := newRig(t, setup{})
	r.up()
	r.start()
	for range sized(4, 50) {
		r.send(load.Sender{}, r.mixed(100).Items(perRound))
		r.settle()
	}
	r.kill()
	r.start()
	assert.LessOrEqual(t, r.finish().Duplicates, perRound)
}
