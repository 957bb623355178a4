package engine

import (
	"cmp"
	"context"
	"errors"
	"io"
	"time"

	"github.com/otelcarrier/carrier/internal/delivery"
	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// The jobs that lanes ask for. They run off the loop, and see only their input.

// codecs is how the destination wants a body compressed, and how it is best stored.
type codecs struct{ wire, stored otlpwire.Compression }

// seal compresses records straight out of the ring.
func (c codecs) seal(signal otlpwire.Signal, job lane.SealJob) lane.Seal {
	payloads := make([][]byte, len(job.Records))
	for i, r := range job.Records {
		payloads[i] = r.Payload()
	}
	c.wire.Backlog = job.Backlog
	return lane.Seal{Body: c.wire.Compress(signal, payloads...), Period: otlpwire.SamplePeriod(signal, payloads...)}
}

// compact compresses a batch that travels uncompressed, if that makes it smaller.
func (c codecs) compact(b logstore.Batch) logstore.Batch {
	if otlpwire.Codec(b.Codec) == otlpwire.None && c.stored.Codec != otlpwire.None {
		if body := c.stored.Compress(otlpwire.Signal(b.Signal), b.Body); len(body) < len(b.Body) {
			b.Body, b.Codec = body, uint8(c.stored.Codec)
		}
	}
	return b
}

// assemble makes a request's body. As a rule that is a sealed body as it is.
func (c codecs) assemble(r *lane.Request) logstore.Batch {
	batch, signal := logstore.Batch{Meta: r.Meta, Body: r.Body}, otlpwire.Signal(r.Signal)
	if r.Body != nil {
		return batch
	}
	raw := make([][]byte, len(r.Excerpts))
	for i, excerpt := range r.Excerpts {
		raw[i] = excerpt.Raw
		if excerpt.Ranges != nil {
			raw[i], _ = otlpwire.Slice(signal, excerpt.Raw, excerpt.Ranges...) // open has checked the bytes and the counts
		}
		batch.RawSize += len(raw[i])
	}
	batch.Body = raw[0]
	if len(raw) > 1 || c.wire.Codec != otlpwire.None {
		batch.Body = c.wire.Compress(signal, raw...)
	}
	return batch
}

func (c codecs) assembleAll(requests []*lane.Request) (batches []logstore.Batch) {
	for _, r := range requests {
		batches = append(batches, c.assemble(r))
	}
	return batches
}

var errItemCount = errors.New("it holds another number of items")

// open decompresses batches and finds their parts.
func open(signal otlpwire.Signal, jobs []lane.OpenJob) []lane.OpenJob {
	for i := range jobs {
		job, entry := &jobs[i], logstore.Entry{Meta: jobs[i].Stored.Meta, Hi: jobs[i].Stored.Items}
		// After a restart, what is left of one batch can be many entries.
		if last := jobs[max(i-1, 0)]; last.Raw != nil && sameSlice(last.Stored.Body, job.Stored.Body) {
			job.Raw, job.Parts, job.Runs, job.Err = last.Raw, last.Parts, last.Runs, last.Err
			continue
		}
		if job.Raw, job.Err = queuedir.Unpack(entry, job.Stored.Body); job.Err != nil {
			continue
		}
		parts, err := otlpwire.Parts(signal, job.Raw)
		items := 0
		for _, part := range parts {
			items += part.Items
			if signal == otlpwire.Metrics {
				job.Runs = append(job.Runs, otlpwire.ByTime(job.Raw[part.Start:part.End]))
			}
		}
		job.Parts = parts
		if items != entry.Items {
			job.Err = queuedir.Undecodable(entry, cmp.Or(err, errItemCount))
		}
	}
	return jobs
}

func sameSlice(a, b []byte) bool { return len(a) > 0 && len(b) > 0 && &a[0] == &b[0] }

type sendJob struct {
	request     *lane.Request
	codecs      codecs
	destination destination.Destination
	timeout     time.Duration
	onAttempt   func(Attempt)
}

// run returns nil if the end of sends cut the attempt short.
func (j sendJob) run(sends context.Context) *reply.Outcome {
	batch := j.codecs.assemble(j.request)
	j.request.RawSize = batch.RawSize
	req := destination.Request{Signal: otlpwire.Signal(batch.Signal), Body: batch.Body, Metadata: queuedir.Tenant(batch.Key).Metadata()}
	ctx, start := sends, time.Now()
	if j.timeout > 0 {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, j.timeout)
		defer cancel()
	}
	outcome := j.destination.Send(ctx, req)
	if j.onAttempt != nil {
		j.onAttempt(Attempt{req.Signal, outcome.Kind(), max(start.Sub(time.Unix(0, j.request.Oldest)), 0), time.Since(start)})
	}
	if sends.Err() != nil && outcome.Verdict != reply.Delivered {
		return nil
	}
	return &outcome
}

