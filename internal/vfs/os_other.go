//go:build !linux

package vfs

// Uncache does nothing: only Linux takes the hint.
func (osFile) Uncache(int64) {}
