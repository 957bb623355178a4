package backend

import (
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
)

// packetSize is how much one connection reads of a thin link before another has its turn.
const packetSize = 1460

// A link is the network in front of a backend.
type link struct {
	bandwidth *rate.Limiter // of bytes coming in; nil if there is no limit
	silences  atomic.Int64  // a connection works until this changes
}

// Silence makes the open connections drop all that is sent either way, as a NAT does that has lost their state.
// New connections work.
func (b *Backend) Silence() { b.link.silences.Add(1) }

type linkListener struct {
	net.Listener
	link *link
}

func (l linkListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	if err != nil {
		return nil, err
	}
	if l.link.bandwidth != nil {
		// What waits in this buffer has not crossed the link, yet its sender can no longer take it back.
		_ = conn.(*net.TCPConn).SetReadBuffer(16 << 10)
	}
	return linkConn{conn, l.link, l.link.silences.Load()}, nil
}

type linkConn struct {
	net.Conn
	link     *link
	silences int64 // when it was opened
}

func (c linkConn) silent() bool { return c.link.silences.Load() != c.silences }

func (c linkConn) Read(buffer []byte) (int, error) {
	if c.link.bandwidth != nil {
		buffer = buffer[:min(len(buffer), packetSize)]
	}
	n, err := c.Conn.Read(buffer)
	for c.silent() {
		if err != nil {
			return 0, err
		}
		_, err = c.Conn.Read(buffer)
	}
	if c.link.bandwidth != nil {
		time.Sleep(c.link.bandwidth.ReserveN(time.Now(), n).Delay())
	}
	return n, err
}

func (c linkConn) Write(data []byte) (int, error) {
	if c.silent() {
		return len(data), nil
	}
	return c.Conn.Write(data)
}
