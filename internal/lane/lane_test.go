package lane

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/reply"
)

// sealedBatch leaves a lane with a batch that has just been sealed.
func sealedBatch(o *owner) {
	o.add(batchItems)
	o.step()
	o.finishJobs()
}

func TestWhatAStepPlans(t *testing.T) {
	fullBatch := func(o *owner) { o.add(batchItems) }
	dueBatch := func(o *owner) {
		o.add(1)
		o.given.Now = o.given.Now.Add(o.rules.FlushTimeout)
	}
	backlog := func(o *owner) { o.backlog(2, "") }
	readBacklog := func(o *owner) {
		backlog(o)
		o.step()
		o.finishJobs()
	}
	overdueBatch := func(o *owner) {
		sealedBatch(o)
		o.step()
		o.given.Now = o.given.Now.Add(SpillAge)
	}
	for name, c := range map[string]struct {
		state func(*owner)
		env   func(*Env)
		want  string
	}{
		"nothing":                              {func(*owner) {}, nil, ""},
		"a young batch":                        {func(o *owner) { o.add(1) }, nil, ""},
		"a young batch, at shutdown":           {func(o *owner) { o.add(1) }, func(e *Env) { e.Phase, e.DrainUntil = Draining, e.Now.Add(time.Second) }, "seal 1"},
		"a young batch in the ring's way":      {func(o *owner) { o.add(1) }, func(e *Env) { e.InTheWay = e.Now }, "seal 1"},
		"a young batch without a mirror":       {func(o *owner) { o.add(1) }, func(e *Env) { e.Unmirrored = e.Now }, "seal 1"},
		"a due batch":                          {dueBatch, nil, "seal 1"},
		"a due batch grows without a sender":   {dueBatch, func(e *Env) { e.Senders = 0 }, "needs a sender"},
		"a full batch":                         {fullBatch, nil, "seal 1"},
		"a full batch, and no worker":          {fullBatch, func(e *Env) { e.Workers = 0 }, "needs a worker"},
		"a full batch, too late":               {fullBatch, func(e *Env) { e.Phase = Stopping }, ""},
		"more full batches than workers":       {func(o *owner) { fullBatch(o); fullBatch(o); fullBatch(o) }, nil, "seal 2, needs a worker"},
		"a sealed batch keeps its sender":      {sealedBatch, func(e *Env) { e.Senders = 0 }, "send 10"},
		"a guest, and no sender":               {func(o *owner) { o.host(Client) }, func(e *Env) { e.Senders = 0 }, "needs a sender"},
		"deferred data is stored first":        {func(o *owner) { o.host(OtherLane) }, nil, "append 1"},
		"a backlog":                            {backlog, nil, "read"},
		"a backlog, and no disk worker":        {backlog, func(e *Env) { e.DiskWorker = false }, "needs a disk worker"},
		"a backlog's first batch":              {readBacklog, nil, "load 1"},
		"a backlog's first batch, not in turn": {readBacklog, func(e *Env) { e.ReplayTurn = false }, "load 1, needs a turn"},
		"an overdue batch":                     {overdueBatch, nil, "append 1"},
		"an overdue batch, and no room":        {overdueBatch, func(e *Env) { e.Room = batchItems * itemSize }, "needs room"},
		"an overdue batch, and a stuck disk":   {overdueBatch, func(e *Env) { e.DiskStalled = true }, ""},
		"a backlog behind live data, not in turn": {func(o *owner) {
			o.rules.Order = delivery.FreshFirst
			readBacklog(o)
			fullBatch(o)
		}, func(e *Env) { e.ReplayTurn = false }, "seal 1, needs a turn"},
		"a delivered batch": {func(o *owner) {
			sealedBatch(o)
			o.step()
			o.Sent(o.sends[0], &delivered, 0, o.given.Now)
		}, nil, "release 1"},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t)
			c.state(o)
			if c.env != nil {
				c.env(&o.given)
			}
			assert.Equal(t, c.want, o.step())
		})
	}
}

