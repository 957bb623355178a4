package engine

import (
	"context"
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

var (
	seeds     = flag.Int("seeds", map[bool]int{false: 200, true: 60}[raceDetector], "how many simulations to run")
	firstSeed = flag.Int("first-seed", 0, "the seed of the first simulation")
)

// TestSimulation runs random workloads, replies, disk faults, crashes and changes of settings
// against the ledger. A seed fixes all of those, but not how goroutines interleave.
func TestSimulation(t *testing.T) {
	t.Parallel()
	const group = 100 // keeps the number of live subtests small
	for first := *firstSeed; first < *firstSeed+*seeds && !t.Failed(); first += group {
		t.Run(fmt.Sprint("from ", first), func(t *testing.T) {
			for seed := first; seed < min(first+group, *firstSeed+*seeds); seed++ {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					t.Parallel()
					s := &simulation{random: rand.New(rand.NewPCG(uint64(seed), 1))}
					run(t, func(*rig) { s.run() }, s.setUp)
				})
			}
		})
	}
}

// simulation drives a rig at random. Its oracle holds the outcome against the promises.
type simulation struct {
	oracle
	random *rand.Rand
	lanes  []laneID

	refusals   bool // the backend may blame the data
	diskFaults bool
	fault      *diskFault // the latest
	healDisk   func()     // nil while the disk is well
	volumeFull bool

	diskLimit int64 // the highest so far
	steps     []string
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *simulation) setUp(r *rig) {
	s.rig, r.fs = r, memfs.New(s.random.Uint64())
	r.fs.SetHook(s.watchSpills)
	s.refusals, s.diskFaults = s.random.IntN(3) == 0, s.random.IntN(2) == 0

	r.set.Durability = pick(s.random, Crash, Crash, Power, Memory)
	r.set.Policy = pick(s.random, Blocking, Reject, Overwrite)
	r.set.MaxAge = pick(s.random, 0, 0, 0, 20*time.Second)
	r.set.Signals = map[otlpwire.Signal]Order{otlpwire.Metrics: pick(s.random, Strict, PerSource), otlpwire.Logs: pick(s.random, OldestFirst, FreshFirst)}
	tenants := pick(s.random, []string{""}, []string{"", "a", "b"})
	if len(tenants) > 1 {
		withTenants(r)
		r.limits.lanes = pick(s.random, 2, maxLanes, maxLanes, maxLanes)
	}
	r.sources, r.limits.memory = pick(s.random, 0, 3, 7), pick(s.random, 0, 16*kib, defaultLimits.memory, defaultLimits.memory)
	for _, tenant := range tenants {
		s.lanes = append(s.lanes, laneID{otlpwire.Metrics, tenant}, laneID{otlpwire.Logs, tenant})
	}
	s.reconfigure()
}

func (s *simulation) reconfigure() {
	set := &s.set
	set.RingSize, set.Shards = pick(s.random, 16*kib, 32*kib), pick(s.random, 1, 2, 4)
	set.BatchSize, set.Senders = pick(s.random, 2*kib, largestBatch), pick(s.random, 1, 2, 8)
	set.BatchItems = pick(s.random, 0, 0, 0, 20)
	set.MaxDiskSize = pick[int64](s.random, 400*kib, mib, 16*mib)
	set.FlushTimeout = pick(s.random, 0, 200*time.Millisecond, 3*time.Second)
	set.ReplayRate = pick[int64](s.random, 0, 0, 50*kib)
	s.wire.Codec = pick(s.random, otlpwire.None, otlpwire.None, otlpwire.None, otlpwire.None, otlpwire.Gzip, otlpwire.Zstd)
	s.stored.Codec, s.clients.Codec = s.wire.Codec, pick(s.random, otlpwire.None, s.wire.Codec, s.wire.Codec)
	s.diskLimit = max(s.diskLimit, set.MaxDiskSize)
}

func (s *simulation) note(format string, args ...any) {
	s.steps = append(s.steps, fmt.Sprintf(format, args...))
}

func (s *simulation) run() {
	defer func() {
		if s.Failed() {
			s.Logf("settings %+v\nsteps %q", s.set, s.steps)
		}
		if s.healDisk != nil {
			s.healDisk()
		}
	}()
	for range 40 {
		pick(s.random, s.putSome, s.putSome, s.putSome, s.wait, s.wait, s.changeBackend, s.changeDisk, s.interrupt)()
		s.stats()
		s.requireRest()
		if peak := s.fs.Peak(); peak > s.diskLimit {
			s.Fatalf("the queue took %d bytes of disk, and may take %d", peak, s.diskLimit)
		}
	}
	s.answer(nil)
	if s.volumeFull {
		s.awaitEmpty() // draining needs no free space
	}
	s.heal()
	s.puts.Wait()
	s.pass(s.set.BlockTimeout) // a batch can outlast its caller by this much
	s.awaitEmpty()
	s.judge()
}

