package engine

import (
	"errors"
	"time"

	"github.com/otelcarrier/carrier/internal/logstore"
)

const (
	// keptSegments is how many stay open between reads: two for each signal that is replaying.
	keptSegments = 8
	// maxPrefetch keeps a large batch size or many senders from filling the page cache.
	maxPrefetch = 8 << 20
)

var errDiskHung = errors.New("the disk does not answer")

// read gives up on a disk that does not answer, so that it cannot keep the senders from live
// data. No read is begun until those left behind have returned, which bounds their number.
func (e *Engine) read(entry logstore.Entry) ([]byte, error) {
	if e.hungReads.Load() > 0 {
		return nil, errDiskHung
	}
	type result struct {
		body []byte
		err  error
	}
	results, abandoned := make(chan result), make(chan struct{})
	e.jobs.done.Go(func() { // shutdown waits for it, even once it is abandoned
		body, err := logstore.Read(&e.logFS, entry)
		select {
		case results <- result{body, err}:
		case <-abandoned:
			e.hungReads.Add(-1)
		}
	})
	// A disk that is only slow must get there in the end, so each timeout makes the next longer.
	patience := diskPatience << min(e.slowReads.Load(), 4)
	select {
	case r := <-results:
		return r.body, r.err
	case <-time.After(patience):
		e.slowReads.Add(1)
	case <-e.sends.Done():
	}
	e.hungReads.Add(1)
	close(abandoned)
	return nil, errDiskHung
}

// prefetch warms the stretch of the log that a replaying lane will read ahead next, which is about as long
// as the entries just read. Nothing waits for it, and one at a time for each signal bounds what a hung disk holds.
func (l *lane) prefetch(entries []logstore.Entry) {
	e, q := l.engine, l.queue
	if len(entries) == 0 || l.replaying == 0 || l.window.Failing() || !q.prefetching.CompareAndSwap(false, true) {
		return
	}
	last, length := entries[len(entries)-1], 0
	for _, entry := range entries {
		length += entry.BodySize
	}
	e.jobs.done.Go(func() {
		defer q.prefetching.Store(false)
		logstore.Prefetch(&e.logFS, last, min(length, maxPrefetch))
	})
}
