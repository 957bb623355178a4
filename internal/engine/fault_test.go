package engine

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// workload passes through the ring, the log, an oversize item, replay and the dead letters.
func (r *rig) workload() {
	put := func(items, size int) { _ = r.put(logsLane, items, size) }
	r.answer(down)
	put(100, 500)
	r.pass(1500 * time.Millisecond)
	put(1, 100*kib)
	put(50, 500)
	r.answer(only(holding(40), refuse(reply.Invalid)))
	r.pass(4 * time.Second)
	put(8, 500)
	r.pass(time.Second)
}

// withSmallRing keeps the hundreds of runs of the workload quick.
func withSmallRing(r *rig) { r.set.RingSize = 96 * kib }

// requireNothingLost checks that all that was acknowledged arrives, or is among the dead letters.
func (r *rig) requireNothingLost() {
	r.Helper()
	r.answer(nil)
	r.awaitEmpty()
	dead := r.deadLetters()
	require.Empty(r, slices.DeleteFunc(r.missing(), func(id int) bool { return dead[id] != "" }))
}

// cutAt has the process die at its nth file operation from now, and says whether it has.
func (r *rig) cutAt(n int) (crashed func() bool) {
	fs, link := r.fs, r.link
	fs.SetHook(memfs.At(n, func(memfs.Kind, string) error {
		r.mu.Lock()
		defer r.mu.Unlock()
		link.cut = true
		return memfs.ErrCrashed
	}))
	return func() bool {
		r.mu.Lock()
		defer r.mu.Unlock()
		return link.cut
	}
}

func TestCrashAtEveryOperation(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		durability Durability
		crash      func(*memfs.FS) *memfs.FS
	}{"kill": {Crash, (*memfs.FS).Kill}, "power loss": {Power, (*memfs.FS).PowerLoss}} {
		t.Run(name, func(t *testing.T) {
			for n, more := 0, true; more && !t.Failed(); n++ {
				run(t, func(r *rig) {
					crashed := r.cutAt(n)
					r.workload()
					more = crashed()
					r.crash(func() *memfs.FS { return c.crash(r.fs) })

					// And again, somewhere in the recovery.
					r.fs.SetHook(memfs.CrashAt(n % 48))
					if r.tryOpen() == nil {
						r.pass(2 * time.Second)
						r.crash(func() *memfs.FS { return c.crash(r.fs) })
					} else {
						r.fs = c.crash(r.fs)
					}
					r.open()
					r.requireNothingLost()
					require.True(r, more || n > 100, "the workload ended after %d operations", n)
				}, withSmallRing, withDurability(c.durability), withOrder(Strict), func(r *rig) { r.fs = memfs.New(uint64(n)) })
			}
		})
	}
}

func TestOneFailedOperationLosesNothing(t *testing.T) {
	t.Parallel()
	for n, more := 0, true; more && !t.Failed(); n++ {
		run(t, func(r *rig) {
			before := r.fs.Count()
			r.fs.SetHook(memfs.At(n, memfs.Fail(syscall.EIO)))
			r.workload()
			more = r.fs.Count()-before > n
			r.crash(r.fs.PowerLoss)
			r.open()
			r.requireNothingLost()
		}, withSmallRing, withDurability(Power), func(r *rig) { r.fs = memfs.New(uint64(n)) })
	}
}

func TestPowerLossCostsAtMostTwoSeconds(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		backend behaviour
		option  func(*rig)
	}{
		"down":       {down, withOrder(OldestFirst)},
		"hung":       {hung, withOrder(Strict)},
		"log full":   {down, withDisk(400 * kib)},
		"long flush": {nil, func(r *rig) { r.set.FlushTimeout, r.set.BatchSize = time.Minute, 64*kib }},
	} {
		t.Run(name, func(t *testing.T) {
			for seed := range 20 {
				run(t, func(r *rig) {
					r.answer(c.backend)
					for range 20 + seed {
						r.fill(logsLane, 4*kib)
						r.pass(150 * time.Millisecond)
					}
					safe := time.Now().Add(-2 * time.Second)
					r.crash(r.fs.PowerLoss)
					r.answer(nil)
					r.open()
					r.awaitEmpty()
					for _, id := range r.missing() {
						require.True(r, r.items[id].ackedAt.After(safe), "item %d", id)
					}
				}, c.option, func(r *rig) { r.fs = memfs.New(uint64(seed)) })
			}
		})
	}
}

