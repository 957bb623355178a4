// Package loopback hands out TCP addresses that stay free while their server is down or restarting.
package loopback

import (
	"fmt"
	"math/rand/v2"
	"net"
)

// Below every system's ephemeral range, so that no outgoing connection takes the port meanwhile.
const firstPort, ports = 15000, 15000

// Address is a reserved TCP address on 127.0.0.1.
type Address struct {
	// Holding the UDP port of the same number keeps other testbed processes away, and ends with this one.
	claim net.PacketConn
}

// Reserve finds a free address.
func Reserve() (*Address, error) {
	var err error
	for range 100 {
		var address *Address
		if address, err = reserve(fmt.Sprintf("127.0.0.1:%d", firstPort+rand.IntN(ports))); err == nil {
			return address, nil
		}
	}
	return nil, fmt.Errorf("no free loopback port: %w", err)
}

func reserve(address string) (*Address, error) {
	claim, err := net.ListenPacket("udp", address)
	if err != nil {
		return nil, err
	}
	a := &Address{claim: claim}
	probe, err := a.Listen()
	if err != nil {
		a.Release()
		return nil, err
	}
	return a, probe.Close()
}

// Listen returns a listener that leaves the address free as soon as it is closed.
func (a *Address) Listen() (net.Listener, error) {
	l, err := net.Listen("tcp", a.String())
	if err != nil {
		return nil, err
	}
	return listener{l.(*net.TCPListener)}, nil
}

type listener struct{ *net.TCPListener }

// Close ends the listening first, because a child that is being started holds a copy of the descriptor until its exec.
func (l listener) Close() error {
	if raw, err := l.SyscallConn(); err == nil {
		_ = raw.Control(stopListening) // fails only once it is closed
	}
	return l.TCPListener.Close()
}

// String is the address as host:port.
func (a *Address) String() string { return a.claim.LocalAddr().String() }

// Port is the address's port.
func (a *Address) Port() int { return a.claim.LocalAddr().(*net.UDPAddr).Port }

// Release ends the reservation.
func (a *Address) Release() { _ = a.claim.Close() }
