package engine

// mailbox is how other goroutines reach the loop.
type mailbox struct {
	events  chan func()   // run by the loop
	closing chan struct{} // closed when admission ends
	stopped chan struct{} // closed when the loop has ended, after which its state is read-only
}

func newMailbox() *mailbox {
	return &mailbox{events: make(chan func(), 64), closing: make(chan struct{}), stopped: make(chan struct{})}
}

// post has the loop run an event, unless it has ended.
func (m *mailbox) post(event func()) {
	select {
	case m.events <- event:
	case <-m.stopped:
	}
}

// call is post, but waits, and reports whether the event ran.
func (m *mailbox) call(event func()) bool {
	ran := make(chan struct{})
	m.post(func() {
		event()
		close(ran)
	})
	select {
	case <-ran:
	case <-m.stopped:
	}
	return isClosed(ran)
}

func isClosed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}