// logUser has a lane's log for the length of a job.
type logUser struct {
	log         *logstore.Log // nil if it has yet to be opened
	fs          vfs.FS
	dir         string
	segmentSize int64
	codecs      codecs
}

type logOutcome struct {
	lane.LogResult
	log           *logstore.Log
	err, writeErr error
}

func (u logUser) run(job *lane.LogJob) (out logOutcome) {
	if u.log == nil {
		if u.log, out.err = logstore.Open(u.fs, u.dir, u.segmentSize); out.err != nil {
			out.WriteFailed = true
			return out
		}
	}
	for _, entry := range job.Take {
		u.log.Take(entry)
	}
	for _, entry := range job.PutBack {
		u.log.PutBack(entry)
	}
	for _, entry := range job.Ack {
		u.log.Ack(entry)
	}
	var evictErr error
	if job.Evict {
		out.Evicted, out.EvictedItems, evictErr = u.log.Evict()
	}
	readErr := u.read(job, &out.LogResult)
	if len(job.Append) > 0 {
		batches := make([]logstore.Batch, len(job.Append))
		for i, b := range job.Append {
			batches[i] = u.codecs.compact(b)
		}
		out.Appended, out.writeErr = u.log.Append(batches)
	}
	flushErr := u.log.Flush()
	out.ReadFailed, out.FlushFailed = readErr != nil, flushErr != nil
	out.WriteFailed = out.writeErr != nil && !vfs.IsFull(out.writeErr)
	out.log, out.Usage = u.log, u.log.Usage()
	out.err = cmp.Or(evictErr, readErr, out.writeErr, flushErr)
	return out
}

func (u logUser) purge(chosen lane.Choice, out *lane.LogResult) (err error) {
	out.Lost, err = u.log.Sweep(func(entry logstore.Entry) (bool, error) {
		if !chosen(entry.Meta) {
			return false, nil
		}
		out.Purged += int64(entry.Hi - entry.Lo)
		return true, nil
	})
	return err
}

// read makes one sequential pass, after another for a purge.
func (u logUser) read(job *lane.LogJob, out *lane.LogResult) error {
	if job.Purge != nil {
		if err := u.purge(job.Purge, out); err != nil {
			return err
		}
	}
	reader := u.log.Reader()
	defer reader.Close()
	var last lane.Loaded
	load := func(entry logstore.Entry) (err error) {
		if last.Body == nil || !last.SameBatch(entry) {
			last.Body, err = reader.Body(entry)
		}
		last.Entry = entry
		if last.Damage, _ = errors.AsType[*format.Damage](err); last.Damage != nil {
			return nil
		}
		return err
	}
	for _, entry := range job.Load {
		if err := load(entry); err != nil {
			return err
		}
		out.Loaded = append(out.Loaded, last)
	}
	next, left := reader.Next, job.Read
	switch job.Sample {
	case delivery.Sample:
		next, left = func() (logstore.Entry, error) { return reader.After(job.SampleAfter) }, lane.Quota{Batches: 1, Bytes: 1}
	case delivery.Newest:
		next, left = reader.Newest, lane.Quota{Batches: 1, Bytes: 1}
	default:
	}
	for ; left.Batches > 0 && left.Bytes > 0; left.Batches-- {
		entry, err := next()
		if damage, ok := errors.AsType[*format.Damage](err); ok {
			out.Lost = append(out.Lost, damage)
			continue
		} else if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		out.Read = append(out.Read, lane.Loaded{Entry: entry})
		left.Bytes -= int64(entry.RawSize) * int64(entry.Hi-entry.Lo) / int64(entry.Items)
		if job.WithBodies {
			if err := load(entry); err != nil {
				return err
			}
			out.Read[len(out.Read)-1] = last
		}
	}
	return nil
}