func (s *simulation) putSome() {
	lane, e, requests := pick(s.random, s.lanes...), s.e, 1+s.random.IntN(12)
	items, size := pick(s.random, 1, 4, 30), pick(s.random, 100, 100, 700)
	if s.random.IntN(16) == 0 {
		requests, items, size = 1, 1, 40*kib
	}
	s.note("put %v %dx%dx%d", lane, requests, items, size)
	put := func(patience time.Duration) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		_ = s.putWith(ctx, e, lane, items, size)
	}
	for range requests {
		// Order is only defined between calls that do not overlap, and a hung disk can keep a call.
		if patience := pick(s.random, 5*time.Millisecond, 10*time.Second); !s.diskFaults && lane.signal == otlpwire.Metrics {
			put(patience)
		} else {
			s.puts.Go(func() { put(patience) })
		}
	}
}

func (s *simulation) wait() {
	d := pick(s.random, 0, time.Millisecond, 250*time.Millisecond, 1500*time.Millisecond, 8*time.Second)
	if s.random.IntN(24) == 0 {
		d = patience + 10*time.Second
	}
	s.note("wait %s", d)
	s.pass(d)
}

func (s *simulation) changeBackend() {
	dice := rand.New(rand.NewPCG(s.random.Uint64(), 2)) // behaviours run under the backend's lock
	either := func(b behaviour) behaviour { return only(func(request) bool { return dice.IntN(3) == 0 }, b) }
	bad := func(req request) bool { return slices.ContainsFunc(req.ids, func(id int) bool { return id%97 == 0 }) }
	choices := []behaviour{
		only(s.stuckSource, down), only(bad, down), // never passes, and is never blamed, so it is deferred
		nil, slow(300 * time.Millisecond), late(300 * time.Millisecond), either(late(time.Hour)), hung,
		down, refuse(reply.Unreachable), either(down), only(in(pick(s.random, s.lanes...)), down),
	}
	if s.refusals {
		choices = append(choices,
			refuse(reply.Invalid), only(bad, refuse(reply.Invalid)), only(bad, refuse(reply.Failed)),
			only(larger(kib), refuse(reply.TooLarge)), either(refuse(reply.Failed)))
	}
	choice := s.random.IntN(len(choices))
	s.note("backend %d", choice)
	s.answer(choices[choice])
}

func (s *simulation) heal() {
	if s.healDisk != nil {
		s.note("heal")
		s.healDisk()
		s.healDisk, s.volumeFull = nil, false
		s.fault.until = time.Now()
		s.fs.SetHook(s.watchSpills)
	}
}

func (s *simulation) changeDisk() {
	if s.healDisk != nil || !s.diskFaults {
		s.heal()
		return
	}
	fs, fault := s.fs, s.random.IntN(5)
	kind := pick(s.random, memfs.Write, memfs.Sync, memfs.SyncDir, memfs.Create, memfs.Open, memfs.Remove, memfs.Read)
	s.note("disk %d %s", fault, kind)
	s.fault = &diskFault{from: time.Now()}
	s.faults = append(s.faults, s.fault)
	s.healDisk = func() { fs.SetCapacity(1 << 40) }
	switch fault {
	case 0:
		fs.SetHook(s.fault.watch(memfs.Fail(syscall.EIO)))
	case 1:
		fs.SetHook(s.fault.watch(memfs.Fail(syscall.EIO, kind)))
	case 2:
		var mu sync.Mutex
		dice := rand.New(rand.NewPCG(s.random.Uint64(), 3))
		fs.SetHook(s.fault.watch(func(kind memfs.Kind, _ string) error {
			mu.Lock()
			defer mu.Unlock()
			if kind != memfs.Read && dice.IntN(8) == 0 { // a block that keeps failing to read is damage
				return syscall.EIO
			}
			return nil
		}))
	case 3:
		s.volumeFull = true
		fs.SetCapacity(fs.Footprint() + int64(s.random.IntN(32*kib)))
	case 4:
		s.healDisk = fs.Hang(pick(s.random, nil, []memfs.Kind{kind})...)
	}
}

