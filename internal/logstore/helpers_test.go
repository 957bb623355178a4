package logstore

import (
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

var (
	dir        = filepath.FromSlash("/log")
	cursorFile = filepath.Join(dir, cursorName)
)

// fixedName stands in for a log's random start, where its bytes must be the same in every run.
var fixedName = segmentName{number: 1, first: 0x1122334455667788}

// noise is what bodies are cut from.
var noise = func() []byte {
	b := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

// batch returns a batch whose every field follows from its id and the length of its body.
func batch(id, length int) Batch {
	return Batch{Meta{
		Key: strings.Repeat("k", id%3), Note: strings.Repeat("n", id%2), Signal: uint8(id), Codec: uint8(id >> 1),
		Items: 1 + id%5, RawSize: 3 * length, Oldest: int64(id), Newest: int64(id) + 1,
	}, noise[id%65521:][:length]}
}

// item is a batch's id and a place in it.
type item struct{ id, index int }

func itemsOf(entries ...Entry) []item {
	items := []item{}
	for _, e := range entries {
		for i := e.Lo; i < e.Hi; i++ {
			items = append(items, item{int(e.Oldest), i})
		}
	}
	return items
}

func lostItems(damage []format.Damage) (n int) {
	for _, d := range damage {
		n += d.Items
	}
	return n
}

func open(t testing.TB, fsys vfs.FS, segmentSize int64) *Log {
	l, err := Open(fsys, dir, segmentSize)
	require.NoError(t, err)
	return l
}

func store(t testing.TB, l *Log, batches ...Batch) []Entry {
	entries, err := l.Append(batches)
	require.NoError(t, err)
	require.Len(t, entries, len(batches))
	return entries
}

// read reads an entry's body, and panics unless both are all that batch made them.
func read(fsys vfs.FS, e Entry) error {
	body, err := Read(fsys, e)
	if want := batch(int(e.Oldest), e.RawSize/3); err == nil && (e.Meta != want.Meta || !slices.Equal(body, want.Body)) {
		panic(fmt.Sprintf("%+v is not what was appended", e))
	}
	return err
}

// replay reads and acknowledges all that is unread, as a healthy backend would.
func replay(t testing.TB, l *Log) (delivered []Entry, damage []format.Damage) {
	for {
		e, err := l.Next()
		if errors.Is(err, io.EOF) {
			return delivered, damage
		}
		if err == nil {
			err = read(l.fs, e)
			l.Ack(e)
		}
		if d, ok := errors.AsType[*format.Damage](err); ok {
			damage = append(damage, *d)
		} else {
			require.NoError(t, err)
			delivered = append(delivered, e)
		}
	}
}

// requireDrains checks that a log with nothing left to deliver gives all of its space back.
func requireDrains(t testing.TB, l *Log, disk *memfs.FS) {
	require.NoError(t, l.Flush())
	require.Zero(t, l.Usage())
	require.Zero(t, disk.FootprintOf(dir))
	require.Zero(t, disk.Handles())
}

func requireOnlyRead(t testing.TB, disk *memfs.FS) {
	require.Equal(t, disk.Count(), disk.Count(memfs.Open, memfs.Read, memfs.List, memfs.Close))
	require.Zero(t, disk.Handles())
}

func (e Entry) path() string { return filepath.Join(e.dir, e.segment.String()) }
