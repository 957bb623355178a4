package engine

import (
	"cmp"
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/logstore"
)

// letterPatience is how long a dead letter waits for the disk before it is dropped: it must
// not hold up the ring or the log. Under DrainOnly nothing is behind it, so it waits for ever.
const letterPatience = 10 * time.Second

// deadLetters is the log of what the backend refuses for good. Its items stay queued until it has them.
type deadLetters struct {
	log             *logstore.Log // the job's, while there is one
	stored, evicted int64         // items
	waiting         []letter
	chores          []chore
	user            *operation // the one that may resend or purge
	busy            bool
	retryAt         time.Time
}

type letter struct {
	logstore.Batch
	done     func(stored bool)
	deadline time.Time
}

// chore is an operation's use of the log. If done is set, it runs on the loop after the job.
type chore struct {
	run  func(*logstore.Log) error
	done func(error)
	err  error // of run alone: a full disk, which fails the job's new letters, must not fail what frees space
}

func (d *deadLetters) add(t letter)     { d.waiting = append(d.waiting, t) }
func (d *deadLetters) addChore(c chore) { d.chores = append(d.chores, c) }

// writeDeadLetters starts a job for the chores, and for the waiting letters that fit the dead letters' share of the disk.
func (e *loop) writeDeadLetters() {
	d, room := &e.deadLetters, e.budget.DeadLetterRoom()
	for ; len(d.waiting) > 0 && !e.set.DrainOnly; d.waiting = d.waiting[1:] {
		t := d.waiting[0]
		if t.Cost()+logstore.Overhead <= room && t.deadline.After(e.now) {
			break
		}
		t.done(false)
	}
	if d.busy || !e.checkpointer.secured || d.retryAt.After(e.now) {
		return
	}
	n, cost := 0, int64(logstore.Overhead)
	for ; n < len(d.waiting) && cost+d.waiting[n].Cost() <= room; n++ {
		cost += d.waiting[n].Cost()
	}
	if n+len(d.chores) == 0 {
		return
	}
	job := letterJob{log: d.log, codecs: e.codecs, chores: d.chores, letters: d.waiting[:n:n], keep: room - cost}
	d.waiting, d.chores, d.busy = d.waiting[n:], nil, true
	e.budget.DeadLetters = max(e.budget.DeadLetters, min(e.budget.DeadLetters+cost, room))
	start(e, job.run, func(job letterJob) {
		d.busy = false
		d.stored, e.budget.DeadLetters = job.usage.Unread, job.usage.Disk
		d.evicted += job.evicted
		for _, c := range job.chores {
			if c.done != nil {
				c.done(c.err)
			}
		}
		for _, t := range job.letters[:job.written] {
			t.done(true)
		}
		d.waiting = append(job.letters[job.written:], d.waiting...)
		if job.err != nil {
			d.retryAt = e.now.Add(lane.DiskRetry)
			e.reporter.diskFailed(job.err, e.now)
		}
	})
}

// letterJob does the chores, evicts the oldest letters until at most keep bytes are left, and then writes new ones.
// Its second half is the result.
type letterJob struct {
	log     *logstore.Log
	codecs  codecs
	chores  []chore
	letters []letter
	keep    int64

	written int
	evicted int64
	usage   logstore.Usage
	err     error
}

func (j letterJob) run() letterJob {
	for i, c := range j.chores {
		j.chores[i].err = c.run(j.log)
		j.err = cmp.Or(j.err, j.chores[i].err)
	}
	for more := len(j.letters) > 0; more && j.err == nil && j.log.Usage().Disk > j.keep+logstore.Overhead; {
		segment, items, err := j.log.Evict()
		j.evicted += items
		more, j.err = segment != 0, err
	}
	if j.err == nil {
		batches := make([]logstore.Batch, len(j.letters))
		for i, t := range j.letters {
			batches[i] = j.codecs.compact(t.Batch)
		}
		entries, err := j.log.Append(batches)
		j.written, j.err = len(entries), cmp.Or(err, j.log.Flush())
	}
	j.usage = j.log.Usage()
	return j
}