func TestKillRepeatsOnlyWhatWasInFlight(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 2*mib)
		r.answer(slow(50 * time.Millisecond))
		r.await("half to arrive", func() bool { return r.queued() < 2000 })
		r.fill(logsLane, 200*kib)
		r.crash(r.fs.Kill)
		r.open()
		r.requireAllArrive()
		assert.LessOrEqual(r, r.duplicates(), r.set.Senders*32)
	}, withBackendDown)
}

func TestUnusableDiskWithHealthyBackend(t *testing.T) {
	t.Parallel()
	fail := func(err error, kinds ...memfs.Kind) func(*memfs.FS) func() {
		return func(fs *memfs.FS) func() {
			fs.SetHook(memfs.Fail(err, kinds...))
			return func() { fs.SetHook(nil) }
		}
	}
	for name, fault := range map[string]func(*memfs.FS) (heal func()){
		"failing":   fail(syscall.EIO),
		"read-only": fail(syscall.EROFS, memfs.Write, memfs.Create, memfs.Mkdir, memfs.Remove),
		"no sync":   fail(syscall.EIO, memfs.Sync, memfs.SyncDir),
		"no delete": fail(syscall.EIO, memfs.Remove),
		"hung":      func(fs *memfs.FS) func() { return fs.Hang() },
		"full": func(fs *memfs.FS) func() {
			fs.SetCapacity(fs.Footprint())
			return func() { fs.SetCapacity(1 << 40) }
		},
	} {
		for _, durability := range []Durability{Crash, Power} {
			t.Run(fmt.Sprint(name, durability), func(t *testing.T) {
				run(t, func(r *rig) {
					r.fill(logsLane, 512*kib)
					r.pass(2 * time.Second)
					heal := fault(r.fs)
					r.answer(nil)
					// Those who are first to meet a hung disk stay with it.
					r.puts.Go(func() { assert.NoError(r, r.putWith(context.Background(), r.e, logsLane, 8, 500)) })
					r.pass(10 * time.Second)

					live := len(r.items)
					r.fill(logsLane, mib)
					r.pass(time.Second)
					assert.Less(r, slices.Max(append(r.missing(), 0)), live, "live data flows")

					// With neither a disk nor a backend, whatever is acknowledged must still be kept.
					r.answer(down)
					for range 80 {
						_ = r.put(logsLane, 8, 500)
					}
					heal()
					r.puts.Wait()
					r.pass(5 * time.Second)
					r.fill(logsLane, mib) // queued again, with no restart
					assert.Equal(r, name != "full", r.logged("The disk is failing") > 0, "a full disk that drains makes its own room")
					r.pass(2 * time.Second)
					r.crash(r.fs.Kill)
					r.open()
					r.requireAllArrive()
				}, withBackendDown, withDurability(durability), func(r *rig) {
					r.set.BlockTimeout = 5 * time.Second // longer than the lane's backoff when the backend returns
				})
			})
		}
	}
}

func TestHungDiskDoesNotHoldShutdown(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 512*kib)
		resume := r.fs.Hang()
		r.pass(2 * time.Second)
		start := time.Now()
		require.ErrorContains(r, r.e.Close(context.Background()), "stays locked")
		assert.LessOrEqual(r, time.Since(start), r.set.DrainTimeout)
		resume()
		r.restart()
		r.requireAllArrive()
	}, withBackendDown)
}

