package lane

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/config/configretry"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

const (
	itemSize   = 100
	batchItems = 10 // fill a batch
	grace      = 300 * time.Millisecond
)

var (
	delivered   = reply.Outcome{}
	unreachable = reply.Outcome{Verdict: reply.Unreachable, Reason: "no connection"}
	unavailable = reply.Outcome{Verdict: reply.Unavailable, Reason: "503"}
	invalid     = reply.Outcome{Verdict: reply.Invalid, Reason: "400"}
)

// owner stands in for the engine. It has no goroutine: a job ends when the test says so.
type owner struct {
	*Lane
	t     *testing.T
	given Env
	store *logstore.Log
	start time.Time

	last           Plan
	sends, moves   []*Request // that have not ended
	logJob         *LogJob    // likewise
	diskHangs      bool       // run leaves the job on the log unfinished
	bodiesDamaged  bool
	movedOut       int64 // items that went to another lane, less those that came from one
	droppedNotices [len(DropReasons)]int64
}

type option func(*Rules)

func withOrder(order delivery.Order) option { return func(r *Rules) { r.Order = order } }
func withMaxAge(age time.Duration) option   { return func(r *Rules) { r.MaxAge = age } }
func inMemory(r *Rules)                     { r.Durable = false }
func callersMustNotWait(r *Rules)           { r.CallersWait = false }

func newOwner(t *testing.T, options ...option) *owner {
	now := time.Unix(1e6, 0)
	rules := &Rules{
		Senders: 4, Divisible: true, BatchSize: batchItems * itemSize, Timeout: 30 * time.Second,
		Retry:  configretry.BackOffConfig{InitialInterval: 5 * time.Second, MaxInterval: 5 * time.Second, Multiplier: 1},
		Signal: otlpwire.Logs, FlushTimeout: 200 * time.Millisecond, Started: now, Durable: true, Grace: grace, CallersWait: true,
	}
	for _, change := range options {
		change(rules)
	}
	store, err := logstore.Open(memfs.New(1), "/lane", 1) // a segment for each batch
	require.NoError(t, err)
	o := &owner{
		Lane: New(rules, queuedir.Tenant("").Folder(), now), t: t, store: store, start: now,
		given: Env{Now: now, Senders: 4, Workers: 2, DiskWorker: true, ReplayTurn: true, Room: 1 << 30},
	}
	o.Name("")
	return o
}

func (o *owner) add(items int) {
	o.Add(Record{Size: items * itemSize, Items: items, Time: o.given.Now.UnixNano()}, Client, o.given.Now)
}

func (o *owner) batch(items int) logstore.Batch {
	at := o.given.Now.UnixNano()
	return logstore.Batch{
		Items: items, RawSize: items * itemSize, Oldest: at, Newest: at,
		Body: make([]byte, items*itemSize),
	}
}

// visit is a guest, with what its owner has heard of it.
type visit struct {
	Guest
	answers int
}

func (o *owner) host(origin Origin) *visit {
	v := &visit{Batch: o.batch(batchItems), Origin: origin}
	v.Done = func() {
		v.answers++
		if origin == OtherLane && v.HandedBack == nil {
			o.movedOut -= batchItems
		}
	}
	o.Host(&v.Guest, o.given.Now)
	return v
}

func (v *visit) String() string {
	switch {
	case v.answers != 1:
		return fmt.Sprint(v.answers, " answers")
	case v.HandedBack != nil:
		return "handed back"
	}
	return "taken"
}

// backlog starts a new lane with full batches of a tenant in its log.
func (o *owner) backlog(batches int, tenant string) {
	b := o.batch(batchItems)
	b.Key = tenant
	for range batches {
		_, err := o.store.Append([]logstore.Batch{b})
		require.NoError(o.t, err)
	}
	o.Recover(o.store.Usage())
}

