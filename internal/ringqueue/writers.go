package ringqueue

import (
	"fmt"
	"sync/atomic"
	"time"
)

const (
	// maxWriters bounds the threads that a hung disk can hold.
	maxWriters = 512
	// stallAfter is how long mirror writes may all stand still before new ones are turned away.
	stallAfter = 500 * time.Millisecond
)

var (
	errStalled  = fmt.Errorf("%w: the disk does not answer", ErrMirror)
	errNoMirror = fmt.Errorf("%w: it could not be created", ErrMirror)
)

// epoch makes readings of the monotonic clock fit an atomic word.
var epoch = time.Now()

// writerLimit counts the producers inside a mirror write, which no context can interrupt.
type writerLimit struct {
	inside atomic.Int32
	// since is when the first writer entered after the last one left, or 0. That writer is still inside.
	since atomic.Int64
}

func (w *writerLimit) stalled() bool {
	since := w.since.Load()
	return since != 0 && time.Since(epoch)-time.Duration(since) > stallAfter
}

func (w *writerLimit) enter() bool {
	if w.inside.Add(1) > maxWriters {
		w.inside.Add(-1)
		return false
	}
	w.since.CompareAndSwap(0, int64(time.Since(epoch))|1)
	return true
}

func (w *writerLimit) leave() {
	w.since.Store(0)
	w.inside.Add(-1)
}
