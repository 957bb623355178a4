package ringqueue

import (
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// FuzzMirror recovers any checkpoint and any data. Where the input asks, it makes their checksums
// hold, so that wild positions and lengths reach the code behind them.
func FuzzMirror(f *testing.F) {
	const cells, capacity = 12, 12 * cellSize
	g := open(f, memfs.New(1), oneShard(cells)).nearWraparound(newRand(1))
	g.put(sized(1, 3), sized(2, 2), sized(3, 4))
	g.Release(g.drain()[1])
	require.NoError(f, g.Checkpoint())
	file := g.disk.Bytes(g.mirror().path)
	for _, signed := range []uint32{0, 0x555555, 1<<32 - 1} {
		f.Add(file[checkpointOffset(capacity, 1):][:checkpointHeaderSize+1], file[dataOffset(capacity):], signed)
	}
	name := mirrorName{1, capacity, 7}

	f.Fuzz(func(t *testing.T, noteBytes, data []byte, signed uint32) {
		file := make([]byte, mirrorLength(capacity))
		slot, s := file[checkpointOffset(capacity, 1):][:checkpointSpace(capacity)], newShard(make([]byte, capacity))
		copy(slot, noteBytes)
		if signed>>31 > 0 {
			signNote(slot, name.salt)
		}
		copy(s.data, data)
		for cell := range uint64(cells) {
			r := s.at(cell * cellSize)
			if h := r.header()[:]; signed>>(2*cell)&1 > 0 {
				if r.size() <= capacity {
					le.PutUint32(h[4:], r.bodySum(name.salt))
				}
				le.PutUint32(h, markSum(name.salt, h))
			}
			if mark, _ := r.skip(cellSize - trailerSize).halves(trailerSize); signed>>(2*cell)&2 > 0 {
				le.PutUint32(mark, markSum(name.salt, mark))
			}
		}
		copy(file[dataOffset(capacity):], s.data)
		disk := memfs.New(1)
		require.NoError(t, disk.MkdirAll(dir))
		disk.SetBytes(filepath.Join(dir, name.String()), file)

		g := open(t, disk, oneShard(cells))
		for _, r := range g.drain() {
			require.LessOrEqual(t, len(r.Key())+len(r.Payload()), capacity)
			g.Release(r)
		}
		require.True(t, g.Drained())
		g.put(sized(9, cells))
		require.NoError(t, g.Checkpoint())
		require.Equal(t, []int{9}, ids(g.drain()))
	})
}

func signNote(slot []byte, salt uint32) {
	if end := checkpointHeaderSize + uint64(le.Uint32(slot[4:])); end <= uint64(len(slot)) {
		le.PutUint32(slot, markSum(salt, slot[:end]))
	}
}

func FuzzCheckpoint(f *testing.F) {
	f.Add(checkpoint{3, 640, 1280, 9, []byte{0, 4}}.encode(0))
	f.Fuzz(func(t *testing.T, b []byte) {
		slot := make([]byte, 256)
		copy(slot, b)
		signNote(slot, 7)
		n, ok := parseCheckpoint(slot, 7)
		if !ok {
			return
		}
		require.Equal(t, slot[:checkpointHeaderSize+len(n.bitmap)], n.encode(7))
		for cell := range uint64(8 * len(slot)) {
			require.False(t, n.releases(n.end()+cell*cellSize))
		}
		_, ok = parseCheckpoint(slot, 8)
		require.False(t, ok, "another mirror's checkpoint")
	})
}