// step takes one step, checks the books, and describes the plan.
func (o *owner) step() string {
	o.t.Helper()
	plan := o.Step(o.given)
	o.follow(plan)
	return describe(plan)
}

func (o *owner) follow(plan Plan) {
	o.t.Helper()
	o.last = plan
	o.sends, o.moves = append(o.sends, plan.Send...), append(o.moves, plan.Move...)
	if plan.Log != nil {
		require.Nil(o.t, o.logJob, "one job on the log at a time")
		o.logJob = plan.Log
	}
	for _, guest := range plan.Answer {
		guest.Done()
	}
	for _, n := range plan.Notices {
		if n.Kind == Dropped {
			o.droppedNotices[n.Reason] += n.Items
		}
	}
	o.requireBooks()
}

func describe(plan Plan) string {
	var words []string
	say := func(n int, what string) {
		if n > 0 {
			words = append(words, fmt.Sprint(what, " ", n))
		}
	}
	say(len(plan.Seal), "seal")
	say(len(plan.Open), "open")
	for _, r := range plan.Send {
		say(r.Items, "send")
	}
	for _, r := range plan.Move {
		say(r.Items, "move")
	}
	if job := plan.Log; job != nil {
		say(len(job.Ack), "ack")
		say(len(job.Load), "load")
		say(len(job.Append), "append")
		if job.Read.Batches > 0 {
			words = append(words, "read")
		}
	}
	say(len(plan.Release), "release")
	for i, name := range []string{"a sender", "a turn", "a worker", "a disk worker"} {
		if plan.Needs&(1<<i) != 0 {
			words = append(words, "needs "+name)
		}
	}
	if plan.Room > 0 {
		words = append(words, "needs room")
	}
	return strings.Join(words, ", ")
}

// finishJobs ends the jobs of the last plan, but for its requests, and reports whether there were any.
func (o *owner) finishJobs() bool {
	plan, usesLog := o.last, o.logJob != nil && !o.diskHangs
	o.last.Seal, o.last.Open = nil, nil
	for _, job := range plan.Seal {
		o.Sealed(job.Batch, Seal{Body: make([]byte, job.Batch.meta.RawSize)}, o.given.Now)
	}
	for _, job := range plan.Open {
		job.Raw, job.Parts = job.Stored.Body, []otlpwire.Part{{End: job.Stored.RawSize, Items: job.Stored.Items, Source: 1}}
		o.Opened(job)
	}
	if usesLog {
		job := o.logJob
		o.logJob = nil
		o.Logged(o.useLog(job), o.given.Now)
	}
	return usesLog || len(plan.Seal)+len(plan.Open) > 0
}

func (o *owner) useLog(job *LogJob) (result LogResult) {
	for _, entry := range job.Take {
		o.store.Take(entry)
	}
	for _, entry := range job.PutBack {
		o.store.PutBack(entry)
	}
	for _, entry := range job.Ack {
		o.store.Ack(entry)
	}
	var err error
	if job.Evict {
		result.Evicted, result.EvictedItems, err = o.store.Evict()
		require.NoError(o.t, err)
	}
	for _, entry := range job.Load {
		loaded := Loaded{Entry: entry, Body: make([]byte, entry.BodySize)}
		if o.bodiesDamaged {
			loaded.Body, loaded.Damage = nil, &format.Damage{}
		}
		result.Loaded = append(result.Loaded, loaded)
	}
	reader := o.store.Reader()
	next, most := reader.Next, min(job.Read.Batches, job.Read.Bytes/(batchItems*itemSize))
	switch job.Sample {
	case delivery.Sample:
		next, most = func() (logstore.Entry, error) { return reader.After(job.SampleAfter) }, 1
	case delivery.Newest:
		next, most = reader.Newest, 1
	default:
	}
	for range most {
		entry, err := next()
		if errors.Is(err, io.EOF) {
			break
		}
		require.NoError(o.t, err)
		result.Read = append(result.Read, Loaded{Entry: entry})
	}
	reader.Close()
	result.Appended, err = o.store.Append(job.Append)
	require.NoError(o.t, errors.Join(err, o.store.Flush()))
	result.Usage = o.store.Usage()
	return result
}

