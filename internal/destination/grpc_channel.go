package destination

import (
	"errors"
	"sync"
	"sync/atomic"

	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
)

var errNotRunning = errors.New("the destination is not running")

// channel is a gRPC connection on which every attempt really tries the backend.
//
// A ClientConn that could not connect fails calls unsent until its own backoff has run out, and
// looks a name up at most every 30 s. Both would add to the engine's backoff, so a failed ClientConn
// is replaced instead. (ResetConnectBackoff does not wait for its result, nor look the name up.)
type channel struct {
	mu   sync.Mutex
	dial func() (*grpc.ClientConn, error)
	conn *sharedConn // nil unless open
}

// sharedConn closes when its last user has left: a backend that is stopping refuses
// new connections while it still answers the calls in flight.
type sharedConn struct {
	*grpc.ClientConn
	users atomic.Int32 // the calls, and the channel while this is its connection
}

func (c *sharedConn) release() {
	if c.users.Add(-1) == 0 {
		_ = c.Close() // fails only when repeated
	}
}

// open starts connecting. dial must not block.
func (c *channel) open(dial func() (*grpc.ClientConn, error)) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.dial = dial
	return c.redial()
}

// acquire returns the connection for one call, after which the caller releases it.
func (c *channel) acquire() (*sharedConn, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.conn == nil {
		return nil, errNotRunning
	}
	if c.conn.GetState() == connectivity.TransientFailure {
		if err := c.redial(); err != nil {
			return nil, err
		}
	}
	c.conn.users.Add(1)
	return c.conn, nil
}

func (c *channel) close() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.replace(nil)
}

func (c *channel) redial() error {
	conn, err := c.dial()
	if err != nil {
		return err
	}
	next := &sharedConn{ClientConn: conn}
	next.users.Store(1)
	c.replace(next)
	return nil
}

func (c *channel) replace(next *sharedConn) {
	if c.conn != nil {
		c.conn.release()
	}
	c.conn = next
}