func TestWhereABatchEnds(t *testing.T) {
	for name, c := range map[string]struct {
		rules   option
		records []int // their items; they come a second apart
		want    []int
	}{
		"at its size":                 {func(*Rules) {}, []int{4, 4, 4, 6, 1}, []int{8, 10, 1}},
		"at its items":                {func(r *Rules) { r.BatchItems = 5 }, []int{2, 2, 2, 3, 1}, []int{4, 5, 1}},
		"at a sixteenth of max_age":   {withMaxAge(32 * time.Second), []int{1, 1, 1, 1}, []int{3, 1}},
		"at once, if it cannot merge": {func(r *Rules) { r.Divisible = false }, []int{1, 2}, []int{1, 2}},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t, c.rules)
			for _, items := range c.records {
				o.add(items)
				o.given.Now = o.given.Now.Add(time.Second)
			}
			var got []int
			for _, b := range o.held {
				got = append(got, b.meta.Items)
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestWhenABatchSpills(t *testing.T) {
	const never = time.Duration(-1)
	// Each trigger leaves a lane whose next batch finds no sender, and says what becomes of that batch.
	for name, c := range map[string]struct {
		lane              func(*owner)
		inTheWay          bool
		after, freshFirst time.Duration
	}{
		"a slow backend":                 {func(*owner) {}, false, SpillAge, SpillAge},
		"a slow backend, a filling ring": {func(*owner) {}, true, grace, grace},
		"a failing lane":                 {(*owner).fail, false, 0, SpillAge},
		"a failing lane, a filling ring": {(*owner).fail, true, 0, 0},
		"a backlog":                      {func(o *owner) { o.backlog(20, "") }, false, 0, never},
		"a backlog, a filling ring":      {func(o *owner) { o.backlog(20, "") }, true, 0, 0},
		"a lost mirror":                  {func(o *owner) { o.given.Unmirrored = o.given.Now.Add(time.Hour) }, false, 0, 0},
		"a stuck disk":                   {func(o *owner) { o.given.DiskStalled = true }, true, never, never},
		"a full disk":                    {func(o *owner) { o.given.Room = 0 }, true, never, never},
	} {
		for order, orderName := range map[delivery.Order]string{
			delivery.OldestFirst: "oldest_first", delivery.FreshFirst: "fresh_first", delivery.Strict: "strict", delivery.PerSource: "per_source",
		} {
			t.Run(name+"/"+orderName, func(t *testing.T) {
				o := newOwner(t, withOrder(order))
				c.lane(o)
				o.given.Senders = 0
				o.run()
				o.pass(2 * SpillAge)
				o.add(batchItems)
				if c.inTheWay {
					o.given.InTheWay = o.given.Now
				}
				o.run()

				got := time.Duration(0)
				for ; o.Stats().Ring.Items > 0 && got < 2*SpillAge; got += 50 * time.Millisecond {
					o.pass(50 * time.Millisecond)
				}
				if o.Stats().Ring.Items > 0 {
					got = never
				}
				want := c.after
				if order == delivery.FreshFirst {
					want = c.freshFirst
				}
				assert.Equal(t, want, got)
				assert.Equal(t, want == never && !o.CanSpill(), o.BlocksRing())
			})
		}
	}
}

func TestOnlyABatchThatIsDeliveredInPartSpillsAtTheEnd(t *testing.T) {
	for partly, want := range map[bool]int64{false: 0, true: 5} {
		o := newOwner(t, func(r *Rules) { r.BatchItems = 5 })
		o.add(batchItems)
		o.run()
		if partly {
			o.answer(delivered)
		}
		o.Sent(o.sends[0], nil, 0, o.given.Now)
		o.given.Phase = Stopping
		o.run()
		assert.Equal(t, want, o.Stats().Spilled)
		assert.Equal(t, want, o.store.Usage().Unread+o.log.taken)
		assert.Empty(t, o.log.acks, "the log knows what was delivered")
	}
}

func TestDeliveriesFromBeforeASpillAreSavedBesideAReplayThatHangs(t *testing.T) {
	o := newOwner(t, func(r *Rules) { r.BatchItems = 5 })
	o.backlog(2, "")
	o.run()
	for range 3 {
		o.answer(delivered)
	}
	o.sends = nil // the last half of the backlog
	o.add(batchItems)
	o.run()
	o.answer(delivered)
	o.pass(SpillAge)
	require.EqualValues(t, 5, o.Stats().Spilled)
	assert.Empty(t, o.log.acks)
}

func TestEachFateIsCountedOnce(t *testing.T) {
	send := func(o *owner) {
		o.add(batchItems)
		o.run()
	}
	for name, c := range map[string]struct {
		rules []option
		story func(*owner)
		want  Totals
	}{
		"delivered": {
			story: func(o *owner) { send(o); o.answer(delivered) },
			want:  Totals{Accepted: 10, Delivered: 10},
		},
		"rejected in part": {
			story: func(o *owner) { send(o); o.answer(reply.Outcome{Rejected: 3}) },
			want:  Totals{Accepted: 10, Delivered: 7, Dropped: dropped(Rejected, 3)},
		},
		"more rejected than were sent": {
			story: func(o *owner) { send(o); o.answer(reply.Outcome{Rejected: 99}) },
			want:  Totals{Accepted: 10, Dropped: dropped(Rejected, 10)},
		},
		"spilled, and replayed": {
			story: func(o *owner) { o.fail(); o.serve(time.Minute, always(delivered)) },
			want:  Totals{Accepted: 10, Delivered: 10, Spilled: 10, Replayed: 10, Retries: 1},
		},
		"spilled while it is sent": {
			story: func(o *owner) { send(o); o.pass(SpillAge); o.answer(delivered) },
			want:  Totals{Accepted: 10, Delivered: 10, Spilled: 10},
		},
		"delivered while it is spilled": {
			story: func(o *owner) {
				send(o)
				o.diskHangs = true
				o.pass(SpillAge)
				o.answer(delivered)
				o.diskHangs = false
				o.run()
			},
			want: Totals{Accepted: 10, Delivered: 10},
		},
		"recovered": {
			story: func(o *owner) { o.backlog(30, ""); o.serve(time.Second, always(delivered)) },
			want:  Totals{Recovered: 300, Delivered: 300, Replayed: 300},
		},
		"damaged": {
			story: func(o *owner) { o.backlog(2, ""); o.bodiesDamaged = true; o.run() },
			want:  Totals{Recovered: 20, Dropped: dropped(Damaged, 20)},
		},
		"expired in the ring": {
			rules: []option{withMaxAge(3 * time.Second), inMemory},
			story: func(o *owner) { o.fail(); o.add(1); o.run(); o.pass(3 * time.Second) },
			want:  Totals{Accepted: 11, Dropped: dropped(Expired, 11), Retries: 1},
		},
		"expired in the log": {
			rules: []option{withMaxAge(3 * time.Second)},
			story: func(o *owner) { o.given.Senders = 0; o.backlog(30, ""); o.run(); o.pass(3 * time.Second) },
			want:  Totals{Recovered: 300, Dropped: dropped(Expired, 300)},
		},
		"expired in flight, but delivered": {
			rules: []option{withMaxAge(3 * time.Second), inMemory},
			story: func(o *owner) { send(o); o.pass(time.Minute); o.answer(delivered) },
			want:  Totals{Accepted: 10, Delivered: 10},
		},
		"overwritten in flight, but delivered": {
			story: func(o *owner) { send(o); o.Overwrite(); o.run(); o.answer(delivered) },
			want:  Totals{Accepted: 10, Delivered: 10},
		},
		"overwritten in flight, and failed": {
			story: func(o *owner) { send(o); o.Overwrite(); o.run(); o.answer(unreachable) },
			want:  Totals{Accepted: 10, Dropped: dropped(Overwritten, 10), Retries: 1},
		},
		"evicted before it is read": {
			story: func(o *owner) { o.backlog(3, ""); o.Evict(); o.serve(time.Second, always(delivered)) },
			want:  Totals{Recovered: 30, Delivered: 20, Replayed: 20, Dropped: dropped(Overwritten, 10)},
		},
		"evicted from the window": {
			story: func(o *owner) { o.fail(); o.Evict(); o.run() },
			want:  Totals{Accepted: 10, Spilled: 10, Dropped: dropped(Overwritten, 10), Retries: 1},
		},
		"evicted in flight, but delivered": {
			story: func(o *owner) { o.backlog(1, ""); o.run(); o.Evict(); o.run(); o.answer(delivered) },
			want:  Totals{Recovered: 10, Delivered: 10, Replayed: 10},
		},
		"retired": {
			story: func(o *owner) { o.fail(); o.Retire("no room"); o.run(); o.finishMoves(true) },
			want:  Totals{Accepted: 10, Spilled: 10, DeadLettered: 10, Retries: 1},
		},
		"retired, with no room among the dead letters": {
			story: func(o *owner) { o.fail(); o.Retire("no room"); o.run(); o.finishMoves(false) },
			want:  Totals{Accepted: 10, Spilled: 10, Dropped: dropped(Refused, 10), Retries: 1},
		},
		"retired while a batch is filling": {
			rules: []option{inMemory},
			story: func(o *owner) { o.fail(); o.add(1); o.Retire("no room"); o.run() },
			want:  Totals{Accepted: 11, Dropped: dropped(Refused, 11), Retries: 1},
		},
		"unsent at the end, in memory": {
			rules: []option{inMemory},
			story: func(o *owner) { o.fail(); o.follow(o.Stop()) },
			want:  Totals{Accepted: 10, Dropped: dropped(Shutdown, 10), Retries: 1},
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t, c.rules...)
			c.story(o)
			assert.Equal(t, Stats{Totals: c.want}, o.Stats())
			assert.True(t, o.Finished())
			assert.Zero(t, o.Use())
			assert.Zero(t, o.store.Usage(), "the log is gone")
		})
	}
}