func TestHungReadStopsNoOtherLanesSpillOrEviction(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(tenant("a"), 2*mib)
		r.pass(5 * time.Second)
		unreadable := r.files(".seg")
		defer r.hangReads(func(path string) bool { return slices.Contains(unreadable, path) })()

		for range 200 {
			r.fill(tenant("b"), 32*kib)
			r.pass(50 * time.Millisecond)
		}
		assert.Greater(r, r.totals().Spilled*500, r.set.MaxDiskSize*3/2)
		assert.LessOrEqual(r, r.fs.Peak(), r.set.MaxDiskSize)
	}, withTenants, withBackendDown, withPolicy(Overwrite), withDisk(4*mib))
}

func TestFolderDeletedUnderneath(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 512*kib+4*kib)
		r.pass(2 * time.Second)
		inLog := r.stats().Signals[otlpwire.Logs].Log.Items
		r.fs.RemoveAll("/queue")
		r.pass(3 * time.Second)
		r.fill(logsLane, 512*kib)
		_, err := queuedir.Lock(r.fs, testFolder)
		require.ErrorIs(r, err, vfs.ErrLocked)

		r.await("the loss to be counted", func() bool { return r.totals().Dropped[Damaged] == inLog })
		r.crash(r.fs.Kill)
		r.answer(nil)
		r.open()
		r.awaitEmpty()
		assert.Len(r, r.missing(), int(inLog), "what was in the ring was saved again")
	}, withBackendDown)
}

func TestFullVolume(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fs.SetCapacity(2 * mib)
		r.fillUp(logsLane)
		r.crash(r.fs.Kill)
		r.fs.SetCapacity(r.fs.Footprint())
		r.open()
		r.requireAllArrive()
		r.answer(down)
		r.fill(logsLane, mib)
	}, withBackendDown)

	run(t, func(r *rig) {
		r.fs.SetCapacity(2 * mib)
		r.fill(logsLane, 6*mib)
		r.answer(nil)
		r.awaitEmpty()
		missing := r.missing()
		assert.Len(r, missing, int(r.totals().Dropped[Overwritten]))
		assert.Less(r, slices.Max(missing), len(r.items)-2000)
	}, withBackendDown, withPolicy(Overwrite))

	run(t, func(r *rig) {
		r.fill(logsLane, 64*kib)
		assert.Empty(r, r.missing(), "with no room even for a folder, data is acknowledged on delivery")
		r.fs.SetCapacity(1 << 40)
		r.answer(down)
		r.pass(2 * time.Second)
		r.fill(logsLane, mib)
		r.crash(r.fs.Kill)
		r.open()
		r.requireAllArrive()
	}, func(r *rig) { r.fs.SetCapacity(0) })
}

// The volume is far smaller than max_disk_size, and than the folder, cursor and segment that each lane needs.
func TestOverwriteOnAFullVolumeWithManyFailingTenants(t *testing.T) {
	skipUnderRace(t)
	t.Parallel()
	const tenants, requests = 1000, 4000
	run(t, func(r *rig) {
		r.fs.SetCapacity(r.fs.Footprint() + 4*mib)
		var longest time.Duration
		for i := range requests {
			start := time.Now()
			require.NoError(r, r.put(tenant(fmt.Sprint(i%tenants)), 4, 500))
			longest = max(longest, time.Since(start))
			r.pass(5 * time.Millisecond)
			// A request may cost a spill, an eviction and a probe. An engine that spins ends here, not at the test's timeout.
			if operations := r.fs.Count(); operations > 50*requests {
				require.FailNow(r, "too many file operations", "%d by request %d", operations, i)
			}
		}
		busy := r.fs.Count()
		r.pass(10 * time.Second)
		idle := r.fs.Count() - busy
		r.Logf("%d file operations a request, and %d a second at rest; the longest wait was %v", busy/requests, idle/10, longest)
		assert.Less(r, idle, 10*5*tenants, "file operations in 10 s with nothing coming in")
		assert.LessOrEqual(r, longest, 200*time.Millisecond)

		require.Positive(r, r.totals().Dropped[Overwritten])
		r.answer(nil)
		r.awaitEmpty()
		assert.Len(r, r.missing(), int(r.totals().Dropped[Overwritten]))
		assert.Greater(r, len(r.arrivals), 4*200, "the volume was put to use")
	}, withTenants, withBackendDown, withPolicy(Overwrite), withDisk(1024*mib), func(r *rig) { r.set.RingSize = mib })
}

