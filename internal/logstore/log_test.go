package logstore

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func TestBatchAppendedAfterADeliveryOutlastsAKill(t *testing.T) {
	for _, flushes := range []bool{false, true} {
		disk := memfs.New(1)
		l := open(t, disk, 1<<20)
		first := store(t, l, batch(1, 10), batch(2, 10))
		l.Ack(first[0])
		if flushes {
			l.Ack(first[1]) // which finishes the segment
		}
		require.NoError(t, l.Flush())
		later := store(t, l, batch(3, 10))
		delivered, _ := replay(t, open(t, disk.Kill(), 0))
		require.Contains(t, delivered, later[0])
		require.NotContains(t, delivered, first[0])
	}
}

func TestCleanRestartsOnARealDiskAddNoDuplicate(t *testing.T) {
	path := filepath.Join(t.TempDir(), "signal", "lane")
	var stored, delivered []Entry
	for restart := range 21 {
		l, err := Open(vfs.OS{}, path, 300)
		require.NoError(t, err)
		stored = append(stored, store(t, l, batch(2*restart, 100), batch(2*restart+1, 100))...)
		e, err := l.Next()
		require.NoError(t, err)
		e.Hi = e.Lo + 1
		l.Ack(e)
		if delivered = append(delivered, e); restart == 20 {
			require.NoError(t, l.Flush())
			l, err = Open(vfs.OS{}, path, 300)
			require.NoError(t, err)
			rest, _ := replay(t, l)
			delivered = append(delivered, rest...)
		}
		require.NoError(t, l.Flush())
	}
	require.Equal(t, itemsOf(stored...), itemsOf(delivered...))
	require.NoDirExists(t, path)
}

func TestTenThousandSegmentsOpenWithFewReads(t *testing.T) {
	const segments = 10_000
	disk := memfs.New(1)
	l, items := open(t, disk, 1), 0
	for id := range segments {
		items += store(t, l, batch(id, 1))[0].Items
		l.segments = l.segments[len(l.segments)-1:] // the writer need not add them all up each time
	}
	disk = disk.Kill()
	require.Len(t, disk.Files(dir), segments)
	require.EqualValues(t, items, open(t, disk, 1).Usage().Unread)
	require.Less(t, disk.Count(), 10)
}

func TestNextReadsOnlyHeaders(t *testing.T) {
	disk := memfs.New(1)
	l := open(t, disk, 1<<20)
	for id := range 100 {
		store(t, l, batch(id, 100))
	}
	for range 100 {
		before := disk.Count(memfs.Read)
		_, err := l.Next()
		require.NoError(t, err)
		require.LessOrEqual(t, disk.Count(memfs.Read)-before, 2)
	}
}

func TestEvictionDropsASmallShare(t *testing.T) {
	l := open(t, memfs.New(1), 1<<30)
	for id := range 1000 {
		store(t, l, batch(5*id, 2000))
	}
	for range 5 {
		_, items, err := l.Evict()
		require.NoError(t, err)
		require.Positive(t, items)
	}
	for _, s := range l.segments {
		require.Less(t, s.items, int64(1000/7))
	}
}

func TestNewerVersionIsRefusedUntouched(t *testing.T) {
	for _, file := range []int{1, 2} { // the last segment, the cursor
		disk := memfs.New(1)
		l := open(t, disk, 1)
		store(t, l, batch(1, 10), batch(2, 10))
		require.NoError(t, l.Flush())
		path := disk.Files(dir)[file]
		disk.SetBytes(path, format.Preamble(format.Version+1))

		disk = disk.Kill()
		_, err := Open(disk, dir, 1)
		require.ErrorIs(t, err, format.ErrNewer)
		require.ErrorContains(t, err, path)
		_, err = Verify(disk, dir)
		require.ErrorIs(t, err, format.ErrNewer)
		requireOnlyRead(t, disk)
	}
}

func TestBatchThatCannotBeStoredIsRefused(t *testing.T) {
	disk := memfs.New(1)
	for _, meta := range []Meta{{}, {Items: 1, Key: strings.Repeat("k", MaxText+1)}, {Items: 1, RawSize: -1}} {
		entries, err := open(t, disk, 1).Append([]Batch{batch(1, 10), {Meta: meta}})
		require.Error(t, err)
		require.Empty(t, entries)
	}
	requireOnlyRead(t, disk)
}

func TestOtherFilesAreLeftAlone(t *testing.T) {
	disk := memfs.New(1)
	l := open(t, disk, 1)
	l.Ack(store(t, l, batch(1, 10))[0])
	other := filepath.Join(dir, "1-2-3.seg")
	disk.SetBytes(other, nil)
	require.NoError(t, l.Flush())
	require.NoError(t, open(t, disk, 1).Flush())
	require.Equal(t, []string{other}, disk.Files(dir))
}
