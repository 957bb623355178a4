package lane

import (
	"time"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Totals counts what became of items. Over a tenant's lanes, after any step:
//
//	Accepted + Recovered = Delivered + Ring.Items + Log.Items + DeadLettered + Σ Dropped
type Totals struct {
	Accepted     int64
	Recovered    int64 // found on disk
	Delivered    int64
	DeadLettered int64
	Dropped      [len(DropReasons)]int64 // by DropReason
	Spilled      int64                   // written to the log
	Replayed     int64                   // delivered from the log
	Retries      int64                   // requests, not items: attempts that failed
	// DroppedLetters is the part of Dropped that had been dead letters.
	DroppedLetters int64
}

// Lost returns the items that were dropped, for any reason.
func (t Totals) Lost() (items int64) {
	for _, n := range t.Dropped {
		items += n
	}
	return items
}

// GivenUp returns the items that became dead letters or were dropped. An item that met both fates counts once.
func (t Totals) GivenUp() int64 { return t.DeadLettered + t.Lost() - t.DroppedLetters }

// Discard counts items that were found on disk, and dropped before any lane took them on.
func (t *Totals) Discard(items int64, reason DropReason, detail string) Notice {
	t.Recovered += items
	t.Dropped[reason] += items
	return Notice{Dropped, items, reason, detail}
}

func (t *Totals) add(o Totals) {
	t.Accepted += o.Accepted
	t.Recovered += o.Recovered
	t.Delivered += o.Delivered
	t.DeadLettered += o.DeadLettered
	t.Spilled += o.Spilled
	t.Replayed += o.Replayed
	t.Retries += o.Retries
	t.DroppedLetters += o.DroppedLetters
	for reason, n := range o.Dropped {
		t.Dropped[reason] += n
	}
}

// Tier is what the ring or the log holds. An item is in one tier at a time.
type Tier struct {
	Items int64
	Bytes int64 // before compression in the ring; as stored in the log
}

func (t *Tier) add(items, bytes int64) {
	t.Items += items
	t.Bytes += bytes
}

// DropReason says why items were lost.
type DropReason uint8

// The reasons for a drop.
const (
	Overwritten DropReason = iota // made room for newer data
	Expired                       // older than MaxAge
	Damaged                       // their bytes failed a checksum, or their file is gone
	Rejected                      // left out of a partial success
	Refused                       // refused for good, with no room among the dead letters
	Shutdown                      // unsent at the end, in a lane that is not durable
	Purged                        // deleted by an operator
)

// DropReasons lists every reason.
var DropReasons = [...]DropReason{Overwritten, Expired, Damaged, Rejected, Refused, Shutdown, Purged}

func (r DropReason) String() string {
	return [...]string{"overwritten", "expired", "damaged", "rejected", "refused", "shutdown", "purged"}[r]
}

// Notice is something that an operator may want to hear of.
type Notice struct {
	Kind   NoticeKind
	Items  int64
	Reason DropReason // of a drop
	Detail string
}

// NoticeKind tells notices apart.
type NoticeKind uint8

// The kinds of notice.
const (
	Dropped NoticeKind = iota
	DeadLettered
	Spilled
	Warned // the backend took the data with a warning
)

// Origin says where items come from, and so what they count as when a lane takes them on.
type Origin uint8

// The origins.
const (
	Client    Origin = iota // accepted
	Disk                    // recovered
	OtherLane               // counted there already
)

type account struct {
	Totals
	inherited Totals
	ring      Tier
	usedAt    time.Time
}

// Inherit takes over from the tenant's other lane, which has ended, so that the tenant's totals still add up.
func (l *Lane) Inherit(other *Lane) {
	l.Name(other.tenant)
	l.account.inherited.add(other.Stats().Totals)
}

// OwnTotals returns the lane's totals without those that it has inherited.
func (l *Lane) OwnTotals() Totals { return l.account.Totals }

// enter counts items that the lane takes on.
func (l *Lane) enter(origin Origin, items int64) {
	l.account.usedAt = l.env.Now
	switch origin {
	case Client:
		l.account.Accepted += items
	case Disk:
		l.account.Recovered += items
	case OtherLane:
	}
}

func (l *Lane) countDelivered(items, rejected int64, replayed bool, detail string) {
	l.account.Delivered += items - rejected
	if replayed {
		l.account.Replayed += items - rejected
	}
	if replayed && !l.rules.Durable { // without a log, only dead letters come from the disk
		l.account.DroppedLetters += rejected
	}
	if rejected > 0 {
		l.countDropped(rejected, Rejected, detail)
	} else if detail != "" {
		l.notify(Notice{Kind: Warned, Detail: detail})
	}
}

func (l *Lane) countDeadLettered(items int64, detail string) {
	l.account.DeadLettered += items
	l.notify(Notice{Kind: DeadLettered, Items: items, Detail: detail})
}

func (l *Lane) countDropped(items int64, reason DropReason, detail string) {
	l.account.Dropped[reason] += items
	l.notify(Notice{Dropped, items, reason, detail})
}

func (l *Lane) notify(n Notice) { l.plan.Notices = append(l.plan.Notices, n) }

// settle ends the lane's duty for items of a batch. Its caller counts what became of them.
// A guest's items are taken on only now, unless they are handed back.
func (l *Lane) settle(b *Batch, r otlpwire.Range, handBack bool) {
	items := int64(r.Len())
	b.unsettled -= r.Len()
	l.account.usedAt = l.env.Now
	switch {
	case b.entry != nil:
		l.log.taken -= items
		l.log.acks = append(l.log.acks, narrow(*b.entry, r))
	case b.guest == nil:
		l.account.ring.Items -= items
	case handBack:
		b.guest.HandedBack = append(b.guest.HandedBack, r)
	default:
		l.enter(b.guest.Origin, items)
	}
	if b.entry == nil {
		b.settled = append(b.settled, r)
	}
	if b.unsettled == 0 {
		l.releaseBatch(b)
		l.forget(b)
	}
}

// drop settles items as lost. A guest's are not lost: its owner still has them.
func (l *Lane) drop(b *Batch, r otlpwire.Range, reason DropReason, detail string) {
	if b.guest == nil {
		l.countDropped(int64(r.Len()), reason, detail)
	}
	l.settle(b, r, true)
}

// countSpilled moves a held batch's unsettled items to the log's account.
func (l *Lane) countSpilled(b *Batch) {
	items := int64(b.unsettled)
	if b.guest == nil {
		l.account.ring.Items -= items
	} else {
		l.enter(b.guest.Origin, items)
	}
	l.account.Spilled += items
	l.notify(Notice{Kind: Spilled, Items: items})
}

// Stop is the lane's last step. It counts what will not be there at the next start, and hands the guests back.
func (l *Lane) Stop() Plan {
	for _, r := range l.leaving {
		for _, p := range r.pieces {
			if l.overwritten(p.Batch) {
				l.drop(p.Batch, p.Range, Overwritten, "")
			}
		}
	}
	for _, b := range l.held {
		if b.guest != nil && !b.deferred() {
			b.guest.HandedBack = []otlpwire.Range{b.items()}
			l.plan.Answer = append(l.plan.Answer, b.guest)
		}
	}
	if !l.rules.Durable {
		l.account.Dropped[Shutdown] += l.account.ring.Items
		l.account.ring, l.held, l.begun = Tier{}, nil, nil
	}
	return l.plan
}
