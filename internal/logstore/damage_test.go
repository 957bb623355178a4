package logstore

import (
	"math"
	"path/filepath"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// scene is a stopped log of three segments with three batches each, of which the first is done.
type scene struct {
	*memfs.FS
	log     *Log
	entries []Entry
}

func (s scene) last() Entry { return s.entries[len(s.entries)-1] }

// within returns the batches that have a byte in [from, to) of a file.
func (s scene) within(path string, from, to int64) []Entry {
	return slices.DeleteFunc(slices.Clone(s.entries), func(e Entry) bool { return e.path() != path || e.end() <= from || e.offset >= to })
}

// outcome is what some damage should lead to.
type outcome struct {
	lost      []Entry
	uncounted bool // nothing is left to tell how many items were lost
	replayed  bool // the batch that was done comes again
	unseen    bool // Verify has nothing to report
}

// survive writes a log, damages it, opens it, appends more, opens it again and counts.
func survive(t *testing.T, damage func(scene) outcome) {
	t.Helper()
	s := scene{FS: memfs.New(1)}
	s.log = open(t, s.FS, 200)
	s.log.next = fixedName
	for id := range 9 {
		s.entries = append(s.entries, store(t, s.log, batch(id, 20))...)
	}
	require.Len(t, s.Files(dir), 3)
	s.log.Ack(s.entries[0])
	require.NoError(t, s.log.Flush())
	out := damage(s)

	var want []Entry
	lost := 0
	for i, e := range s.entries {
		switch {
		case i == 0 && !out.replayed:
		case !slices.Contains(out.lost, e):
			want = append(want, e)
		case !out.uncounted:
			lost += e.Items
		}
	}
	disk := s.Kill()
	seen, err := Verify(disk, dir)
	require.NoError(t, err)
	require.Equal(t, out.unseen, len(seen) == 0, "%v", seen)
	require.Equal(t, lost, lostItems(seen))
	l := open(t, disk, 200)
	requireOnlyRead(t, disk)

	want = append(want, store(t, l, batch(100, 20))...)
	require.NoError(t, l.Flush())
	disk = disk.Kill()
	l = open(t, disk, 200)
	delivered, met := replay(t, l)
	require.Equal(t, itemsOf(want...), itemsOf(delivered...))
	require.Equal(t, lost, lostItems(met))
	requireDrains(t, l, disk)
}

// everyOffset runs survive for each byte of a file.
func everyOffset(t *testing.T, file func(scene) string, damage func(s scene, path string, offset int64) outcome) {
	for offset, size := int64(0), int64(1); offset < size; offset++ {
		survive(t, func(s scene) outcome {
			size = int64(len(s.Bytes(file(s))))
			return damage(s, file(s), offset)
		})
	}
}

func segmentFile(i int) func(scene) string {
	return func(s scene) string { return s.entries[3*i].path() }
}

func TestFlippedBytes(t *testing.T) {
	for segment := range 3 {
		for _, length := range []int64{1, 100} {
			everyOffset(t, segmentFile(segment), func(s scene, path string, offset int64) outcome {
				s.Flip(path, offset, length)
				return outcome{lost: s.within(path, offset, offset+length)}
			})
		}
	}
}

func TestCutSegment(t *testing.T) {
	for segment := range 3 {
		everyOffset(t, segmentFile(segment), func(s scene, path string, offset int64) outcome {
			s.Truncate(path, offset)
			return outcome{lost: s.within(path, offset, math.MaxInt64)}
		})
	}
}

func TestCutLastSegmentWithoutACursor(t *testing.T) {
	everyOffset(t, segmentFile(2), func(s scene, path string, offset int64) outcome {
		s.Truncate(path, offset)
		s.RemoveAll(cursorFile)
		return outcome{lost: s.within(path, offset, math.MaxInt64), uncounted: true, replayed: true, unseen: true}
	})
}

func TestCutThroughBatchesThatAreDone(t *testing.T) {
	survive(t, func(s scene) outcome {
		s.log.Ack(s.last())
		require.NoError(t, s.log.Flush())
		s.Truncate(s.last().path(), s.entries[7].offset)
		s.entries[8] = Entry{} // done, and so neither delivered nor lost
		return outcome{lost: s.entries[7:8]}
	})
}

func TestZeroedTail(t *testing.T) {
	everyOffset(t, segmentFile(2), func(s scene, path string, offset int64) outcome {
		s.Truncate(path, offset)
		s.Truncate(path, 1000)
		return outcome{lost: s.within(path, offset, math.MaxInt64)}
	})
}

func TestPlantedSegments(t *testing.T) {
	for _, number := range []uint64{0, 2, 4, 1 << 40} {
		for _, content := range [][]byte{nil, format.Preamble(format.Version), make([]byte, 5000), noise[:700<<10]} {
			survive(t, func(s scene) outcome {
				s.SetBytes(filepath.Join(dir, segmentName{number: number}.String()), content)
				return outcome{unseen: len(content) <= format.PreambleSize}
			})
		}
	}
}

func TestMisplacedBytesAreNotBelieved(t *testing.T) {
	survive(t, func(s scene) outcome {
		s.SetBytes(s.entries[3].path(), s.Bytes(s.entries[6].path()))
		return outcome{lost: s.entries[3:6]}
	})
	survive(t, func(s scene) outcome {
		b, from, to := s.Bytes(s.entries[3].path()), s.entries[5], s.entries[4]
		copy(b[to.offset:to.end()], b[from.offset:from.end()])
		s.SetBytes(to.path(), b)
		return outcome{lost: []Entry{to}}
	})
}

func TestDamagedCursor(t *testing.T) {
	cursor := func(scene) string { return cursorFile }
	everyOffset(t, cursor, func(s scene, path string, offset int64) outcome {
		s.Flip(path, offset, 1)
		return outcome{replayed: offset >= format.PreambleSize}
	})
	everyOffset(t, cursor, func(s scene, path string, offset int64) outcome {
		s.Truncate(path, offset)
		return outcome{replayed: true, unseen: offset == 0}
	})
	survive(t, func(s scene) outcome {
		s.RemoveAll(cursorFile)
		return outcome{replayed: true, unseen: true}
	})
}

func TestCursorThatPointsPastTheData(t *testing.T) {
	survive(t, func(s scene) outcome {
		for _, seg := range s.log.segments {
			seg.items, seg.done = 1000, intervals{{0, 1000}}
		}
		s.SetBytes(cursorFile, s.log.encodeCursor())
		return outcome{replayed: true, unseen: true}
	})
}

func TestCursorOfAnotherLog(t *testing.T) {
	survive(t, func(s scene) outcome {
		other := open(t, memfs.New(1), 200)
		other.Ack(store(t, other, batch(0, 20), batch(1, 20))[1])
		s.SetBytes(cursorFile, other.encodeCursor())
		return outcome{replayed: true, unseen: true}
	})
}

func TestKillBetweenDeletingASegmentAndSavingTheCursor(t *testing.T) {
	survive(t, func(s scene) outcome {
		s.log.Ack(s.entries[1])
		s.log.Ack(s.entries[2])
		s.SetHook(memfs.Fail(memfs.ErrCrashed, memfs.Create))
		require.ErrorIs(t, s.log.Flush(), memfs.ErrCrashed)
		require.NotContains(t, s.Files(dir), s.entries[0].path())
		return outcome{lost: s.entries[:3], uncounted: true, unseen: true}
	})
}

func TestScanFindsAHeaderAcrossItsWindows(t *testing.T) {
	for _, length := range []int{scanWindow - maxHeaderSize - 60, scanWindow - maxHeaderSize - 50, scanWindow - 100, 3 * scanWindow} {
		disk := memfs.New(1)
		l := open(t, disk, 1<<30)
		long := batch(1, 10)
		long.Key, long.Note = string(noise[:MaxText]), string(noise[:MaxText+1])
		// A segment is a share of its log, so only a large log has large ones.
		l.segments = []*segment{{size: 1 << 30}}
		entries := store(t, l, batch(0, length), long)
		require.Equal(t, entries[0].Segment(), entries[1].Segment())
		disk.Flip(entries[0].path(), entries[0].offset, 1)

		_, err := l.Next()
		require.Equal(t, &format.Damage{Path: entries[0].path(), Offset: format.PreambleSize, Items: 1}, err)
		e, err := l.Next()
		require.NoError(t, err)
		require.Equal(t, entries[1], e)
		require.Len(t, e.Note, MaxText)
	}
}
