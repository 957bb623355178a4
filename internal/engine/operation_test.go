package engine

import (
	"context"
	"maps"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

var (
	acme, globex = laneID{otlpwire.Logs, "acme"}, laneID{otlpwire.Logs, "globex"}
	resendAll    = Task{DeadLetters: true}
)

// do gives a task the stated time, and checks the books whenever it reports.
func (r *rig) do(task Task, limit time.Duration) (Progress, error) {
	ctx, cancel := context.WithTimeout(r.Context(), limit)
	defer cancel()
	return r.e.Do(ctx, task, func(Progress) { r.stats() })
}

func (r *rig) mustDo(task Task) Progress {
	r.Helper()
	p, err := r.do(task, time.Hour)
	require.NoError(r, err)
	return p
}

// bury turns new items into dead letters, of 8 items each, as if the backend had refused them in an earlier run.
func (r *rig) bury(lane laneID, bytes int) {
	r.Helper()
	r.answer(down)
	size := r.set.BatchSize
	r.set.BatchSize = 4*kib + 256
	r.restart()
	r.fill(lane, bytes)
	r.await("the spill", func() bool { return r.stats().Signals[lane.signal].Ring.Items == 0 })
	r.close()
	letters, err := logstore.Open(r.fs, queuedir.DeadLetterDir(testFolder), 64*kib)
	require.NoError(r, err)
	require.NoError(r, queuedir.Walk(r.fs, testFolder, lane.signal, func(string) error { return nil }, func(dir string) error {
		log, err := logstore.Open(r.fs, dir, 0)
		require.NoError(r, err)
		_, err = log.Sweep(func(entry logstore.Entry) (bool, error) {
			body, err := logstore.Read(r.fs, entry)
			require.NoError(r, err)
			_, err = letters.Append([]logstore.Batch{{Meta: entry.Meta, Body: body}})
			return true, err
		})
		require.NoError(r, err)
		return log.Flush()
	}))
	require.NoError(r, letters.Flush())
	r.set.BatchSize = size
	r.answer(nil)
	r.open()
}

func refusing(bad func(id int) bool) behaviour {
	return only(func(req request) bool { return slices.ContainsFunc(req.ids, bad) }, refuse(reply.Invalid))
}

func TestResendKeepsOnlyTheItemsThatAreStillRefused(t *testing.T) {
	t.Parallel()
	for _, order := range orders {
		run(t, func(r *rig) {
			r.bury(logsLane, 200*kib)
			require.EqualValues(r, 400, r.stats().DeadLetters)

			// The second round starts from letters that are delivered in part.
			for _, every := range []int{10, 50} {
				before := r.stats().DeadLetters
				r.answer(refusing(func(id int) bool { return id%every == 7 }))
				kept := int64(400 / every)
				p := r.mustDo(resendAll)
				assert.Equal(r, Progress{Delivered: before - kept, Left: kept, Refused: kept, Failure: p.Failure}, p)
				assert.Contains(r, p.Failure, "The backend refused logs")
				assert.Equal(r, r.missing(), slices.Sorted(maps.Keys(r.deadLetters())))
				r.restart()
				assert.Equal(r, kept, r.stats().DeadLetters)
			}
			r.answer(nil)
			assert.Equal(r, Progress{Delivered: 8}, r.mustDo(resendAll))
			assert.Empty(r, r.missing())
			assert.Zero(r, r.duplicates())
			assert.Empty(r, r.files(".seg"))
		}, withOrder(order))
	}
}

func TestResendIsNotHeldUpByATenantThatIsDown(t *testing.T) {
	t.Parallel()
	for _, trouble := range []behaviour{down, hung} {
		run(t, func(r *rig) {
			r.bury(acme, 2*laneLetters)
			r.bury(globex, 40*kib)
			r.answer(only(in(acme), trouble))
			p, err := r.do(resendAll, 3*time.Second)
			require.ErrorIs(r, err, context.DeadlineExceeded)
			assert.EqualValues(r, 80, p.Delivered)

			r.puts.Go(func() {
				time.Sleep(time.Second)
				_, err := r.do(resendAll, time.Hour)
				assert.ErrorContains(r, err, "another carrierctl")
				r.answer(nil)
			})
			assert.Zero(r, r.mustDo(resendAll).Left)
			assert.Empty(r, r.missing())
			assert.Zero(r, r.duplicates())
		}, withTenants)
	}
}

func TestResendIsNotHeldUpByTenantsThatFillItsMemory(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		for _, name := range []string{"a", "b", "c"} {
			r.bury(tenant(name), 200*kib)
		}
		r.bury(globex, 40*kib)
		r.answer(only(func(req request) bool { return req.lane != globex }, down))
		p, err := r.do(resendAll, 10*time.Second)
		require.ErrorIs(r, err, context.DeadlineExceeded)
		assert.Equal(r, Progress{Delivered: 80, Left: 1200, Failure: p.Failure}, p)

		time.AfterFunc(time.Minute, func() { r.answer(refusing(func(id int) bool { return id == 7 })) })
		p = r.mustDo(resendAll)
		assert.Equal(r, Progress{Delivered: 1199, Left: 1, Refused: 1, Failure: p.Failure}, p)
		assert.Equal(r, []int{7}, r.missing())
		assert.Zero(r, r.duplicates())
	}, withTenants, func(r *rig) { r.limits.memory = 300 * kib })
}

