package lane

import (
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

	runningJob
	nextJob
	unflushed bool   // the cursor could not be written
	purge     Choice // until a job has carried it out

	evictedThrough uint64    // segments up to this number are gone
	lackingSince   time.Time // a spill has been waiting for disk space since then

	wantSample   delivery.Need
	sample       *Batch         // a batch from further on, in the window for scouts only; nothing is read in order while it is out
	vouchedUntil logstore.Entry // the last sample that passed
	walk         walk

	// After a failure, when to try again.
	readAt, writeAt, flushAt time.Time
}

// walk is how far the scouts have come through the log.
type walk struct {
	number uint64         // the window's
	last   logstore.Entry // the next sample follows it
	ended  bool           // no batch is left to sample
}

type runningJob struct {
	job                *LogJob // nil if there is none
	since              time.Time
	reserved           int64 // the disk space that it may add
	loading, appending []*Batch
}

// nextJob is what the log has yet to be told.
type nextJob struct {
	take, putBack, acks []logstore.Entry
	deliveries          int // requests whose items are among the acks
	evict               bool
}

func (g *logView) items() int64 { return g.unread + g.taken }

func (g *logView) evicted(entry logstore.Entry) bool { return entry.Segment() <= g.evictedThrough }

func narrow(entry logstore.Entry, r otlpwire.Range) logstore.Entry {
	entry.Lo, entry.Hi = r.Lo, r.Hi
	return entry
}

// Recover tells a new lane what its log holds.
func (l *Lane) Recover(usage logstore.Usage) {
	l.log.usage, l.log.unread = usage, usage.Unread
	l.log.unflushed = true // an earlier run may have left finished segments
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
	Read               Quota
	WithBodies         bool
	Sample             delivery.Need
	SampleAfter        logstore.Entry
	Append             []logstore.Batch
}

// Quota is a number of batches, and about how many bytes they may have before compression.
type Quota struct{ Batches, Bytes int64 }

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
func (l *Lane) toRead() Quota {
	if l.log.unread == 0 || l.log.sample != nil {
		return Quota{}
	}
	if room, most := l.windowRoom(); room.Batches >= most.Batches/4 && room.Bytes >= most.Bytes/4 {
		return room
	}
	return Quota{}
}

// flushDue reports whether the cursor must be written. That is once as many requests were delivered as
// are being replayed, so that a crash repeats at most twice that many, and at once at shutdown.
func (l *Lane) flushDue() bool {
	g := &l.log
	if g.unflushed && !g.flushAt.After(l.env.Now) {
		return true
	}
	return len(g.acks) > 0 && (g.deliveries >= l.turns.replaying || l.env.Phase == Stopping)
}

// startLogJob asks for a job on the log, if none is running and there is anything to do.
func (l *Lane) startLogJob() {
	g := &l.log
	if !l.rules.Durable || g.job != nil {
		return
	}
	spill, cost := l.chooseSpill()
	job := LogJob{Take: g.take, PutBack: g.putBack, Ack: g.acks, Evict: g.evict}
	var load []*Batch
	if l.env.Phase != Stopping && !g.readAt.After(l.env.Now) {
		for _, b := range l.begun {
			if b.body == nil && b.neededAt == l.steps {
				load = append(load, b)
			}
		}
		job.Purge, job.Read = g.purge, l.toRead()
		if job.Read == (Quota{}) {
			job.Sample, job.SampleAfter = g.wantSample, g.walk.last
		} else {
			job.WithBodies = l.Proven() && !l.env.MemoryFull
		}
	}
	reads := len(load) > 0 || job.Read != (Quota{}) || job.Sample != delivery.Nothing || job.Purge != nil
	if !reads && len(spill) == 0 && !job.Evict && !l.flushDue() {
		return
	}
	if !l.env.DiskWorker {
		l.plan.Needs |= DiskWorker
		return
	}
	for _, b := range load {
		job.Load = append(job.Load, *b.entry)
	}
	for _, b := range spill {
		job.Append = append(job.Append, logstore.Batch{Meta: b.meta, Body: b.body})
	}
	l.plan.Log = new(job)
	g.runningJob = runningJob{l.plan.Log, l.env.Now, cost, load, spill}
	g.nextJob = nextJob{}
}

// Logged ends the LogJob.
func (l *Lane) Logged(result LogResult, now time.Time) {
	l.env.Now = now
	g, ended := &l.log, l.log.runningJob
	g.runningJob = runningJob{}
	g.usage, g.unread = result.Usage, result.Usage.Unread
	g.evictedThrough = max(g.evictedThrough, result.Evicted)

	if result.EvictedItems > 0 {
		l.countDropped(result.EvictedItems, Overwritten, "")
	}
	if result.Purged > 0 {
		l.countDropped(result.Purged, Purged, "")
	}
	if ended.job.Purge != nil && !result.ReadFailed {
		g.purge = nil
	}
	for _, damage := range result.Lost {
		l.countDropped(int64(damage.Items), Damaged, damage.Error())
	}
	for i, loaded := range result.Loaded {
		ended.loading[i].load(loaded)
	}
	sampled := ended.job.Sample != delivery.Nothing
	for _, loaded := range result.Read {
		l.takeStored(loaded, sampled)
		if ended.job.Sample == delivery.Sample && ended.job.SampleAfter == g.walk.last {
			g.walk.last = loaded.Entry
		}
	}
	for i, entry := range result.Appended {
		l.spilled(ended.appending[i], entry)
	}
	// A sample that was put back meanwhile is not in the log's count yet, and its segment may be gone.
	putBack := g.putBack
	g.putBack = nil
	for _, entry := range putBack {
		l.putBack(entry)
	}
	if len(result.Read)+len(result.Appended) > 0 {
		// Scouts pass over what is vouched for. If the newest item is, then so is all the rest.
		g.walk.ended = ended.job.Sample == delivery.Newest && len(result.Appended) == 0 && result.Read[0].Before(g.vouchedUntil)
	} else if sampled {
		g.walk.ended = len(result.Lost) == 0 && !result.ReadFailed
	}

	if result.ReadFailed {
		g.readAt = now.Add(DiskRetry)
	}
	if result.WriteFailed {
		g.writeAt = now.Add(DiskRetry)
	}
	if result.FlushFailed {
		g.flushAt = now.Add(DiskRetry)
	}
	g.unflushed = result.FlushFailed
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
	for _, r := range l.window.Drop(b) {
		l.putBack(narrow(*b.entry, r))
		l.log.taken -= int64(r.Len())
		b.unsettled -= r.Len()
	}
	if b.unsettled == 0 {
		l.forget(b)
	}
}

func (l *Lane) putBack(entry logstore.Entry) {
	items := int64(entry.Hi - entry.Lo)
	if l.log.evicted(entry) {
		l.countDropped(items, Overwritten, "")
		return
	}
	l.log.putBack = append(l.log.putBack, entry)
	l.log.unread += items
}