func TestRefusedItemStaysQueuedUntilTheDeadLettersHaveIt(t *testing.T) {
	o := newOwner(t)
	others := o.refuseOne(invalid)
	require.Len(t, o.moves, 1)
	assert.True(t, o.moves[0].DeadLetter)
	assert.Equal(t, invalid.Reason, o.moves[0].Note)
	assert.False(t, o.Empty())
	o.finishMoves(true)
	assert.Equal(t, [2]int64{others, 1}, [2]int64{o.Stats().Delivered, o.Stats().DeadLettered})
	assert.True(t, o.Finished())
}

func TestDeferredItemChangesHandsOnlyOnceItIsStored(t *testing.T) {
	for _, stored := range []bool{true, false} {
		o := newOwner(t)
		want := o.refuseOne(unavailable)
		require.Len(t, o.moves, 1)
		assert.False(t, o.moves[0].DeadLetter)
		o.finishMoves(stored)
		o.serve(time.Minute, always(delivered))
		if !stored {
			want++
		}
		assert.Equal(t, want, o.Stats().Delivered)
		assert.Zero(t, o.Stats().Lost())
		assert.True(t, o.Finished())
	}
}

func TestAnotherTenantsBatchIsMovedAndNeverSent(t *testing.T) {
	o := newOwner(t)
	o.backlog(1, "other")
	o.run()
	o.finishMoves(false)
	assert.False(t, o.Empty())
	o.pass(DiskRetry)
	require.Len(t, o.moves, 1, "it is tried again")
	assert.Equal(t, "other", o.moves[0].Key)
	o.finishMoves(true)
	assert.Empty(t, o.sends)
	assert.True(t, o.Finished())
}

