//go:build !linux

package collector

import (
	"errors"
	"fmt"
	"os/exec"
)

// DieWithParent needs Linux. Elsewhere a child outlives a parent that ends without killing it.
func DieWithParent(*exec.Cmd) {}

func command(program string, args ...string) *exec.Cmd { return exec.Command(program, args...) }

// HandlesSignals needs Linux to know better.
func HandlesSignals(int) bool { return true }

// UsageOf needs Linux.
func UsageOf(int) (Usage, error) {
	return Usage{}, fmt.Errorf("measuring a process needs Linux: %w", errors.ErrUnsupported)
}
