package logstore

import (
	"cmp"
	"errors"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

const (
	minSegmentSize = 32 << 10
	// cachedSize is how large a log may be and still stay in the page cache. A short lag is
	// then replayed from memory, and a long backlog pushes nothing else out of it.
	cachedSize = 32 << 20
)

// Append stores batches as unread and syncs them. It returns an entry for each one that
// is stored: all of them, or on an error the first few.
func (l *Log) Append(batches []Batch) (entries []Entry, err error) {
	for _, b := range batches {
		if err := b.check(); err != nil {
			return nil, err
		}
	}
	for len(entries) < len(batches) {
		var stored []Entry
		if stored, err = l.appendToSegment(batches[len(entries):]); err != nil {
			l.abandonActive()
			break
		}
		entries = append(entries, stored...)
	}
	return entries, err
}

// appendToSegment stores as many batches as the active segment, or a new one, should take.
func (l *Log) appendToSegment(batches []Batch) (entries []Entry, err error) {
	// A segment is a small share of its log, so that evicting one drops little.
	disk := l.Usage().Disk
	limit := min(max(disk/8, minSegmentSize), l.segmentSize)
	if l.active != nil && l.active.size >= limit {
		l.closeActive()
	}
	f, err := l.openActive()
	if err != nil {
		return nil, err
	}
	defer f.Close() // its error says nothing once the sync has spoken

	s := l.active
	start, items := s.size, s.items
	var header []byte
	for _, b := range batches {
		if len(entries) > 0 && s.size >= limit {
			break
		}
		b.Note = b.Note[:min(len(b.Note), MaxText)]
		e := Entry{
			Meta: b.Meta, Hi: b.Items, BodySize: len(b.Body),
			dir: l.dir, segment: s.segmentName, offset: s.size, first: items,
			bodySum: format.Sum(s.seed(s.size), b.Body),
		}
		s.size, items = e.end(), e.interval().hi
		header = e.appendHeader(header[:0])
		if _, err := f.WriteAt(header, e.offset); err != nil {
			return nil, err
		}
		if _, err := f.WriteAt(b.Body, e.offset+int64(len(header))); err != nil {
			return nil, err
		}
		entries = append(entries, e)
	}
	if err := f.Sync(); err != nil {
		return nil, err
	}
	if disk > cachedSize {
		f.Uncache(start - start%vfs.BlockSize)
	}
	s.unread.add(interval{s.items, items})
	s.items = items
	return entries, nil
}

func (l *Log) openActive() (vfs.File, error) {
	l.changed = true
	if l.active != nil {
		return l.fs.Open(l.path(l.active.segmentName), vfs.Write)
	}
	l.exists = true
	if err := l.fs.MkdirAll(l.dir); err != nil {
		return nil, err
	}
	// From here on the file may exist, so it is listed: if it stays empty, Flush deletes it.
	l.active = &segment{segmentName: l.next, size: format.PreambleSize}
	l.segments = append(l.segments, l.active)
	f, err := l.fs.Open(l.path(l.active.segmentName), vfs.Create)
	if err != nil {
		return nil, err
	}
	if _, err = f.WriteAt(format.Preamble(format.Version), 0); err == nil {
		err = l.fs.SyncDir(l.dir)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	return f, nil
}

// abandonActive builds nothing more on a segment whose write or sync failed, because the kernel
// may have dropped the pages and forgotten about it. An empty one gives its space back at once.
func (l *Log) abandonActive() {
	if s := l.active; s != nil && s.items == 0 && l.delete(s) == nil {
		l.segments = l.segments[:len(l.segments)-1]
		_ = l.fs.SyncDir(l.dir) // or a power loss could bring some of its batches back, ahead of older ones
	}
	l.closeActive()
}

func (l *Log) closeActive() {
	if s := l.active; s != nil {
		// An empty segment hands on the count of the one before it.
		l.active, l.next = nil, segmentName{s.number + 1, s.first + uint64(s.items), cmp.Or(uint64(s.items), s.previous)}
	}
}
