package logstore

import (
	"cmp"
	"errors"
	"io/fs"
	"math/rand/v2"
	"path/filepath"
	"slices"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Overhead is what a log takes beyond its batches: a directory and a cursor.
const Overhead = 2 * vfs.BlockSize

// directoryEntrySize allows for a segment's name in a directory block that is half full.
const directoryEntrySize = 128

// Log is one directory of segments. The directory exists only while it has any.
type Log struct {
	fs          vfs.FS
	dir         string
	segmentSize int64

	segments []*segment  // oldest first
	active   *segment    // the last, while it may be appended to
	next     segmentName // of the next new segment, once active is closed

	changed    bool // since the last Flush
	exists     bool // the directory may
	cursorSize int64
}

// Open reads a directory, which need not exist, and changes nothing in it.
// New segments grow to about segmentSize.
func Open(fsys vfs.FS, dir string, segmentSize int64) (*Log, error) {
	l := &Log{fs: fsys, dir: dir, segmentSize: segmentSize, next: segmentName{number: 1, first: rand.Uint64()}}
	// The cursor comes first, so that beside a running writer it is never ahead of the listing.
	cursor, _ := vfs.ReadFile(fsys, l.cursorPath(), maxCursorSize) // no cursor means replay
	if _, err := format.CheckPreamble(l.cursorPath(), cursor); err != nil {
		return nil, err
	}
	files, err := fsys.List(dir)
	if errors.Is(err, fs.ErrNotExist) {
		return l, nil
	}
	if err != nil {
		return nil, err
	}
	l.exists, l.changed = true, true // an earlier run may have left finished segments or a bare directory
	for _, file := range files {
		if name, ok := parseSegmentName(file.Name); ok && !file.Dir {
			l.segments = append(l.segments, &segment{segmentName: name, size: file.Size})
			l.next.number = max(l.next.number, name.number+1)
		} else if file.Name == cursorName {
			l.cursorSize = file.Size
		}
	}
	slices.SortStableFunc(l.segments, func(a, b *segment) int { return cmp.Compare(a.number, b.number) })

	listed := parseCursor(cursor)
	for i, s := range l.segments {
		if l.counted(i) {
			s.items = int64(l.segments[i+1].previous)
		} else if err := l.measure(s); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return nil, err
		}
		s.resume(listed[s.segmentName], l.counted(i))
	}
	return l, nil
}

// counted reports whether the next segment's name gives the item count of the ith.
func (l *Log) counted(i int) bool {
	return i+1 < len(l.segments) && l.segments[i+1].continues(l.segments[i].segmentName)
}

func (l *Log) cursorPath() string        { return filepath.Join(l.dir, cursorName) }
func (l *Log) path(s segmentName) string { return filepath.Join(l.dir, s.String()) }

// measure counts a segment's items from its headers. An unfinished write at the end
// is left out if it is short; if not, it counts, and will be found damaged.
func (l *Log) measure(s *segment) error {
	r := l.Reader()
	defer r.Close()
	if err := r.open(s.segmentName); err != nil {
		return err
	}
	if _, err := checkPreamble(r.file, l.path(s.segmentName)); err != nil {
		return err
	}
	for offset := int64(format.PreambleSize); ; {
		e, ok, err := s.seek(r.file, offset)
		if !ok {
			return err
		}
		s.items, offset = max(s.items, e.interval().hi), e.end()
	}
}

// Usage is the size of a log.
type Usage struct {
	Disk   int64 // the space that its files take
	Bytes  int64 // the share of its segments' lengths that is not done
	Unread int64 // items
}

// Usage adds up the log.
func (l *Log) Usage() (u Usage) {
	for _, s := range l.segments {
		u.Disk += vfs.Footprint(s.size) + directoryEntrySize
		u.Bytes += int64(float64(s.size) * float64(s.items-s.done.count()) / float64(max(s.items, 1)))
		u.Unread += s.unread.count()
	}
	if l.exists {
		u.Disk += vfs.BlockSize + vfs.Footprint(max(l.cursorSize, 1))
	}
	return u
}

// Flush deletes finished segments and saves the cursor. What it fails to do, it tries again
// next time. It needs no free space to delete, and does that first.
func (l *Log) Flush() (err error) {
	if !l.changed {
		return nil
	}
	l.segments = slices.DeleteFunc(l.segments, func(s *segment) bool {
		if !s.finished() {
			return false
		}
		failure := l.delete(s)
		err = cmp.Or(err, failure)
		return failure == nil
	})
	if len(l.segments) > 0 {
		cursor := l.encodeCursor()
		l.cursorSize = max(l.cursorSize, int64(len(cursor)))
		if failure := vfs.WriteFile(l.fs, l.cursorPath(), cursor); !errors.Is(failure, fs.ErrNotExist) {
			err = cmp.Or(err, failure)
		}
	} else {
		err = l.removeDir()
	}
	l.changed = err != nil
	return err
}

func (l *Log) removeDir() error {
	if err := l.remove(l.cursorPath()); err != nil {
		return err
	}
	l.cursorSize = 0
	// A directory that holds other files is not the log's to remove, or to count.
	if err := l.remove(l.dir); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	l.exists = false
	return nil
}

// Evict deletes the oldest segment, whatever it holds. It returns the segment's number and
// how many items were unread in it. Taken items are for whoever took them to count.
func (l *Log) Evict() (segment uint64, items int64, err error) {
	if len(l.segments) == 0 {
		return 0, 0, nil
	}
	s := l.segments[0]
	if err := l.delete(s); err != nil {
		return 0, 0, err
	}
	l.segments, l.changed = l.segments[1:], true
	return s.number, s.unread.count(), nil
}

func (l *Log) delete(s *segment) error {
	if s == l.active {
		l.closeActive()
	}
	return l.remove(l.path(s.segmentName))
}

func (l *Log) remove(path string) error {
	if err := l.fs.Remove(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}