// A lane that looks for anything that passes comes to the newest item of its log, again and again.
func TestDamagedSampleIsCountedAndNotReadForEver(t *testing.T) {
	o := newOwner(t)
	o.backlog(30, "")
	for o.log.sample == nil {
		require.Less(t, o.given.Now.Sub(o.start), time.Hour, "no sample was sent")
		o.run()
		if len(o.sends) > 0 && o.log.sample == nil {
			o.answer(invalid)
		} else {
			o.pass(time.Second)
		}
	}
	o.bodiesDamaged = true
	for _, b := range o.begun {
		b.body = make([]byte, b.meta.RawSize) // the window's batches stay sound
	}
	o.answer(invalid)
	assert.Positive(t, o.Stats().Dropped[Damaged])
}

func TestGuests(t *testing.T) {
	noDisk := func(o *owner) { o.given.DiskStalled = true }
	failWithoutDisk := func(o *owner) { noDisk(o); o.fail() }
	for name, c := range map[string]struct {
		rules    []option
		origin   Origin
		before   func(*owner)
		after    func(*owner, *visit)
		want     string
		accepted int64 // of the guest's items
	}{
		"in flight": {want: "0 answers"},
		"delivered": {after: func(o *owner, _ *visit) { o.answer(delivered) }, want: "taken", accepted: 10},
		"spilled":   {after: func(o *owner, _ *visit) { o.pass(SpillAge) }, want: "taken", accepted: 10},
		"withdrawn before it is sent": {
			before: func(o *owner) { o.given.Senders = 0 },
			after:  func(o *owner, v *visit) { v.Withdrawn = true; o.run() }, want: "handed back",
		},
		"withdrawn in flight, and delivered": {
			after: func(o *owner, v *visit) { v.Withdrawn = true; o.run(); o.answer(delivered) }, want: "taken", accepted: 10,
		},
		"withdrawn in flight, and failed": {
			after: func(o *owner, v *visit) { v.Withdrawn = true; o.run(); o.pass(time.Minute); o.answer(unreachable) }, want: "handed back",
		},
		"never expires": {
			rules: []option{withMaxAge(time.Second), inMemory}, before: func(o *owner) { o.given.Senders = 0 },
			after: func(o *owner, _ *visit) { o.pass(time.Minute); o.run() }, want: "0 answers",
		},
		"with nowhere to go":                  {before: failWithoutDisk, want: "0 answers"},
		"with nowhere to go, and not to wait": {rules: []option{callersMustNotWait}, before: failWithoutDisk, want: "handed back"},
		"not to wait, but needed to end an outage": {
			rules:  []option{callersMustNotWait, withMaxAge(time.Second)},
			before: func(o *owner) { failWithoutDisk(o); o.pass(time.Minute) },
			after:  func(o *owner, _ *visit) { o.serve(time.Second, always(delivered)) }, want: "taken", accepted: 10,
		},
		"ends a retirement": {
			before: func(o *owner) { o.Retire("no room") },
			after:  func(o *owner, _ *visit) { o.answer(delivered) }, want: "taken", accepted: 10,
		},
		"at the end": {after: func(o *owner, _ *visit) { o.follow(o.Stop()) }, want: "handed back"},

		"deferred":                   {origin: OtherLane, want: "taken"},
		"deferred, with a full disk": {origin: OtherLane, before: func(o *owner) { o.given.Room = 0 }, want: "handed back"},
		"deferred, with a hung disk": {
			origin: OtherLane, before: func(o *owner) { o.diskHangs = true },
			after: func(o *owner, _ *visit) {
				o.pass(DiskPatience)
				o.diskHangs = false
				o.run()
				assert.True(o.t, o.Finished(), "the late copy is not sent")
			},
			want: "handed back",
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t, c.rules...)
			if c.before != nil {
				c.before(o)
			}
			before := o.Stats().Accepted
			v := o.host(c.origin)
			o.run()
			if c.after != nil {
				c.after(o, v)
			}
			assert.Equal(t, c.want, v.String())
			assert.Equal(t, c.accepted, o.Stats().Accepted-before)
		})
	}
}

