package logstore

import "sync"

// readers counts the calls of Read that may have a segment open.
type readers struct {
	mu    sync.Mutex
	count int
	gone  chan struct{} // while the log waits for them
}

func (r *readers) enter() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.count++
}

func (r *readers) leave() {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.count--; r.count == 0 && r.gone != nil {
		close(r.gone)
		r.gone = nil
	}
}

func (r *readers) wait() {
	gone := make(chan struct{})
	r.mu.Lock()
	r.count, r.gone = r.count+1, gone
	r.mu.Unlock()
	r.leave() // in case there is no other
	<-gone
}
