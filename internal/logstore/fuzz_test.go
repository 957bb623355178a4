package logstore

import (
	"errors"
	"io"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// fuzzedLog returns a log of one segment.
func fuzzedLog(t testing.TB) (*Log, *memfs.FS, []Entry) {
	disk := memfs.New(1)
	l := open(t, disk, 1<<20)
	l.next = fixedName
	return l, disk, store(t, l, batch(1, 10), batch(2, 0), batch(4, 30))
}

// exhaust reads a log to its end, which must come, with no body larger than the limit.
func exhaust(t *testing.T, disk *memfs.FS, limit int) {
	_, err := Verify(disk, dir)
	if errors.Is(err, format.ErrNewer) {
		return
	}
	require.NoError(t, err)
	l := open(t, disk, 0)
	left := l.Usage().Unread
	for {
		e, err := l.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		items := e.Hi - e.Lo
		if damage, ok := errors.AsType[*format.Damage](err); ok {
			items = damage.Items
		} else {
			require.NoError(t, err)
			require.LessOrEqual(t, e.BodySize, limit)
			_, _ = Read(disk, e)
			l.Ack(e)
		}
		require.Positive(t, items)
		left -= int64(items)
	}
	require.Zero(t, left, "every item is delivered or counted")
	requireDrains(t, l, disk)
}

// FuzzSegment reads any bytes. Where the input asks, it makes the checksum of each likely
// header hold, so that wild lengths and sequences reach the code behind it.
func FuzzSegment(f *testing.F) {
	_, disk, entries := fuzzedLog(f)
	f.Add(disk.Bytes(entries[0].path()), true)
	f.Add(disk.Bytes(entries[0].path())[:100], false)
	f.Fuzz(func(t *testing.T, b []byte, sign bool) {
		b = append([]byte(nil), b...)
		for at := len(b) - fixedSize; sign && at >= 0; at-- {
			if n := fixedName.headerLength(b[at:]); n > 0 && at+n <= len(b) {
				le.PutUint32(b[at:], format.Sum(fixedName.seed(int64(at)), b[at+4:at+n]))
			}
		}
		disk := memfs.New(1)
		require.NoError(t, disk.MkdirAll(dir))
		disk.SetBytes(filepath.Join(dir, fixedName.String()), b)
		exhaust(t, disk, len(b))
	})
}

func FuzzCursor(f *testing.F) {
	l, _, entries := fuzzedLog(f)
	l.Ack(entries[1])
	f.Add(l.encodeCursor(), false)
	f.Add(l.encodeCursor(), true)
	f.Fuzz(func(t *testing.T, b []byte, sign bool) {
		if b = append([]byte(nil), b...); sign && len(b) >= cursorHeaderSize {
			sealCursor(b)
		}
		_, disk, _ := fuzzedLog(t)
		disk.SetBytes(cursorFile, b)
		exhaust(t, disk, 30)
	})
}