func TestResendWaitsOutAnOutageUnderEveryPolicy(t *testing.T) {
	t.Parallel()
	for _, policy := range []Policy{Blocking, Reject, Overwrite} {
		run(t, func(r *rig) {
			r.bury(logsLane, 40*kib)
			r.answer(down)
			time.AfterFunc(time.Minute, func() { r.answer(nil) })
			assert.EqualValues(r, 80, r.mustDo(resendAll).Delivered, policy)
		}, withPolicy(policy))
	}
}

func TestResendCountsLettersThatAreEvictedBeforeTheirTurn(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.bury(logsLane, 2*laneLetters)
		r.answer(slow(time.Second))
		time.AfterFunc(time.Second/2, func() {
			r.e.mail.call(func() {
				r.e.loop.deadLetters.addChore(chore{run: func(log *logstore.Log) (err error) {
					for log.Usage().Unread > 0 && err == nil {
						_, _, err = log.Evict()
					}
					return err
				}})
			})
		})
		p := r.mustDo(resendAll)
		require.NotEmpty(r, r.missing())
		assert.Len(r, r.missing(), int(p.Lost))
		assert.Zero(r, p.Left)
	})
}

func TestResendBesideNewDeadLettersThatCannotBeWritten(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.bury(acme, 40*kib)
		r.fs.SetHook(func(kind memfs.Kind, path string) error {
			if kind == memfs.Create && strings.HasPrefix(path, queuedir.DeadLetterDir(testFolder)) && strings.HasSuffix(path, ".seg") {
				return syscall.ENOSPC
			}
			return nil
		})
		r.answer(refusing(func(id int) bool { return id == 83 }))
		r.fill(globex, 16*kib)
		r.await("the failure", func() bool { return r.stats().DiskFailing })
		assert.EqualValues(r, 80, r.mustDo(resendAll).Delivered)
	}, withTenants)
}

func TestDeadLettersAreGivenUpOnlyOnce(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.bury(acme, 4*kib)
		r.bury(globex, 4*kib)
		r.answer(func(request) (reply.Outcome, time.Duration) { return reply.Outcome{Rejected: 3}, 0 })
		r.mustDo(Task{DeadLetters: true, Tenants: []string{"acme"}})
		r.mustDo(Task{Purge: true, Filter: resendAll.Filter})
		totals := r.stats().Signals[otlpwire.Logs].Totals
		assert.EqualValues(r, 11, totals.Lost())
		assert.Zero(r, totals.GivenUp(), "they were when they became dead letters")
	}, withTenants)
}

func TestResendLeavesLiveDataItsShareAndKeepsToTheReplayRate(t *testing.T) {
	t.Parallel()
	for _, rate := range []int64{0, 100 * kib} {
		run(t, func(r *rig) {
			r.bury(logsLane, 3*mib)
			r.answer(slow(100 * time.Millisecond))
			first, began := len(r.items), time.Now()
			var took time.Duration
			r.puts.Go(func() { r.mustDo(resendAll); took = time.Since(began) })
			r.trickle(logsLane, 3*time.Second)
			r.puts.Wait()
			r.awaitEmpty()
			assert.Empty(r, r.missing())
			for _, it := range r.items[first:] {
				require.Less(r, it.arrivedAt.Sub(it.ackedAt), 500*time.Millisecond)
			}
			assert.Equal(r, rate > 0, took > 28*time.Second, took)
		}, func(r *rig) { r.set.ReplayRate = rate })
	}
}

