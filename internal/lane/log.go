package lane

import (
	"cmp"
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

const (
	// DiskPatience is how long the disk may take over a job before it counts as unusable.
	DiskPatience = 2 * time.Second
	// DiskRetry is the pause after the disk has failed.
	DiskRetry = time.Second
)

// logView is what the lane knows of its log.
type logView struct {
	usage  logstore.Usage // as of the last job
	unread int64          // that, corrected by take and putBack
	taken  int64          // unsettled items that the log has handed out

	job                *LogJob
	since              time.Time
	reserved           int64 // the disk space that the job may add
	loading, appending []*Batch

	// For the next job.
	take, putBack, acks []logstore.Entry
	deliveries          int // requests whose items are among the acks
	unflushed, evict    bool
	purge               Choice

	evictedThrough uint64    // segments up to this number are gone
	lackingSince   time.Time // a spill has been waiting for disk space since then

	wantSample   delivery.Need
	sample       *Batch         // a batch from further on, in the window for scouts only; nothing is read in order while it is out
	sampledAll   bool           // no batch is left to sample
	vouchedUntil logstore.Entry // the last sample that passed

	// After a failure, when to try again.
	readAt, writeAt, flushAt time.Time
}

func (g *logView) items() int64 { return g.unread + g.taken }

func (g *logView) ack(entry logstore.Entry, r otlpwire.Range) {
	entry.Lo, entry.Hi = r.Lo, r.Hi
	g.acks = append(g.acks, entry)
}

// Recover tells a new lane what its log holds.
func (l *Lane) Recover(usage logstore.Usage) {
	l.log.usage, l.log.unread, l.log.unflushed = usage, usage.Unread, true
	l.enter(Disk, usage.Unread)
}

// Stalled reports whether the job on the lane's log has lasted too long.
func (l *Lane) Stalled(now time.Time) bool {
	return l.log.job != nil && now.Sub(l.log.since) >= DiskPatience
}

func (l *Lane) usable(retryAt time.Time) bool {
	return l.rules.Durable && !retryAt.After(l.env.Now) && !l.Stalled(l.env.Now) && (l.log.job != nil || !l.env.DiskStalled)
}

func (l *Lane) readable() bool { return l.usable(l.log.readAt) }
func (l *Lane) writable() bool { return l.usable(l.log.writeAt) }

// LogJob is all that a lane wants from its log at one time, in the order to do it in. Reads come before
// the append, so that no new entry is handed out before the lane has said whether it still holds that batch.
type LogJob struct {
	Take, PutBack, Ack []logstore.Entry
	Load               []logstore.Entry
	Evict              bool
	Purge              Choice
	Read               Tier // the most entries, and about the most bytes before compression
	WithBodies         bool
	Sample             delivery.Need
	Append             []logstore.Batch
}

// Loaded is an entry with its body, if that was asked for, or else the damage that it has met.
type Loaded struct {
	logstore.Entry
	Body   []byte
	Damage *format.Damage
}

// LogResult is what a LogJob achieved. Loaded and Appended may stop short after an error.
type LogResult struct {
	Loaded, Read []Loaded
	Lost         []*format.Damage // unread items that the reading met
	Evicted      uint64           // the segment's number
	EvictedItems int64            // that were unread
	Purged       int64            // likewise
	Appended     []logstore.Entry
	Usage        logstore.Usage
	// A write that failed for lack of space is not among these: Env.Room will say when to try again.
	ReadFailed, WriteFailed, FlushFailed bool
}

// toRead returns how much of the backlog to read. The window is topped up once a quarter of it is free.
func (l *Lane) toRead() Tier {
	if room, most := l.windowRoom(); l.log.unread > 0 && l.log.sample == nil && room.Items >= most.Items/4 && room.Bytes >= most.Bytes/4 {
		return room
	}
	return Tier{}
}

// startLogJob asks for a job on the log, if none is running and there is anything to do.
func (l *Lane) startLogJob() {
	g := &l.log
	if !l.rules.Durable || g.job != nil {
		return
	}
	spill, cost := l.spillable()
	if len(spill) == 0 && cost > 0 {
		l.plan.Room, g.lackingSince, cost = cost, Earlier(g.lackingSince, l.env.Now), 0
	} else if len(spill) > 0 || len(l.held) == 0 {
		g.lackingSince = time.Time{}
	}
	job, load := LogJob{Take: g.take, PutBack: g.putBack, Ack: g.acks, Evict: g.evict}, []*Batch(nil)
	if l.env.Phase != Stopping && !g.readAt.After(l.env.Now) {
		job.Purge = g.purge
		for _, b := range l.begun {
			if b.body == nil && b.neededAt == l.steps {
				job.Load, load = append(job.Load, *b.entry), append(load, b)
			}
		}
		if job.Read = l.toRead(); job.Read != (Tier{}) {
			job.WithBodies = l.Proven() && !l.env.MemoryFull
		} else {
			job.Sample = g.wantSample
		}
	}
	// The cursor is written once as many requests were delivered as are being replayed: a crash then
	// repeats at most twice that many. At shutdown it is written at once.
	flush := len(g.acks) > 0 && (g.deliveries >= l.turns.replaying || l.env.Phase == Stopping) || g.unflushed && !g.flushAt.After(l.env.Now)
	if len(spill)+len(load) == 0 && job.Read == (Tier{}) && job.Sample == delivery.Nothing && !flush && !g.evict && job.Purge == nil {
		return
	}
	if !l.env.DiskWorker {
		l.plan.Needs |= DiskWorker
		return
	}
	for _, b := range spill {
		job.Append = append(job.Append, logstore.Batch{Meta: b.meta, Body: b.body})
	}
	g.job, g.since, g.reserved, g.loading, g.appending = new(job), l.env.Now, cost, load, spill
	g.take, g.putBack, g.acks, g.deliveries, g.evict = nil, nil, nil, 0, false
	l.plan.Log = g.job
}

// Logged ends the LogJob.
func (l *Lane) Logged(result LogResult, now time.Time) {
	g, job := &l.log, l.log.job
	l.env.Now, g.job, g.reserved, g.usage, g.unread = now, nil, 0, result.Usage, result.Usage.Unread

	if g.evictedThrough = max(g.evictedThrough, result.Evicted); result.EvictedItems > 0 {
		l.countDropped(result.EvictedItems, Overwritten, "")
	}
	if result.Purged > 0 {
		l.countDropped(result.Purged, Purged, "")
	}
	if job.Purge != nil && !result.ReadFailed {
		g.purge = nil
	}
	for _, damage := range result.Lost {
		l.countDropped(int64(damage.Items), Damaged, damage.Error())
	}
	for i, loaded := range result.Loaded {
		g.loading[i].load(loaded)
	}
	for _, loaded := range result.Read {
		l.takeStored(loaded, job.Sample != delivery.Nothing)
	}
	for i, entry := range result.Appended {
		l.spilled(g.appending[i], entry)
	}
	for _, entry := range g.take {
		g.unread -= int64(entry.Hi - entry.Lo)
	}
	putBack := g.putBack
	g.loading, g.appending, g.putBack = nil, nil, nil
	for _, entry := range putBack {
		l.putBack(entry)
	}
	if job.Sample != delivery.Nothing || len(result.Appended)+len(result.Read) > 0 {
		g.sampledAll = job.Sample != delivery.Nothing && len(result.Read)+len(result.Appended)+len(result.Lost) == 0 && !result.ReadFailed
	}

	if result.ReadFailed {
		g.readAt = now.Add(DiskRetry)
	}
	if result.WriteFailed {
		g.writeAt = now.Add(DiskRetry)
	}
	if g.unflushed = result.FlushFailed; g.unflushed {
		g.flushAt = now.Add(DiskRetry)
	}
}

func (b *Batch) load(loaded Loaded) {
	if loaded.Damage != nil {
		b.damage = loaded.Damage.Error()
	}
	b.body, b.meta.Codec = loaded.Body, loaded.Codec // the log may hold it in another codec than it was sealed in
}

// takeStored puts an entry that was read in the window.
func (l *Lane) takeStored(loaded Loaded, sample bool) {
	tenant := queuedir.Tenant(loaded.Key)
	if !l.named && (tenant.Folder() == l.folder || tenant.DeferredFolder() == l.folder) {
		l.Name(tenant)
	}
	own := l.owns(loaded.Key)
	if own {
		loaded.Key = string(l.tenant) // one copy serves all
	}
	entry := loaded.Entry
	b := &Batch{
		stage: begun, meta: entry.Meta, entry: &entry, unsettled: entry.Hi - entry.Lo,
		oldest: localTime(entry.Oldest, l.env.Now), newest: localTime(entry.Newest, l.env.Now),
	}
	b.load(loaded)
	l.log.taken += int64(b.unsettled)
	l.begun = append(l.begun, b)
	if !own { // someone has copied its segment here
		l.leave([]delivery.Piece[*Batch]{l.piece(b)}, false, "")
		return
	}
	l.window.Add(l.piece(b))
	if sample {
		l.log.sample = b
	}
}

// putSampleBack makes what is left of the sample unread again, unless a scout has some of it.
func (l *Lane) putSampleBack() {
	b := l.log.sample
	if b == nil {
		return
	}
	left := l.window.Drop(b)
	if len(left) == 0 {
		return
	}
	slices.SortFunc(left, func(a, b otlpwire.Range) int { return cmp.Compare(a.Lo, b.Lo) })
	entry := *b.entry
	entry.Lo = left[0].Lo
	for i, r := range left {
		if entry.Hi = r.Hi; i+1 == len(left) || left[i+1].Lo > r.Hi {
			l.putBack(entry)
			entry.Lo = left[min(i+1, len(left)-1)].Lo
		}
	}
	l.log.sample, l.log.taken = nil, l.log.taken-int64(b.unsettled)
	l.begun = slices.DeleteFunc(l.begun, func(other *Batch) bool { return other == b })
}

func (l *Lane) putBack(entry logstore.Entry) {
	if entry.Segment() <= l.log.evictedThrough {
		l.countDropped(int64(entry.Hi-entry.Lo), Overwritten, "")
	} else {
		l.log.putBack, l.log.unread = append(l.log.putBack, entry), l.log.unread+int64(entry.Hi-entry.Lo)
	}
}