// interrupt restarts the engine, cleanly or not, and perhaps with other settings.
func (s *simulation) interrupt() {
	how := s.random.IntN(6)
	if how > 2 || how > 0 && s.set.Durability == Memory {
		return
	}
	s.note("interrupt %d", how)
	e, exact := s.e, false
	switch how {
	case 0:
		s.heal()
		s.close()
		exact = !s.afterShutdown(e.Stats())
	case 1:
		s.crash(s.fs.Kill)
		s.afterKill(e.Stats())
		s.excuseDeferrals(e)
	case 2:
		s.crash(s.fs.PowerLoss)
		s.afterPowerLoss(e.Stats())
		s.diskLimit += s.fs.Footprint() / 4 // deleted segments can come back
	}
	s.heal()
	s.fs.SetCapacity(1 << 40)
	if s.random.IntN(2) == 0 {
		s.reconfigure()
	}
	s.fs.SetHook(s.watchSpills)
	s.open()
	if exact {
		for signal, now := range s.stats().Signals {
			left := e.Stats().Signals[signal]
			require.Equal(s, left.Ring.Items+left.Log.Items, now.Recovered, "a clean restart finds what was left, and no more")
		}
	}
}

// judge holds the ledger against the promises and the engine's own account, once the queue is empty.
func (s *simulation) judge() {
	s.requireRepeatsExcused()
	dead, totals := s.deadLetters(), s.totals()

	givesUp := s.refusals || s.limits.lanes < maxLanes // a failing lane may have to make way
	var dropped int64
	for reason, mayDrop := range map[DropReason]bool{
		Overwritten: s.set.Policy == Overwrite,
		Expired:     s.set.MaxAge > 0,
		Refused:     givesUp,
		Rejected:    false,
		Shutdown:    s.set.Durability == Memory,
	} {
		require.True(s, mayDrop || totals.Dropped[reason] == 0, "%d items dropped as %s", totals.Dropped[reason], reason)
		dropped += totals.Dropped[reason]
	}
	// Torn data counts as damage, but excuses no loss.
	require.True(s, s.torn || totals.Dropped[Damaged] == 0, "%d items dropped as damaged", totals.Dropped[Damaged])
	require.True(s, givesUp || totals.DeadLettered == 0, "%d dead letters", totals.DeadLettered)

	confirmed := 0
	for _, d := range s.deliveries {
		confirmed += len(d.ids)
	}
	require.EqualValues(s, confirmed, totals.Delivered)

	missing := slices.DeleteFunc(s.missing(), func(id int) bool { return dead[id] != "" || s.losses.spend(id, 1) })
	require.LessOrEqual(s, int64(len(missing)), dropped+max(totals.DeadLettered-int64(len(dead)), 0), "lost: %v", missing)

	// A refusal lets later data pass, and so does a torn spill. A crash can bring back what was given up after later data has gone out.
	givenUp := totals.Dropped[Overwritten] + totals.Dropped[Refused] + totals.DeadLettered
	if !s.refusals && totals.Dropped[Damaged] == 0 && (givenUp == 0 || !s.unclean) {
		s.arrivals = slices.DeleteFunc(s.arrivals, func(id int) bool { return s.items[id].lane.signal != otlpwire.Metrics })
		s.requireInOrderUnless(s.mayOvertake)
	}
	s.pass(3 * time.Second)
	s.close()
	for _, path := range s.files(".seg") {
		require.Contains(s, path, "dead-letters")
	}
}

// requireRest steps every lane unasked, once the loop has nothing left to do. A lane that then has a plan has missed a wake-up.
func (s *simulation) requireRest() {
	synctest.Wait()
	var restless []string
	e := s.e.loop
	s.e.mail.call(func() {
		for h := range e.lanes {
			q := e.queueFor(h.signal)
			env := e.env(q, h)
			// Nobody is woken when memory comes free: a lane reads ahead at its next step.
			env.MemoryFull = env.MemoryFull || s.limits.memory < defaultLimits.memory
			plan := h.Step(env)
			work := []int{len(plan.Seal), len(plan.Open), len(plan.Send), len(plan.Move), len(plan.Release), len(plan.Answer), len(plan.Notices)}
			// A lane that waits in line loads the body that it would send now, which time alone can change.
			fetchesAhead := plan.Log != nil && len(plan.Log.Load) > 0 && len(plan.Log.Append) == 0 && plan.Needs&lane.Sender != 0
			if slices.Max(work) > 0 || plan.Log != nil && !fetchesAhead {
				restless = append(restless, fmt.Sprintf("%s: to seal, open, send, move, release, answer, notice: %v; log: %s", h.signal, work, describe(plan.Log)))
			}
			e.follow(q, h, &plan)
		}
	})
	require.Empty(s, restless)
}

func describe(job *lane.LogJob) string {
	if job == nil {
		return "nothing"
	}
	return fmt.Sprintf("ack %d, load %d, read %v, sample %d, append %d", len(job.Ack), len(job.Load), job.Read, job.Sample, len(job.Append))
}