func TestResendBesideNewDeadLettersThatEvictOldOnes(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.bury(acme, 400*kib)
		r.answer(func(req request) (reply.Outcome, time.Duration) {
			if req.lane == globex && slices.ContainsFunc(req.ids, func(id int) bool { return id/8%2 == 0 }) {
				return refuse(reply.Invalid)(req)
			} else if req.lane == acme {
				return reply.Outcome{}, 5 * time.Second
			}
			return reply.Outcome{}, 0
		})
		r.puts.Go(func() { r.mustDo(Task{DeadLetters: true, Tenants: []string{"acme"}}) })
		for range 100 {
			r.fill(globex, 16*kib)
			r.pass(100 * time.Millisecond)
		}
		r.puts.Wait()
		r.answer(nil)
		r.awaitEmpty()
		stats := r.stats()
		require.Positive(r, stats.DeadLettersEvicted)
		assert.Len(r, r.deadLetters(), int(stats.DeadLetters))
		assert.LessOrEqual(r, int64(len(r.missing())), stats.DeadLetters+stats.DeadLettersEvicted)
		for id := range r.deadLetters() {
			require.Equal(r, globex, r.items[id].lane)
		}
	}, withTenants, withDisk(5*mib))
}

func TestKillDuringAResendLosesNothing(t *testing.T) {
	t.Parallel()
	for after := time.Duration(0); after < time.Second; after += 70 * time.Millisecond {
		run(t, func(r *rig) {
			r.bury(logsLane, 200*kib)
			r.answer(only(holding(99), always(reply.Invalid, 30*time.Millisecond)))
			e := r.e
			r.puts.Go(func() { _, _ = e.Do(r.Context(), resendAll, func(Progress) {}) })
			r.pass(after)
			r.crash(r.fs.Kill)
			r.open()
			r.mustDo(resendAll)
			assert.Equal(r, []int{99}, r.missing())
			assert.EqualValues(r, 1, r.stats().DeadLetters)
		})
	}
}

func TestDrainEndsTheBackoff(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.answer(func(request) (reply.Outcome, time.Duration) {
			return reply.Outcome{Verdict: reply.Unavailable, Reason: "slow down", RetryAfter: 10 * time.Minute}, 0
		})
		began := time.Now()
		r.fill(acme, 400*kib)
		r.fill(globex, 40*kib)
		r.pass(time.Minute)
		lanes := r.e.Status()
		require.Len(r, lanes, 2)
		assert.Equal(r, []any{"x-tenant=acme", int64(800), "slow down"}, []any{lanes[0].Tenant, lanes[0].Items, lanes[0].Waits})
		assert.WithinDuration(r, began, lanes[0].Since, time.Second)
		assert.WithinDuration(r, began.Add(10*time.Minute), lanes[0].NextAttempt, time.Second)

		r.answer(nil)
		p, err := r.do(Task{Tenants: []string{"acme"}}, time.Second)
		require.NoError(r, err)
		assert.Equal(r, Progress{Delivered: 800}, p)
		assert.EqualValues(r, 80, r.queued())
	}, withTenants)
}

func TestStatusSaysWhenTheBacklogWillBeGone(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 8*mib)
		r.answer(nil)
		r.pass(30 * time.Second)
		lane := r.e.Status()[0]
		assert.Equal(r, "replay_rate_limit", lane.Waits)
		assert.InEpsilon(r, 200, lane.Rate, 0.1)
		r.awaitEmpty()
		assert.WithinDuration(r, time.Now(), lane.EmptyAt, 10*time.Second)
	}, withBackendDown, func(r *rig) { r.set.ReplayRate = 100 * kib })
}

