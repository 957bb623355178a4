package logstore

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func TestVerifyNamesEachPlaceAndWhatItCosts(t *testing.T) {
	disk := memfs.New(1)
	l := open(t, disk, 1<<20)
	e := store(t, l, batch(1, 10), batch(2, 10), batch(4, 10), batch(3, 600<<10))
	part := e[2]
	part.Hi = 2
	l.Ack(e[0])
	l.Ack(part)
	require.NoError(t, l.Flush())
	path := e[0].path()
	for _, offset := range []int64{3, e[0].end() - 1, e[2].offset, e[3].end() - 1} {
		disk.Flip(path, offset, 1)
	}
	disk.Flip(cursorFile, 0, 1)

	damage, err := Verify(disk, dir)
	require.NoError(t, err)
	require.Equal(t, []format.Damage{
		{Path: path},
		{Path: path, Offset: e[0].offset},
		{Path: path, Offset: e[2].offset, Items: 3},
		{Path: path, Offset: e[3].offset, Items: 4},
		{Path: cursorFile},
	}, damage)
}

// busy appends, delivers and deletes.
func busy(t *testing.T, l *Log, id int) {
	store(t, l, batch(id, 300), batch(id+1, 5000))
	for range 1 + id%3 {
		if e, err := l.Next(); err == nil {
			l.Ack(e)
		}
	}
	require.NoError(t, l.Flush())
}

func TestVerifyBetweenAnyTwoStepsOfAWriter(t *testing.T) {
	disk := memfs.New(1)
	var verify memfs.Hook
	verify = func(memfs.Kind, string) error {
		disk.SetHook(nil)
		defer disk.SetHook(verify)
		damage, err := Verify(disk, dir)
		require.NoError(t, err)
		require.Empty(t, damage)
		return nil
	}
	l := open(t, disk, 8000)
	disk.SetHook(verify)
	for id := range 10 {
		busy(t, l, id)
	}
}

func TestWriterBetweenAnyTwoStepsOfVerify(t *testing.T) {
	for _, rounds := range []int{1, 6} {
		for at, operations := 0, 1; at < operations; at++ {
			disk := memfs.New(1)
			l := open(t, disk, 8000)
			store(t, l, batch(1, 9000), batch(2, 9000), batch(3, 10))
			require.NoError(t, l.Flush())
			operations = 0
			disk.SetHook(func(memfs.Kind, string) error {
				if operations++; operations == at+1 {
					disk.SetHook(nil)
					operations++
					for id := range rounds {
						busy(t, l, id)
					}
				}
				return nil
			})
			damage, err := Verify(disk, dir)
			require.NoError(t, err)
			require.Empty(t, damage, "at operation %d", at)
		}
	}
}

func TestVerifyRereadsACursorThatIsBeingSaved(t *testing.T) {
	disk := memfs.New(1)
	l := open(t, disk, 1)
	store(t, l, batch(1, 10))
	require.NoError(t, l.Flush())
	disk.Flip(cursorFile, cursorHeaderSize, 1)
	opens := 0
	disk.SetHook(func(kind memfs.Kind, path string) error {
		if kind == memfs.Open && path == cursorFile {
			if opens++; opens == 3 {
				return vfs.WriteFile(disk, cursorFile, l.encodeCursor())
			}
		}
		return nil
	})
	damage, err := Verify(disk, dir)
	require.NoError(t, err)
	require.Empty(t, damage)
}
