package vfs

import (
	"bytes"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
)

// badFile is eight blocks of ones, of which some cannot be read.
type badFile struct {
	File
	bad    func(block int64) bool
	cached bool // the first block reads whatever the disk does
}

var ones = bytes.Repeat([]byte{1}, 8*BlockSize)

func (f *badFile) Uncache(int64) { f.cached = false }

func (f *badFile) ReadAt(b []byte, offset int64) (int, error) {
	for block := offset / BlockSize; block*BlockSize < offset+int64(len(b)); block++ {
		if (block > 0 || !f.cached) && f.bad(block) {
			return 0, syscall.EIO
		}
	}
	return bytes.NewReader(ones).ReadAt(b, offset)
}

func TestSalvageZeroesOnlyBadBlocks(t *testing.T) {
	for _, bad := range [][]int64{{0}, {3}, {0, 1, 2}, {0, 7}} {
		want := slices.Clone(ones)
		for _, block := range bad {
			clear(want[block*BlockSize:][:BlockSize])
		}
		b := slices.Clone(ones[100:])
		require.NoError(t, Salvage(&badFile{bad: func(block int64) bool { return slices.Contains(bad, block) }}, b, 100))
		require.Equal(t, want[100:], b)
	}
}

func TestSalvageTakesNoOutageForDamage(t *testing.T) {
	b := make([]byte, 10)
	require.ErrorIs(t, Salvage(&badFile{bad: func(int64) bool { return true }, cached: true}, b, 2*BlockSize), syscall.EIO)

	failures := 4
	require.NoError(t, Salvage(&badFile{bad: func(block int64) bool {
		if block == 2 {
			failures--
		}
		return block == 2 && failures >= 0
	}}, b, 2*BlockSize))
	require.Equal(t, ones[:10], b)
}