func TestPurgeWhileRunning(t *testing.T) {
	t.Parallel()
	for _, trouble := range []behaviour{down, hung, refuse(reply.Failed)} {
		for _, durability := range []Durability{Crash, Memory} {
			run(t, func(r *rig) {
				r.answer(trouble)
				for range 3 {
					r.fill(acme, 24*kib)
					r.fill(globex, 24*kib)
					r.pass(20 * time.Second)
				}
				r.fill(acme, 4*kib)
				p := r.mustDo(Task{Purge: true, Tenants: []string{"acme"}})
				assert.Equal(r, Progress{Purged: 152}, p)
				assert.EqualValues(r, 152, r.totals().Dropped[Purged])

				r.fill(acme, 4*kib)
				if durability == Crash {
					r.restart()
				}
				r.answer(nil)
				r.awaitEmpty()
				assert.Len(r, r.missing(), 152)
			}, withTenants, withDurability(durability))
		}
	}
}

func TestPurgeByAgeOnAFullDisk(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, mib)
		r.pass(time.Hour)
		r.fillUp(logsLane)
		r.fs.SetHook(memfs.Fail(syscall.ENOSPC, memfs.Create))
		p, err := r.do(Task{Purge: true, Before: time.Now().Add(-time.Minute)}, time.Hour)
		require.ErrorIs(r, err, errPurgeUnsaved, "without a cursor, a restart would bring some of it back")
		assert.EqualValues(r, 2048, p.Purged)
		r.fs.SetHook(nil)
		r.pass(2 * time.Second)
		r.fill(logsLane, mib/2)
		r.answer(nil)
		r.awaitEmpty()
		assert.Len(r, r.missing(), 2048)
		assert.Equal(r, 2047, slices.Max(r.missing()))
	}, withBackendDown, withDisk(5*mib))
}

func TestPurgeThatTheDiskHoldsUpSparesLaterData(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, mib)
		r.pass(time.Minute)
		r.fs.SetHook(memfs.Fail(syscall.ENOMEM, memfs.Read))
		_, err := r.do(Task{Purge: true}, time.Minute)
		assert.ErrorIs(r, err, errPurgeUnsaved)

		r.pass(time.Second)
		r.fill(logsLane, mib)
		r.pass(time.Minute)
		r.fs.SetHook(nil)
		r.answer(nil)
		r.awaitEmpty()
		assert.Equal(r, 2047, slices.Max(r.missing()))
	}, withBackendDown, withOrder(Strict))
}

func TestKillAfterAPurgeBringsNothingBack(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.fill(logsLane, 64*kib)
		r.pass(5 * time.Second)
		r.fs.SetHook(func(memfs.Kind, string) error {
			time.Sleep(200 * time.Millisecond) // a slow disk
			return nil
		})
		assert.EqualValues(r, 128, r.mustDo(Task{Purge: true}).Purged)
		r.crash(r.fs.Kill)
		r.open()
		assert.Zero(r, r.queued())
	}, func(r *rig) { r.answer(hung) })
}

func TestPurgeFollowsDataThatIsDeferredMeanwhile(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		resume := make(chan struct{})
		r.fs.SetHook(func(_ memfs.Kind, path string) error {
			if strings.Contains(path, queuedir.Tenant("").Folder()) {
				<-resume
			}
			return nil
		})
		r.answer(only(r.stuckSource, down))
		r.putFor(logsLane, 2*time.Second)
		chosen := r.missing()
		require.NotEmpty(r, chosen)
		r.puts.Go(func() { r.mustDo(Task{Purge: true}) })
		r.putFor(logsLane, 30*time.Second)
		close(resume)
		r.puts.Wait()
		r.answer(nil)
		r.awaitEmpty()
		assert.Subset(r, r.missing(), slices.DeleteFunc(chosen, func(id int) bool { return r.items[id].source != 1 }))
	}, withSources)
}

func TestTakeOver(t *testing.T) {
	t.Parallel()
	run(t, func(r *rig) {
		r.bury(acme, 40*kib)
		r.answer(down)
		r.fill(acme, mib)
		r.close()
		r.set.Directory += "%2Fnew"
		r.answer(nil)
		r.open()
		for _, folder := range []string{"carrier%2Fnew", "missing", "../queue/carrier"} {
			_, err := r.do(Task{Folder: folder}, time.Minute)
			require.Error(r, err, folder)
		}
		assert.Equal(r, Progress{Delivered: 2048}, r.mustDo(Task{Folder: "carrier"}))
		assert.Equal(r, Progress{Delivered: 80}, r.mustDo(Task{Folder: "carrier", Filter: resendAll.Filter}))
		assert.Empty(r, r.missing())
		assert.Zero(r, r.duplicates())
	}, withTenants)
}
