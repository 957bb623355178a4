package lane

import (
	"encoding/binary"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

// stage is how far a batch has come.
type stage uint8

const (
	filling stage = iota
	full
	sealing
	sealed
	begun // its items are in the window
)

// batchOverhead is about the memory that a batch takes without its body.
const batchOverhead = 512

// Batch is a run of one lane's items. It is either held, with its records in the ring or its guest waiting,
// or stored as an entry of the log. Once it is sealed, its meta holds a [note].
type Batch struct {
	stage          stage
	meta           logstore.Meta
	unsettled      int
	oldest, newest time.Time
	sent           bool // some of it has been tried

	body     []byte // in meta's codec; a stored batch's is loaded when it is needed
	raw      []byte // the body decompressed, if it has been opened
	parts    []otlpwire.Part
	opening  bool
	neededAt uint64 // the last step that waited for the body
	damage   string
	purged   bool

	// While it is held.
	records     []ringqueue.Record
	ringBytes   int64
	counts      []byte // for its note
	guest       *Guest
	sealedAt    time.Time
	settled     []otlpwire.Range // for the log to know, should it be spilled
	overwritten bool             // its ring space is gone; an attempt under way is its last

	entry *logstore.Entry
}

// items returns the items that the lane has taken on.
func (b *Batch) items() otlpwire.Range {
	if b.entry != nil {
		return otlpwire.Range{Lo: b.entry.Lo, Hi: b.entry.Hi}
	}
	return otlpwire.Range{Hi: b.meta.Items}
}

// deferred reports whether another lane still counts the batch as its own. It is stored before it is
// sent, so that it changes hands all at once.
func (b *Batch) deferred() bool { return b.guest != nil && b.guest.Origin == OtherLane }

// abandoned reports whether a held batch is only waiting for an attempt to end, and must not be spilled.
func (b *Batch) abandoned() bool {
	return b.overwritten || b.purged || b.guest != nil && b.guest.Withdrawn
}

// replayed reports whether the batch comes from the disk, and so falls under the limit on replay.
func (b *Batch) replayed() bool { return b.entry != nil || b.guest != nil && b.guest.Origin == Disk }

// share estimates how much of a size falls to some of the batch's items.
func (b *Batch) share(size, items int) int {
	return int(int64(size) * int64(items) / int64(b.meta.Items))
}

// Record is a client's request in the ring.
type Record struct {
	Ref         ringqueue.Record
	Size, Items int
	Time        int64 // of its acceptance, in Unix nanoseconds
	// Seal has a copy of the payload if its client compressed it, in Codec. Size is then that before compression.
	Seal
	Codec otlpwire.Codec
}

// Add puts a record in the batch that is filling. One that is compressed is a sealed batch by itself.
func (l *Lane) Add(r Record, origin Origin, now time.Time) {
	l.env.Now, l.turns.liveAt = now, now
	l.retiring = ""
	at, b := localTime(r.Time, now), l.filling()
	if b == nil || !l.fits(b, r, at) {
		b = &Batch{oldest: at, newest: at, meta: logstore.Meta{Key: string(l.tenant), Signal: uint8(l.rules.Signal), Codec: uint8(l.rules.Codec)}}
		l.hold(b)
	}
	b.records = append(b.records, r.Ref)
	b.counts = binary.AppendUvarint(b.counts, uint64(r.Items))
	b.meta.RawSize += r.Size
	b.meta.Items += r.Items
	b.unsettled += r.Items
	if at.After(b.newest) {
		b.newest = at
	} else if at.Before(b.oldest) {
		b.oldest = at
	}
	ringBytes := int64(r.Size)
	if r.Body != nil {
		ringBytes, b.meta.Codec = int64(len(r.Body)), uint8(r.Codec)
		l.Sealed(b, r.Seal, now)
	} else if !l.fits(b, Record{Size: l.rules.BatchSize/16 + 1, Items: 1}, at) || !l.rules.Divisible {
		b.stage = full // or so nearly that it is not worth waiting for more
	}
	b.ringBytes += ringBytes
	l.account.ring.add(int64(r.Items), ringBytes)
	l.enter(origin, int64(r.Items))
}

// fits reports whether a record that was accepted at the given time may join a batch.
func (l *Lane) fits(b *Batch, r Record, at time.Time) bool {
	switch rules := l.rules; {
	case r.Body != nil, b.meta.RawSize+r.Size > rules.BatchSize:
		return false
	case rules.BatchItems > 0 && b.meta.Items+r.Items > rules.BatchItems:
		return false
	default:
		// A batch expires by its newest item, so a much younger record would keep the others too long.
		return rules.MaxAge == 0 || at.Sub(b.oldest) <= rules.MaxAge/16
	}
}

// hold puts a batch behind all that the lane holds. Only the last may be filling.
func (l *Lane) hold(b *Batch) {
	if last := l.filling(); last != nil {
		last.stage = full
	}
	l.held = append(l.held, b)
}

// Guest is a batch that is not in the ring. Its owner keeps it until the lane answers, which it
// does once each item is delivered, dead-lettered, synced in the log, or handed back.
type Guest struct {
	logstore.Batch
	Origin Origin
	// Done is for the lane's owner to call with the answer.
	Done func()
	// HandedBack lists the items that the lane did not take on.
	HandedBack []otlpwire.Range
	// Withdrawn says that the owner has stopped waiting: what is not yet being sent is handed back.
	Withdrawn bool
}

// Host puts a guest behind all that the lane holds.
func (l *Lane) Host(g *Guest, now time.Time) {
	l.retiring = ""
	l.hold(&Batch{
		stage: sealed, meta: g.Meta, unsettled: g.Items, body: g.Body, guest: g,
		oldest: localTime(g.Oldest, now), newest: localTime(g.Newest, now), sealedAt: now,
	})
}

func (l *Lane) filling() *Batch {
	if n := len(l.held); n > 0 && l.held[n-1].stage == filling {
		return l.held[n-1]
	}
	return nil
}

// SealJob joins and compresses a batch's records.
type SealJob struct {
	Batch   *Batch
	Records []ringqueue.Record
	Backlog bool // it is likely to wait on disk
}

// seal has the full batches compressed. One that is still filling waits for a free sender (see
// dispatch), unless its ring space is needed: the longer a slow link makes it wait, the larger it grows.
func (l *Lane) seal() {
	if b := l.filling(); b != nil && (l.inTheWay(b) || l.unmirrored(b) || l.Retiring()) {
		b.stage = full
	}
	for _, b := range l.held {
		if b.stage == full && l.env.Phase != Stopping && l.takeWorker() {
			b.stage = sealing
			l.plan.Seal = append(l.plan.Seal, SealJob{b, b.records, l.rules.Durable && (l.window.Failing() || l.log.unread > 0)})
		}
	}
}

func (l *Lane) takeWorker() bool {
	if l.env.Workers <= 0 {
		l.plan.Needs |= Worker
		return false
	}
	l.env.Workers--
	return true
}

// Sealed ends a SealJob.
func (l *Lane) Sealed(b *Batch, seal Seal, now time.Time) {
	b.stage, b.body, b.sealedAt = sealed, seal.Body, now
	b.meta.Oldest, b.meta.Newest = b.oldest.UnixNano(), b.newest.UnixNano()
	b.meta.Note = note{seal.Period, b.counts}.encode()
}

// Seal is the result of a SealJob.
type Seal struct {
	Body   []byte
	Period otlpwire.Period
}

// OpenJob decompresses a batch and finds its parts. Its second half is the result.
type OpenJob struct {
	Batch  *Batch
	Stored logstore.Batch

	Raw   []byte
	Parts []otlpwire.Part
	// Runs has each part's items in the order to send them in, if that is not the order they have.
	Runs [][]otlpwire.Range
	Err  error
}

// Opened ends an OpenJob.
func (l *Lane) Opened(job OpenJob) {
	b := job.Batch
	b.opening = false
	if job.Err != nil {
		b.damage = job.Err.Error()
		return
	}
	b.raw, b.parts = job.Raw, job.Parts
	// The parts of a client's request may have been delivered apart before a crash. Then each stands for itself.
	var counts []byte
	if !l.recovered(b) {
		counts = parseNote(b.meta.Note).counts
	}
	var pieces []delivery.Piece[*Batch]
	record, recordEnd, at := 0, 0, 0
	for i, part := range job.Parts {
		if at >= recordEnd {
			items, n := binary.Uvarint(counts)
			counts = counts[max(n, 0):]
			record, recordEnd = record+1, at+int(items)
		}
		runs := []otlpwire.Range{{Hi: part.Items}}
		if job.Runs != nil {
			runs = job.Runs[i]
		}
		for _, run := range runs {
			pieces = append(pieces, delivery.Piece[*Batch]{
				Lo: at + run.Lo, Hi: at + run.Hi,
				Size:   int(int64(part.End-part.Start) * int64(run.Len()) / int64(part.Items)),
				Source: part.Source, Record: record, Part: i,
			})
		}
		at += part.Items
	}
	l.window.Open(b, pieces)
}

func (l *Lane) recovered(b *Batch) bool { return b.meta.Oldest < l.rules.Started.UnixNano() }

// releaseBatch ends the holding of a batch that is settled or stored.
func (l *Lane) releaseBatch(b *Batch) {
	l.releaseRecords(b)
	l.held = without(l.held, b)
	if b.guest != nil {
		l.plan.Answer = append(l.plan.Answer, b.guest)
		b.guest = nil
	}
}

// forget ends the lane's knowledge of a batch that has left the window.
func (l *Lane) forget(b *Batch) {
	l.begun = without(l.begun, b)
	if b == l.log.sample {
		l.log.sample = nil
	}
}

func (l *Lane) releaseRecords(b *Batch) {
	if b.records != nil {
		l.plan.Release = append(l.plan.Release, b.records...)
		b.records = nil
		l.account.ring.Bytes -= b.ringBytes
	}
}

// unload forgets the bodies that can be had again, if the lane is idle or memory is short.
func (l *Lane) unload() {
	idle := l.senders() == 0 && l.plan.Needs == 0 && l.log.job == nil
	if !idle && !l.env.MemoryFull {
		return
	}
	for _, b := range l.begun {
		if b.neededAt == l.steps {
			continue
		}
		b.raw, b.parts = nil, nil
		if b.entry != nil {
			b.body = nil
		}
	}
}
