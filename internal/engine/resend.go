package engine

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// Dead letters are sent again as guests of a lane that their tenant has for the purpose. That lane has no log:
// it hands back what is still refused, and only the rest is marked done among the dead letters. So
// nothing is rewritten, and a kill loses nothing.

const (
	// A lane hosts about laneLetters bytes of letters at a time, and all lanes together allLetters.
	// Each letter counts for letterOverhead more than its body.
	laneLetters, allLetters, letterOverhead = 1 << 20, 64 << 20, 4 << 10
	// A full lane that has settled nothing for stuckAfter is passed over, so that it holds up no other tenant.
	stuckAfter = time.Second
	// turnPatience is how long a task waits for another one, whose carrierctl may just have been killed.
	turnPatience = 5 * time.Second
)

// onLetters counts the chosen dead letters, and deletes or resends them.
func (o *operation) onLetters(ctx context.Context) error {
	defer o.count()
	var (
		e, chosen = o.loop, map[otlpwire.Signal]int64{}
		damage    []*format.Damage
		view      *logstore.Log // a second Log of the same files, which is never flushed
	)
	defer e.mail.call(func() {
		if e.deadLetters.user == o {
			e.deadLetters.user = nil
		}
	})
	mine := false
	if err := o.await(ctx, func() bool {
		e.deadLetters.user = cmp.Or(e.deadLetters.user, o)
		mine = e.deadLetters.user == o
		return mine || e.now.Sub(o.began) >= turnPatience
	}); !mine {
		return cmp.Or(err, errors.New("another carrierctl is resending or deleting the dead letters"))
	}
	err := o.withLetters(ctx, func(log *logstore.Log) (err error) {
		damage, err = log.Sweep(func(entry logstore.Entry) (bool, error) {
			if !o.choosesLetter(entry) {
				return false, nil
			}
			chosen[otlpwire.Signal(entry.Signal)] += int64(entry.Hi - entry.Lo)
			return o.Purge, nil
		})
		if err = cmp.Or(err, log.Flush()); err == nil {
			view, err = logstore.Open(e.set.FS, queuedir.DeadLetterDir(e.set.Directory), 0)
		}
		return err
	}, func() {
		for _, d := range damage {
			o.own.Left, o.own.Lost, o.own.Failure = o.own.Left+int64(d.Items), o.own.Lost+int64(d.Items), d.Error()
		}
		for signal, items := range chosen {
			o.own.Left += items
			if o.Purge {
				o.own.Purged += items
				e.discarded(signal, items, Purged, "dead letters")
			}
		}
	})
	if err != nil || o.Purge {
		return err
	}
	r := resend{operation: o, guests: map[*lane.Guest]*handle{}, hosted: map[*handle]int{}}
	err = r.hostAll(ctx, view)
	return cmp.Or(r.finish(ctx), err)
}

func (o *operation) choosesLetter(entry logstore.Entry) bool {
	_, served := o.loop.set.Signals[otlpwire.Signal(entry.Signal)]
	return o.Matches(entry.Meta) && (served || o.Purge)
}

// withLetters has the dead letters' job do a chore and save the log. Then it runs a function on the loop.
func (o *operation) withLetters(ctx context.Context, run func(*logstore.Log) error, then func()) error {
	var failure error
	finished := false
	o.loop.mail.call(func() {
		o.loop.deadLetters.addChore(chore{run, func(err error) { failure, finished = err, true; then() }})
	})
	if err := o.await(ctx, func() bool { return finished }); err != nil {
		return err
	}
	return failure
}

// resend is the state of an operation that resends dead letters.
type resend struct {
	*operation
	guests map[*lane.Guest]*handle // unanswered
	hosted map[*handle]int         // their bytes
	total  int
}

// hostAll goes through the letters, oldest first, and then again through those of tenants that it has passed over.
func (r *resend) hostAll(ctx context.Context, view *logstore.Log) error {
	for {
		passedOver := map[*handle]bool{}
		_, err := view.Sweep(func(entry logstore.Entry) (bool, error) {
			if !r.choosesLetter(entry) {
				return true, nil
			}
			var h *handle
			if err := r.await(ctx, func() bool {
				h = r.laneFor(entry)
				if r.hosted[h] >= laneLetters && r.loop.now.Sub(h.UsedAt()) >= stuckAfter {
					passedOver[h] = true
				}
				return passedOver[h] || r.hasRoom(h)
			}); err != nil || passedOver[h] {
				return false, err
			}
			return true, r.host(entry)
		})
		if err != nil || len(passedOver) == 0 {
			return cmp.Or(err, r.await(ctx, func() bool { return len(r.guests) == 0 }))
		}
		if err := r.await(ctx, func() bool {
			for h := range passedOver {
				if r.hasRoom(h) {
					return true
				}
			}
			return false
		}); err != nil {
			return err
		}
	}
}