func TestWhenALaneWakes(t *testing.T) {
	const never = time.Duration(-1)
	failedJob := func(result LogResult) func(*owner) {
		return func(o *owner) {
			o.backlog(1, "")
			o.step()
			o.logJob, result.Usage = nil, o.store.Usage()
			o.diskHangs, o.given.DiskWorker = true, false
			o.Logged(result, o.given.Now)
		}
	}
	for name, c := range map[string]struct {
		rules []option
		state func(*owner)
		want  time.Duration
	}{
		"idle":                {nil, func(*owner) {}, never},
		"to flush":            {nil, func(o *owner) { o.add(1) }, 200 * time.Millisecond},
		"to spill":            {nil, sealedBatch, SpillAge},
		"to expire":           {[]option{withMaxAge(time.Millisecond)}, func(o *owner) { o.add(1) }, time.Millisecond},
		"after its pause":     {nil, (*owner).fail, 5 * time.Second},
		"to notice a hang":    {nil, func(o *owner) { o.diskHangs = true; o.backlog(1, "") }, DiskPatience},
		"to read again":       {nil, failedJob(LogResult{ReadFailed: true}), DiskRetry},
		"to write again":      {nil, failedJob(LogResult{WriteFailed: true}), DiskRetry},
		"to save its cursor":  {nil, failedJob(LogResult{FlushFailed: true}), DiskRetry},
		"not for a busy link": {nil, func(o *owner) { o.backlog(1, "") }, never},
		"to give the backlog every sender": {
			[]option{withOrder(delivery.FreshFirst)}, func(o *owner) { o.backlog(1, "") }, liveTime,
		},
		"to stop waiting for an eviction": {
			[]option{func(r *Rules) { r.RoomPatience = time.Millisecond }}, func(o *owner) { o.given.Room = 0; o.fail() }, time.Millisecond,
		},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t, c.rules...)
			c.state(o)
			o.run()
			got := never
			if !o.last.WakeAt.IsZero() {
				got = o.last.WakeAt.Sub(o.given.Now)
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestMemoryDoesNotGrowWithTheBacklog(t *testing.T) {
	memory := func(batches int) int64 {
		o := newOwner(t)
		o.backlog(batches, "")
		o.serve(time.Minute, always(unavailable))
		return o.Use().Memory
	}
	assert.Equal(t, memory(40), memory(400))
	assert.Less(t, memory(40), int64(failingBatches*batchOverhead), "a paused lane keeps no body")
}

func TestLaneReadsLittleAheadWhileMemoryIsFull(t *testing.T) {
	for full, want := range map[bool]int{false: 100, true: failingBatches} {
		o := newOwner(t, func(r *Rules) { r.Senders = 100 })
		o.given.MemoryFull = full
		o.backlog(100, "")
		o.run()
		assert.Len(t, o.begun, want)
	}
}

func TestShutdownWaitsOnlyForALaneThatCanDeliver(t *testing.T) {
	pausedFor := func(d time.Duration) func(*owner) {
		return func(o *owner) {
			o.add(batchItems)
			for o.run(); !o.Trouble().Paused; {
				o.answer(reply.Outcome{Verdict: reply.Unavailable, RetryAfter: d})
			}
		}
	}
	for name, c := range map[string]struct {
		state func(*owner)
		want  bool
	}{
		"empty":                 {func(*owner) {}, false},
		"with data":             {func(o *owner) { o.add(1) }, true},
		"down":                  {(*owner).fail, false},
		"asked for short pause": {pausedFor(time.Second), true},
		"asked for long pause":  {pausedFor(time.Minute), false},
	} {
		t.Run(name, func(t *testing.T) {
			o := newOwner(t)
			c.state(o)
			o.given.Phase, o.given.DrainUntil = Draining, o.given.Now.Add(5*time.Second)
			o.run()
			assert.Equal(t, c.want, o.Draining())
		})
	}
}

// Scouts pass over what another has vouched for, so the search must not ask for the newest batch again and again.
func TestOutageAfterTheNewestItemHasPassedLetsTheLaneRest(t *testing.T) {
	for roundsApart := range 2 {
		o := newOwner(t)
		o.backlog(500, "")
		o.serve(time.Duration(roundsApart)*5*time.Second, always(unavailable))
		o.add(1)
		onlyNewest := func(r *Request) reply.Outcome {
			if r.pieces[0].Batch.meta.Items == 1 {
				return delivered
			}
			return unavailable
		}
		o.serve(5*time.Minute, onlyNewest)
		assert.EqualValues(t, 1, o.Stats().Delivered, "a backlog that fails must not hide data that would pass")
		for range 1000 { // the scout has vouched for some failures, and then the search begins again
			o.finishMoves(true)
			o.serve(time.Second, onlyNewest)
		}
		assert.True(t, o.Trouble().Paused)
	}
}

func TestScoutsFindGoodDataBetweenBatchesThatKeepFailing(t *testing.T) {
	o := newOwner(t)
	o.backlog(3, "")
	o.run()
	good := o.begun[1]
	o.serve(10*time.Minute, func(r *Request) reply.Outcome {
		if r.pieces[0].Batch == good && r.pieces[len(r.pieces)-1].Batch == good {
			return delivered
		}
		return unavailable
	})
	assert.EqualValues(t, batchItems, o.Stats().Delivered)
}
