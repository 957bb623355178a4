package logstore

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"slices"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Reader reads a log through one descriptor for each segment, because the kernel reads ahead by
// descriptor. Close it before the log is used in any other way.
//
// Its errors are io.EOF if there is nothing to take, and a *format.Damage for items that are lost.
// Any other error may pass.
type Reader struct {
	log  *Log
	name segmentName
	file vfs.File
}

// Reader returns a reader of the log.
func (l *Log) Reader() *Reader { return &Reader{log: l} }

// Close closes the segment that was read last.
func (r *Reader) Close() {
	if r.file != nil {
		_ = r.file.Close() // it was only read
		r.file = nil
	}
}

func (r *Reader) open(name segmentName) (err error) {
	if r.file == nil || r.name != name {
		r.Close()
		r.name = name
		r.file, err = r.log.fs.Open(r.log.path(name), vfs.Read)
	}
	return err
}

// Next is Reader.Next for one entry.
func (l *Log) Next() (Entry, error) {
	r := l.Reader()
	defer r.Close()
	return r.Next()
}

// Next takes the oldest unread items that lie together in one batch. It reads only headers.
// Items that it reports as damaged are done, and the next call goes on behind them.
func (r *Reader) Next() (Entry, error) { return r.After(Entry{}) }

// After is Next for the items behind an entry's. With it, a caller that puts each entry back can look
// through a log of any length.
func (r *Reader) After(last Entry) (Entry, error) {
	e, err := r.find(place{last.segment.number, last.interval().hi})
	if err == nil {
		r.log.Take(e)
	}
	return e, err
}

// Newest takes the last unread item.
func (r *Reader) Newest() (e Entry, err error) {
	for _, s := range slices.Backward(r.log.segments) {
		if n := len(s.unread); n > 0 {
			if e, err = r.findIn(s, interval{s.unread[n-1].hi - 1, s.unread[n-1].hi}); err == nil {
				r.log.Take(e)
			}
			return e, err
		}
	}
	return e, io.EOF
}

// place is an item of a log.
type place struct {
	segment uint64
	item    int64
}

// find returns the first unread items at or after a place.
func (r *Reader) find(from place) (Entry, error) {
	for _, s := range r.log.segments {
		var item int64
		if s.number == from.segment {
			item = from.item
		}
		if i, _ := s.unread.touching(interval{item + 1, item + 1}); s.number >= from.segment && i < len(s.unread) {
			return r.findIn(s, interval{max(s.unread[i].lo, item), s.unread[i].hi})
		}
	}
	return Entry{}, io.EOF
}

// Sweep visits the unread entries, oldest first, and acknowledges those for which visit reports true.
// It takes none, and stops at the first error. It returns the damage that it has met, whose items are done.
func (l *Log) Sweep(visit func(Entry) (done bool, _ error)) (lost []*format.Damage, _ error) {
	r := l.Reader()
	defer r.Close()
	for at := (place{}); ; {
		e, err := r.find(at)
		if damage, ok := errors.AsType[*format.Damage](err); ok {
			lost = append(lost, damage)
			continue
		} else if errors.Is(err, io.EOF) {
			return lost, nil
		} else if err != nil {
			return lost, err
		}
		if done, err := visit(e); err != nil {
			return lost, err
		} else if done {
			l.Ack(e)
		}
		at = place{e.segment.number, e.interval().hi}
	}
}

// findIn returns the entry that holds the first of the wanted items, narrowed to those.
func (r *Reader) findIn(s *segment, wanted interval) (e Entry, err error) {
	at, found := s.mark, false
	if at.offset == 0 || at.item > wanted.lo {
		at = mark{0, format.PreambleSize}
	}
	if err = r.open(s.segmentName); err == nil && s.mark == (mark{}) {
		_, err = checkPreamble(r.file, r.log.path(s.segmentName))
	}
	for err == nil {
		if e, found, err = s.seek(r.file, at.offset); !found || e.interval().hi > wanted.lo {
			break
		}
		at = mark{e.interval().hi, e.end()}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Entry{}, err
	}
	s.mark = at

	if !found || e.first > wanted.lo {
		gap := interval{wanted.lo, s.items}
		if found {
			gap.hi = e.first
		}
		lost := s.unread.remove(gap)
		for _, part := range lost {
			s.done.add(part)
		}
		r.log.changed = true
		return Entry{}, &format.Damage{Path: r.log.path(s.segmentName), Offset: at.offset, Items: int(lost.count())}
	}
	if e.interval().hi <= wanted.hi {
		s.mark = mark{e.interval().hi, e.end()}
	}
	e.dir, e.Lo, e.Hi = r.log.dir, int(wanted.lo-e.first), int(min(wanted.hi, e.interval().hi)-e.first)
	return e, nil
}

// Body returns the whole body of an entry's batch.
func (r *Reader) Body(e Entry) ([]byte, error) {
	damage := &format.Damage{Path: r.log.path(e.segment), Offset: e.offset, Items: e.Hi - e.Lo}
	if err := r.open(e.segment); errors.Is(err, fs.ErrNotExist) {
		return nil, damage
	} else if err != nil {
		return nil, err
	}
	body := make([]byte, e.BodySize) // an Entry never reaches past its file
	if err := vfs.Salvage(r.file, body, e.offset+e.headerSize()); err != nil {
		return nil, err
	}
	if format.Sum(e.segment.seed(e.offset), body) != e.bodySum {
		return nil, damage
	}
	return body, nil
}

// Read is Reader.Body for any goroutine: it needs no Log.
func Read(fsys vfs.FS, e Entry) ([]byte, error) {
	r := Reader{log: &Log{fs: fsys, dir: e.dir}}
	defer r.Close()
	return r.Body(e)
}

// Take takes unread items that Append has just returned, for a caller that still has them in hand.
func (l *Log) Take(e Entry) {
	if s := l.segmentOf(e); s != nil {
		s.unread.remove(e.interval())
	}
}

// PutBack makes taken items unread again, unless their segment was evicted.
func (l *Log) PutBack(e Entry) {
	if s := l.segmentOf(e); s != nil {
		s.unread.add(e.interval())
	}
}

// Ack marks items done, in any order. Flush makes that last.
func (l *Log) Ack(e Entry) {
	// An entry that another Log has read may belong to an append that failed.
	if s := l.segmentOf(e); s != nil && e.Lo < e.Hi && e.interval().hi <= s.items {
		s.unread.remove(e.interval())
		s.done.add(e.interval())
		l.changed = true
	}
}

func (l *Log) segmentOf(e Entry) *segment {
	i, _ := slices.BinarySearchFunc(l.segments, e.segment.number, func(s *segment, number uint64) int {
		return cmp.Compare(s.number, number)
	})
	for ; i < len(l.segments) && l.segments[i].number == e.segment.number; i++ {
		if l.segments[i].segmentName == e.segment {
			return l.segments[i]
		}
	}
	return nil
}
