package engine

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// queueFor returns nil for a signal that is not served.
func (e *loop) queueFor(signal otlpwire.Signal) *queue {
	if i := slices.IndexFunc(e.queues, func(q *queue) bool { return q.signal == signal }); i >= 0 {
		return e.queues[i]
	}
	return nil
}

func (e *loop) env(q *queue, h *handle) lane.Env {
	return lane.Env{
		Now: e.now, Phase: e.phase, DrainUntil: e.phaseEnds, Parked: h.parked,
		Senders: h.freeSenders(), Workers: workers - e.working, DiskWorker: e.free(q, diskWorker), ReplayTurn: e.free(q, replayTurn),
		DiskStalled: e.diskStalled, Room: e.room(h), MemoryFull: e.memory > e.limits.memory,
		InTheWay: q.inTheWay, Unmirrored: q.mirrors.lostAt,
	}
}

// step asks a lane what to do, and does it.
func (e *loop) step(h *handle) {
	q := e.queueFor(h.signal)
	h.touched = false
	plan := h.Step(e.env(q, h))
	e.follow(q, h, &plan)
}

func (e *loop) follow(q *queue, h *handle, plan *lane.Plan) {
	e.account(h)
	e.setGate(h)
	e.scheduler.await(h, plan)
	e.act(q, h, plan)
}

// changed follows each event that a lane is told of.
func (e *loop) changed(h *handle) {
	e.account(h)
	e.scheduler.touch(h)
}

// account brings the shared counts in line with what a lane now uses.
func (e *loop) account(h *handle) {
	use := h.Use()
	if h.probing {
		h.senders.probes -= h.use.Senders
	}
	h.probing = h.unwell()
	if h.probing {
		h.senders.probes += use.Senders
	}
	h.senders.busy += use.Senders - h.use.Senders
	e.memory += use.Memory - h.use.Memory
	e.budget.Logs += use.Disk - h.use.Disk
	if tenant, known := h.Tenant(); known && use.Disk != h.tenantDisk {
		e.budget.CountTenant(tenant, use.Disk-h.tenantDisk)
		h.tenantDisk = use.Disk
	}
	h.use = use
}

func (e *loop) setGate(h *handle) {
	if h.gate != nil {
		h.shut = e.overShare(h)
		h.gate.open.set(!h.shut)
		h.gate.cannotSpill.Store(h.Lagging() && !h.CanSpill() || h.BlocksRing())
	}
}

func (e *loop) act(q *queue, h *handle, plan *lane.Plan) {
	if len(plan.Release) > 0 {
		q.ring.Release(plan.Release...)
	}
	tenant, _ := h.Tenant()
	for _, notice := range plan.Notices {
		e.checkpointer.urgent = e.checkpointer.urgent || notice.Kind == lane.Spilled
		e.reporter.notice(q.signal, tenant, notice, e.now)
	}
	for _, guest := range plan.Answer {
		guest.Done()
	}
	codecs, signal := e.codecs, q.signal
	for _, job := range plan.Seal {
		work(e, h, func() lane.Seal { return codecs.seal(signal, job) }, func(seal lane.Seal) { h.Sealed(job.Batch, seal, e.now) })
	}
	if jobs := plan.Open; len(jobs) > 0 {
		work(e, h, func() []lane.OpenJob { return open(signal, jobs) }, func(jobs []lane.OpenJob) {
			for _, job := range jobs {
				h.Opened(job)
			}
		})
	}
	if requests := plan.Move; len(requests) > 0 {
		work(e, h, func() []logstore.Batch { return codecs.assembleAll(requests) }, func(batches []logstore.Batch) {
			for i, r := range requests {
				e.move(q, h, r, batches[i])
			}
		})
	}
	for _, r := range plan.Send {
		e.send(q, h, r)
	}
	if plan.Log != nil {
		e.useLog(h, plan.Log)
	}
}

// work starts a job that takes a worker.
func work[Result any](e *loop, h *handle, job func() Result, done func(Result)) {
	e.working++
	start(e, job, func(result Result) {
		e.working--
		done(result)
		e.changed(h)
	})
}

func (e *loop) send(q *queue, h *handle, r *lane.Request) {
	if r.Replay && e.set.ReplayRate > 0 {
		e.replayAt = e.now.Add(time.Duration(int64(r.WireSize) * int64(time.Second) / e.set.ReplayRate))
	}
	job := sendJob{r, e.codecs, e.set.Destination, e.set.Timeout, e.set.OnAttempt}
	sends, began := e.sends, e.now
	start(e, func() *reply.Outcome { return job.run(sends) }, func(outcome *reply.Outcome) {
		h.Sent(r, outcome, e.now.Sub(began), e.now)
		if outcome != nil && outcome.Verdict == reply.Delivered {
			q.deliveredAt = e.now
		}
		if outcome != nil && (outcome.Verdict != reply.Delivered || outcome.Rejected > 0) {
			h.failure.note(outcome.Reason, e.now)
		}
		e.changed(h)
		e.reporter.checkLane(h, e.now)
	})
}

// move hands a request to the dead letters, or to its tenant's deferred lane.
func (e *loop) move(q *queue, from *handle, r *lane.Request, batch logstore.Batch) {
	done := func(stored bool) {
		from.Moved(r, stored, e.now)
		e.changed(from)
	}
	if r.DeadLetter {
		e.deadLetters.add(letter{batch, done, e.now.Add(letterPatience)})
		return
	}
	tenant := queuedir.Tenant(r.Key)
	to := e.laneIn(q, tenant.DeferredFolder())
	to.Name(tenant)
	guest := &lane.Guest{Batch: batch, Origin: lane.OtherLane}
	guest.Done = func() { done(guest.HandedBack == nil) }
	to.Host(guest, e.now)
	e.scheduler.touch(to)
}

func (e *loop) useLog(h *handle, job *lane.LogJob) {
	e.diskJobs++
	e.diskMovedAt = e.now
	user := logUser{h.log, e.set.FS, queuedir.LaneDir(e.set.Directory, h.signal, h.folder), e.budget.SegmentSize(), e.codecs}
	start(e, func() logOutcome { return user.run(job) }, func(out logOutcome) {
		e.diskJobs--
		e.diskMovedAt, h.log = e.now, out.log
		h.Logged(out.LogResult, e.now)
		e.changed(h)
		if job.Evict {
			e.eviction.done(h, out.LogResult, e.now)
		}
		if vfs.IsFull(out.writeErr) {
			e.budget.VolumeIsFull()
		}
		if out.err != nil {
			e.reporter.diskFailed(out.err, e.now)
		}
	})
}