func (r *resend) hasRoom(h *handle) bool { return r.hosted[h] < laneLetters && r.total < allLetters }

// letterLane stands in for the folder of a tenant's lane for dead letters.
func letterLane(tenant queuedir.Tenant) string { return "letters of " + string(tenant) }

// laneFor returns the lane that resends a letter, which it creates if need be.
func (r *resend) laneFor(entry logstore.Entry) *handle {
	q, tenant := r.loop.queueFor(otlpwire.Signal(entry.Signal)), queuedir.Tenant(entry.Key)
	name := letterLane(tenant)
	h := q.byFolder[name]
	if h == nil {
		rules := q.rules
		rules.Durable, rules.Thorough, rules.Senders = false, true, r.loop.set.taskSenders()
		h = r.loop.addLane(q, name, &rules)
		h.forLetters, h.parked = true, false
		h.Name(tenant)
	}
	if r.follow(h) {
		h.Resume()
	}
	return h
}

// host reads a letter, and hands it to its lane.
func (r *resend) host(entry logstore.Entry) error {
	e, guest := r.loop, &lane.Guest{Origin: lane.Disk, Batch: logstore.Batch{Meta: entry.Meta}}
	body, err := logstore.Read(e.set.FS, entry)
	guest.Body, guest.Note, guest.Items = body, "", entry.Hi-entry.Lo
	if err == nil && guest.Items < entry.Items {
		guest.Body, err = queuedir.Unpack(entry, body)
		guest.Codec, guest.RawSize = uint8(otlpwire.None), len(guest.Body)
	}
	_, lost := errors.AsType[*format.Damage](err) // or evicted since the count
	if err != nil && !lost && !errors.Is(err, queuedir.ErrUndecodable) {
		return err
	}
	e.mail.call(func() {
		switch {
		case lost:
			r.own.Lost, r.own.Failure = r.own.Lost+int64(guest.Items), err.Error()
			r.acknowledge(entry, nil)
		case err != nil:
			r.own.Refused, r.own.Failure = r.own.Refused+int64(guest.Items), err.Error()
		default:
			h, size := r.laneFor(entry), len(guest.Body)+letterOverhead
			r.guests[guest], r.hosted[h], r.total = h, r.hosted[h]+size, r.total+size
			guest.Done = func() {
				delete(r.guests, guest)
				r.hosted[h], r.total = r.hosted[h]-size, r.total-size
				r.acknowledge(entry, guest.HandedBack)
			}
			h.Host(guest, e.now)
			e.scheduler.touch(h)
		}
	})
	return nil
}

// acknowledge marks a letter's items done, but for those that were handed back, which count from the entry's first.
func (r *resend) acknowledge(entry logstore.Entry, handedBack []otlpwire.Range) {
	for _, kept := range handedBack {
		r.own.Refused += int64(kept.Len())
	}
	handedBack = slices.SortedFunc(slices.Values(handedBack), func(a, b otlpwire.Range) int { return cmp.Compare(a.Lo, b.Lo) })
	r.loop.deadLetters.addChore(chore{run: func(log *logstore.Log) error {
		gone := entry
		for _, kept := range handedBack {
			gone.Hi = entry.Lo + kept.Lo
			log.Ack(gone)
			gone.Lo = entry.Lo + kept.Hi
		}
		gone.Hi = entry.Hi
		log.Ack(gone)
		return nil
	}})
}

// finish takes back the letters that are not being sent, waits for the others, and saves what was achieved.
func (r *resend) finish(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	return cmp.Or(r.await(ctx, func() bool {
		for guest, h := range r.guests {
			guest.Withdrawn = true
			r.loop.scheduler.touch(h)
		}
		return len(r.guests) == 0
	}), r.withLetters(ctx, func(*logstore.Log) error { return nil }, func() {}))
}