// run steps until the lane waits for a reply, a shared thing or a later time.
func (o *owner) run() {
	o.t.Helper()
	for range 1000 {
		o.step()
		if !o.finishJobs() && !o.last.WakeAt.Equal(o.given.Now) {
			return
		}
	}
	require.FailNow(o.t, "the lane never comes to rest")
}

// pass lets time go by. The lane steps only when it has asked to, so a time that it fails to name is missed.
func (o *owner) pass(d time.Duration) {
	o.t.Helper()
	end := o.given.Now.Add(d)
	for !o.last.WakeAt.IsZero() && !o.last.WakeAt.After(end) {
		o.given.Now = o.last.WakeAt
		o.run()
	}
	o.given.Now = end
}

// answer ends the oldest request in flight.
func (o *owner) answer(outcome reply.Outcome) {
	o.t.Helper()
	require.NotEmpty(o.t, o.sends, "no request is in flight")
	r := o.sends[0]
	o.sends = o.sends[1:]
	o.Sent(r, &outcome, time.Millisecond, o.given.Now)
	o.run()
}

// serve answers every request for some time, and skips the pauses between them.
func (o *owner) serve(d time.Duration, backend func(*Request) reply.Outcome) {
	o.t.Helper()
	o.run()
	for end := o.given.Now.Add(d); o.given.Now.Before(end); o.pass(100 * time.Millisecond) {
		for n := 0; len(o.sends) > 0; n++ {
			require.Less(o.t, n, 10_000, "the lane never stops sending")
			o.answer(backend(o.sends[0]))
		}
	}
}

func always(outcome reply.Outcome) func(*Request) reply.Outcome {
	return func(*Request) reply.Outcome { return outcome }
}

// finishMoves ends the moves, and those that follow from that.
func (o *owner) finishMoves(stored bool) {
	for len(o.moves) > 0 {
		r := o.moves[0]
		o.moves = o.moves[1:]
		o.Moved(r, stored, o.given.Now)
		if stored && !r.DeadLetter {
			o.movedOut += int64(r.Items)
		}
		o.run()
	}
}

// fail leaves a new lane paused, with one batch.
func (o *owner) fail() {
	o.add(batchItems)
	o.run()
	o.answer(unreachable)
	require.True(o.t, o.Trouble().Paused)
}

// refuseOne has the backend fail one client's single item, while other requests pass, until the lane gives it up.
func (o *owner) refuseOne(outcome reply.Outcome) (others int64) {
	o.add(1)
	bad := o.held[0]
	for ; len(o.moves) == 0 && o.Stats().Lost() == 0; others += batchItems {
		require.Less(o.t, others, int64(100*batchItems), "the item was never given up")
		o.add(batchItems)
		o.serve(time.Second, func(r *Request) reply.Outcome {
			if r.pieces[0].Batch == bad || r.pieces[len(r.pieces)-1].Batch == bad {
				return outcome
			}
			return delivered
		})
	}
	return others
}

// requireBooks checks the lane's account, and that each drop was announced.
func (o *owner) requireBooks() {
	o.t.Helper()
	s := o.Stats()
	require.Equal(o.t, s.Accepted+s.Recovered-o.movedOut, s.Delivered+s.Ring.Items+s.Log.Items+s.DeadLettered+s.Lost(), "%+v", s)
	require.GreaterOrEqual(o.t, min(s.Ring.Items, s.Ring.Bytes, o.log.unread, o.log.taken), int64(0))
	s.Dropped[Shutdown] = 0 // the owner announces that
	require.Equal(o.t, s.Dropped, o.droppedNotices)
}

func dropped(reason DropReason, items int64) (all [len(DropReasons)]int64) {
	all[reason] = items
	return all
}