func TestDamageCostsOnlyItsBatchAndIsCounted(t *testing.T) {
	t.Parallel()
	for _, suffix := range []string{".seg", ".mirror"} {
		for part := range 16 {
			run(t, func(r *rig) {
				r.fillUp(logsLane)
				r.close()
				files := r.files(suffix)
				path := files[part%len(files)]
				r.fs.Flip(path, int64(len(r.fs.Bytes(path))*part/16), 40)
				r.answer(nil)
				r.open()
				r.awaitEmpty()
				assert.LessOrEqual(r, len(r.missing()), 64)
				assert.Len(r, r.missing(), int(r.totals().Dropped[Damaged]))
			}, withBackendDown, withDisk(mib))
		}
	}
}

func TestFolderThatCannotBeUsedIsLeftAlone(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 512*kib)
		_, err := Open(r.set)
		require.ErrorIs(r, err, vfs.ErrLocked)
		r.close()

		r.fs.SetHook(memfs.Fail(syscall.EACCES, memfs.Create))
		require.ErrorIs(r, r.tryOpen(), syscall.EACCES)
		r.fs.SetHook(nil)

		for _, path := range []string{testFolder + "/version", r.files(".mirror")[0], slices.Max(r.files(".seg"))} {
			old := r.fs.Bytes(path)
			r.fs.SetBytes(path, append(format.Preamble(format.Version+1), old[format.PreambleSize:]...))
			changes := r.fs.Count(memfs.Write, memfs.Remove, memfs.Create)
			require.ErrorIs(r, r.tryOpen(), format.ErrNewer)
			assert.Equal(r, changes, r.fs.Count(memfs.Write, memfs.Remove, memfs.Create))
			assert.Zero(r, r.fs.Handles())
			r.fs.SetBytes(path, old)
		}
		r.open()
		r.requireAllArrive()
	}, withBackendDown)
}

func TestDataWithoutAnOwnerIsPointedOut(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.close()
		assert.Empty(r, queuedir.Orphans(r.fs, "/queue", nil), "empty")
		r.open()
		r.fill(logsLane, 4*kib)
		assert.Empty(r, queuedir.Orphans(r.fs, "/queue", nil), "locked")
		r.close()
		assert.Empty(r, queuedir.Orphans(r.fs, "/queue", []string{testFolder}), "owned")
		assert.Equal(r, []string{testFolder}, queuedir.Orphans(r.fs, "/queue", nil))

		r.set.Signals = map[otlpwire.Signal]Order{otlpwire.Traces: OldestFirst}
		r.open()
		assert.Equal(r, 1, r.logged("no pipeline sends here"))
		assert.GreaterOrEqual(r, r.stats().DiskUsed, r.fs.Footprint())
	}, withBackendDown)
}

func TestLargeSpillIsNotAHungDisk(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fs.SetHook(func(kind memfs.Kind, path string) error {
			if kind == memfs.Write && strings.HasSuffix(path, ".seg") {
				time.Sleep(75 * time.Millisecond)
			}
			return nil
		})
		r.answer(hung)
		for range 22 {
			require.NoError(r, r.put(logsLane, 1, 1000*kib))
		}
		r.pass(10 * time.Second)
		assert.EqualValues(r, 22, r.totals().Spilled)
		assert.Zero(r, r.logged("The disk is failing"))
	}, withOrder(Strict), func(r *rig) { r.set.BatchSize, r.set.RingSize = mib, 24*mib })
}

func TestShutdownWaitsForAPutThatIsBeingWritten(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		resume := r.fs.Hang(memfs.Write)
		r.puts.Go(func() { assert.NoError(r, r.put(logsLane, 8, 500)) })
		r.pass(time.Millisecond)
		time.AfterFunc(100*time.Millisecond, resume)
		r.close()
		assert.EqualValues(r, 8, r.past.Accepted)
		r.open()
		r.requireAllArrive()
	}, func(r *rig) { r.set.DrainTimeout = 0 })
}
