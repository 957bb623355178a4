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
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

var (
	seeds     = flag.Int("seeds", 200, "how many simulations to run")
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
					s := &simulation{random: rand.New(rand.NewPCG(uint64(seed), 1)), excused: map[int]bool{}}
					run(t, func(*rig) { s.run() }, s.setUp)
				})
			}
		})
	}
}

// simulation adds to the ledger what the promises excuse.
type simulation struct {
	*rig
	random *rand.Rand
	lanes  []laneID

	refusals   bool // the backend may blame the data
	diskFaults bool
	healDisk   func() // nil while the disk is well
	faulted    bool   // since the last power loss
	syncFailed bool   // the kernel may then have dropped what was written before

	excused    map[int]bool // items that a power loss may have taken
	duplicates bool
	ordered    bool
	diskLimit  int64 // the highest so far
	steps      []string
}

func pick[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }

func (s *simulation) setUp(r *rig) {
	s.rig, r.fs = r, memfs.New(s.random.Uint64())
	s.refusals, s.diskFaults = s.random.IntN(3) == 0, s.random.IntN(2) == 0
	s.ordered = !s.refusals && !s.diskFaults

	r.set.Durability = pick(s.random, Crash, Crash, Power, Memory)
	r.set.Policy = pick(s.random, Blocking, Reject, Overwrite)
	r.set.MaxAge = pick(s.random, 0, 0, 0, 20*time.Second)
	r.set.Signals = map[otlpwire.Signal]Order{otlpwire.Metrics: Strict, otlpwire.Logs: pick(s.random, OldestFirst, FreshFirst)}
	tenants := pick(s.random, []string{""}, []string{"", "a", "b"})
	if len(tenants) > 1 {
		withTenants(r)
	}
	for _, tenant := range tenants {
		s.lanes = append(s.lanes, laneID{otlpwire.Metrics, tenant}, laneID{otlpwire.Logs, tenant})
	}
	s.reconfigure()
}

func (s *simulation) reconfigure() {
	set := &s.set
	set.RingSize, set.Shards = pick(s.random, 16*kib, 32*kib), pick(s.random, 1, 2, 4)
	set.BatchSize, set.Senders = pick(s.random, 2*kib, 8*kib), pick(s.random, 1, 2, 8)
	set.MaxDiskSize = pick[int64](s.random, 400*kib, mib, 16*mib)
	set.FlushTimeout = pick(s.random, 0, 200*time.Millisecond, 3*time.Second)
	set.ReplayRate = pick[int64](s.random, 0, 0, 50*kib)
	s.wire.Codec = pick(s.random, otlpwire.None, otlpwire.None, otlpwire.None, otlpwire.None, otlpwire.Gzip, otlpwire.Zstd)
	s.stored.Codec = s.wire.Codec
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
		require.LessOrEqual(s, s.fs.Peak(), s.diskLimit)
	}
	s.heal()
	s.answer(nil)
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
		if patience := pick(s.random, 5*time.Millisecond, 10*time.Second); s.ordered && lane.signal == otlpwire.Metrics {
			put(patience)
		} else {
			s.puts.Go(func() { put(patience) })
		}
	}
}

func (s *simulation) wait() {
	d := pick(s.random, 0, time.Millisecond, 250*time.Millisecond, 1500*time.Millisecond, 8*time.Second)
	s.note("wait %s", d)
	s.pass(d)
}

func (s *simulation) changeBackend() {
	dice := rand.New(rand.NewPCG(s.random.Uint64(), 2)) // behaviours run under the backend's lock
	either := func(b behaviour) behaviour { return only(func(request) bool { return dice.IntN(3) == 0 }, b) }
	partly := func(req request) (reply.Outcome, time.Duration) {
		return reply.Outcome{Verdict: reply.Unavailable, Remaining: []otlpwire.Range{{Lo: len(req.ids) / 2, Hi: len(req.ids)}}}, 0
	}
	choices := []behaviour{
		nil, slow(300 * time.Millisecond), down, down, hung, either(down), either(partly), only(in(pick(s.random, s.lanes...)), down),
	}
	if s.refusals {
		bad := func(req request) bool { return slices.ContainsFunc(req.ids, func(id int) bool { return id%97 == 0 }) }
		choices = append(choices,
			refuse(reply.Invalid), only(bad, refuse(reply.Invalid)), only(bad, refuse(reply.Failed)),
			only(larger(kib), refuse(reply.TooLarge)), either(refuse(reply.Exhausted)))
	}
	choice := s.random.IntN(len(choices))
	s.note("backend %d", choice)
	s.answer(choices[choice])
}

