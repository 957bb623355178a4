//go:build !linux

package vfs

// Uncache does nothing: only Linux takes the hint for a range.
func (osFile) Uncache(_, _ int64) {}
