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
	// A lane hosts about laneLetters bytes of letters at a time, and all lanes together limits.memory.
	// Each letter counts for letterOverhead more than its body.
	laneLetters, letterOverhead = 1 << 20, 4 << 10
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
				if q := e.queueFor(signal); q != nil {
					q.past.DroppedLetters += items
				}
			}
		}
	})
	if err != nil || o.Purge {
		return err
	}
	r := resend{operation: o, guests: map[*lane.Guest]*handle{}, hosted: map[*handle]int{}}
	err = r.hostAll(ctx, view)
	if err = cmp.Or(r.finish(ctx), err); err != nil {
		return err
	}
	o.count()
	if gone := o.seen.Left - o.seen.Refused; gone > 0 { // they were counted, but hostAll did not come across them
		e.mail.call(func() {
			o.own.Lost, o.own.Failure = o.own.Lost+gone, "Some dead letters gave way to newer ones before their turn."
		})
	}
	return nil
}

func (o *operation) choosesLetter(entry logstore.Entry) bool {
	_, served := o.loop.set.Signals[otlpwire.Signal(entry.Signal)]
	return o.Matches(entry.Meta) && (served || o.Purge)
}

// withLetters has the dead letters' job do a chore. Then it runs a function on the loop.
func (o *operation) withLetters(ctx context.Context, run func(*logstore.Log) error, then func()) error {
	var failure error
	finished := false
	o.loop.mail.call(func() {
		o.loop.deadLetters.addChore(chore{run: run, done: func(err error) { failure, finished = err, true; then() }})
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

	// What the next round must see to.
	passedOver map[*handle]bool
	takenBack  []logstore.Entry
}

// hostAll goes through the letters, oldest first, and then again through those of tenants that it has passed over.
func (r *resend) hostAll(ctx context.Context, view *logstore.Log) error {
	for more := true; more; {
		r.loop.mail.call(func() {
			for _, entry := range r.takenBack {
				view.PutBack(entry)
			}
			r.passedOver, r.takenBack = map[*handle]bool{}, nil
		})
		_, err := view.Sweep(func(entry logstore.Entry) (bool, error) {
			if !r.choosesLetter(entry) {
				return true, nil
			}
			pass := false
			if err := r.await(ctx, func() bool {
				h := r.laneFor(entry)
				if r.resting(h) || r.hosted[h] >= laneLetters && r.loop.now.Sub(h.UsedAt()) >= stuckAfter {
					r.passedOver[h] = true
				}
				if pass = r.passedOver[h]; !pass {
					r.makeRoom()
				}
				return pass || r.hasRoom(h)
			}); err != nil || pass {
				return false, err
			}
			return true, r.host(entry)
		})
		if err != nil {
			return err
		}
		if err := r.await(ctx, func() bool {
			if more = len(r.passedOver) > 0; more {
				r.makeRoom()
			}
			for h := range r.passedOver {
				if r.hasRoom(h) {
					return true
				}
			}
			return !more && len(r.guests) == 0
		}); err != nil {
			return err
		}
	}
	return nil
}

func (r *resend) full() bool { return int64(r.total) >= r.loop.limits.memory }

func (r *resend) hasRoom(h *handle) bool {
	return r.hosted[h] < laneLetters && !r.full() && !r.resting(h)
}

func (r *resend) paused(h *handle) bool { return h.Trouble().Resumes.After(r.loop.now) }

// resting reports whether a lane has given its letters back, and has no use for any until its pause ends.
func (r *resend) resting(h *handle) bool { return r.hosted[h] == 0 && r.paused(h) }

// makeRoom takes back the letters of paused lanes once memory is full, so that no number of stuck tenants holds up another.
func (r *resend) makeRoom() {
	if r.full() {
		r.withdraw(r.paused)
	}
}

// withdraw has the chosen lanes hand back the letters that are not being sent.
func (r *resend) withdraw(chosen func(*handle) bool) {
	for guest, h := range r.guests {
		if chosen(h) {
			guest.Withdrawn = true
			r.loop.scheduler.touch(h)
		}
	}
}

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
		rules.CallersWait = true // whatever the policy, a letter waits out a pause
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
	e, guest := r.loop, &lane.Guest{Origin: lane.Disk, Meta: entry.Meta}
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
				for _, kept := range guest.HandedBack {
					if !guest.Withdrawn {
						r.own.Refused += int64(kept.Len())
						continue
					}
					again := entry
					again.Lo, again.Hi = entry.Lo+kept.Lo, entry.Lo+kept.Hi
					r.passedOver[h], r.takenBack = true, append(r.takenBack, again)
				}
			}
			h.Host(guest, e.now)
			e.scheduler.touch(h)
		}
	})
	return nil
}

// acknowledge marks a letter's items done, but for those that were handed back, which count from the entry's first.
func (r *resend) acknowledge(entry logstore.Entry, handedBack []otlpwire.Range) {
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
		r.withdraw(func(*handle) bool { return true })
		return len(r.guests) == 0
	}), r.withLetters(ctx, (*logstore.Log).Flush, func() {}))
}
