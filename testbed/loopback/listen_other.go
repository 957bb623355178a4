//go:build !linux

package loopback

// stopListening needs Linux. Elsewhere a socket listens until its last descriptor is closed.
func stopListening(uintptr) {}