func (s *simulation) heal() {
	if s.healDisk != nil {
		s.note("heal")
		s.healDisk()
		s.healDisk = nil
	}
}

func (s *simulation) changeDisk() {
	if s.healDisk != nil || !s.diskFaults {
		s.heal()
		return
	}
	s.duplicates = true // a write that failed, or was never noted, can turn up again
	fs, fault := s.fs, s.random.IntN(5)
	kind := pick(s.random, memfs.Write, memfs.Sync, memfs.SyncDir, memfs.Create, memfs.Open, memfs.Remove, memfs.Read)
	s.note("disk %d %s", fault, kind)
	s.faulted, s.syncFailed = true, s.syncFailed || fault == 0 || fault == 2 || fault == 1 && kind == memfs.Sync
	s.healDisk = func() {
		fs.SetHook(nil)
		fs.SetCapacity(1 << 40)
	}
	switch fault {
	case 0:
		fs.SetHook(memfs.Fail(syscall.EIO))
	case 1:
		fs.SetHook(memfs.Fail(syscall.EIO, kind))
	case 2:
		var mu sync.Mutex
		dice := rand.New(rand.NewPCG(s.random.Uint64(), 3))
		fs.SetHook(func(kind memfs.Kind, _ string) error {
			mu.Lock()
			defer mu.Unlock()
			if kind != memfs.Read && dice.IntN(8) == 0 { // a block that keeps failing to read is damage
				return syscall.EIO
			}
			return nil
		})
	case 3:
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
	switch how {
	case 0:
		s.heal()
		e := s.e
		s.close()
		// With no room to spill it, a batch that was delivered in part stays whole in the mirror.
		s.duplicates = s.duplicates || e.anyLane(func(l *lane) bool {
			return l.log.noRoom && slices.ContainsFunc(l.held, func(b *batch) bool { return len(b.settled) > 0 })
		})
	case 1:
		s.duplicates = true
		s.crash(s.fs.Kill)
		s.excuse(func(item) bool { return s.syncFailed })
	case 2:
		s.duplicates = true
		safe := time.Now().Add(-2 * time.Second)
		s.crash(s.fs.PowerLoss)
		s.excuse(func(it item) bool { return s.faulted || it.ackedAt.After(safe) })
		s.faulted, s.syncFailed = false, false
		s.diskLimit += s.fs.Footprint() / 4 // deleted segments can come back
	}
	s.heal()
	s.fs.SetCapacity(1 << 40)
	if s.random.IntN(2) == 0 {
		s.reconfigure()
	}
	s.open()
}

// excuse marks items that Crash does not promise to keep. Power keeps them all.
func (s *simulation) excuse(match func(item) bool) {
	for id, it := range s.items {
		if s.set.Durability == Crash && match(it) {
			s.excused[id] = true
		}
	}
}

// judge holds the ledger against the engine's own account.
func (s *simulation) judge() {
	dead, totals := s.deadLetters(), s.totals()
	missing := slices.DeleteFunc(s.missing(), func(id int) bool { return s.excused[id] || dead[id] != "" })

	var allowed int64
	for reason, mayDrop := range map[DropReason]bool{
		Overwritten: s.set.Policy == Overwrite,
		Expired:     s.set.MaxAge > 0,
		Refused:     s.refusals,
		Shutdown:    s.set.Durability == Memory,
	} {
		if mayDrop {
			allowed += totals.Dropped[reason]
		} else {
			require.Zero(s, totals.Dropped[reason], reason.String())
		}
	}
	if !s.refusals {
		require.Zero(s, totals.DeadLettered)
	}
	if !s.duplicates {
		require.Zero(s, s.rig.duplicates())
		require.Zero(s, totals.Dropped[Damaged])
		require.Len(s, s.arrivals, int(totals.Delivered))
		require.Equal(s, totals.Accepted, totals.Delivered+totals.DeadLettered+allowed)
	}
	require.LessOrEqual(s, int64(len(missing)), allowed+max(totals.DeadLettered-int64(len(dead)), 0))

	// A crash can bring back what was overwritten, after later data has gone out.
	if s.ordered && len(s.excused) == 0 && (!s.duplicates || s.set.Policy != Overwrite) {
		s.arrivals = slices.DeleteFunc(s.arrivals, func(id int) bool { return s.items[id].lane.signal != otlpwire.Metrics })
		s.requireInOrder()
	}
	s.pass(3 * time.Second)
	s.close()
	for _, path := range s.files(".seg") {
		require.Contains(s, path, "dead-letters")
	}
}
