package logstore

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Pile is a set of items that wait to be taken.
type Pile uint8

// The piles.
const (
	Unread Pile = iota
	Aside       // taken once and put back, so that a reader can look past any number of them
)

// Next takes the oldest items of a pile that lie together in one batch. It reads only headers.
//
// The error is io.EOF if the pile is empty. It is a *format.Damage for items that are lost,
// which are then done, and the next call goes on behind them. Any other error may pass.
func (l *Log) Next(pile Pile) (Entry, error) {
	i := slices.IndexFunc(l.segments, func(s *segment) bool { return len(s.piles[pile]) > 0 })
	if i < 0 {
		return Entry{}, io.EOF
	}
	s := l.segments[i]
	wanted, at := s.piles[pile][0], s.marks[pile]
	if at.offset == 0 || at.item > wanted.lo {
		at = mark{0, format.PreambleSize}
	}

	var e Entry
	var found bool
	err := l.reading(s, func(f vfs.File) (err error) {
		for {
			if e, found, err = s.seek(f, at.offset); !found || e.span().hi > wanted.lo {
				return err
			}
			at = mark{e.span().hi, e.end()}
		}
	})
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return Entry{}, err
	}
	s.marks[pile] = at

	if !found || e.first > wanted.lo {
		gap := span{wanted.lo, s.items}
		if found {
			gap.hi = e.first
		}
		lost := s.piles[pile].remove(gap)
		for _, sp := range lost {
			s.done.add(sp)
		}
		l.changed = true
		return Entry{}, &format.Damage{Path: l.path(s), Offset: at.offset, Items: int(lost.count())}
	}
	if e.span().hi <= wanted.hi {
		s.marks[pile] = mark{e.span().hi, e.end()}
	}
	e.dir, e.Lo, e.Hi = l.dir, int(wanted.lo-e.first), int(min(wanted.hi, e.span().hi)-e.first)
	s.piles[pile].remove(e.span())
	return e, nil
}

// Prefetch reads the bytes behind an entry's batch only to have them in the page cache. The kernel
// serves a sequential pass with few and large reads, and Next's leaps from header to header with many.
func Prefetch(fsys vfs.FS, behind Entry, length int) {
	f, err := fsys.Open(behind.path(), vfs.Read)
	if err != nil {
		return // for whoever needs the bytes to find
	}
	defer f.Close()
	scratch := prefetchBuffers.Get().(*[prefetchSize]byte)
	defer prefetchBuffers.Put(scratch)
	for done := 0; done < length && err == nil; done += prefetchSize {
		_, err = f.ReadAt(scratch[:], behind.end()+int64(done))
	}
}

const prefetchSize = 256 << 10

var prefetchBuffers = sync.Pool{New: func() any { return new([prefetchSize]byte) }}

// Take takes unread items that Append has just returned, for a caller that still has them in hand.
func (l *Log) Take(e Entry) {
	if s := l.find(e); s != nil {
		s.piles[Unread].remove(e.span())
	}
}

// SetAside puts taken items in the Aside pile. It reports false if their segment was evicted.
func (l *Log) SetAside(e Entry) bool {
	s := l.find(e)
	if s != nil {
		s.piles[Aside].add(e.span())
	}
	return s != nil
}

// Ack marks items done, in any order. Flush makes that last.
func (l *Log) Ack(e Entry) {
	if s := l.find(e); s != nil {
		s.piles[Unread].remove(e.span())
		s.piles[Aside].remove(e.span())
		s.done.add(e.span())
		l.changed = true
	}
}

func (l *Log) find(e Entry) *segment {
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
