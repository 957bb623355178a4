package logstore

import (
	"errors"
	"fmt"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// segmentName is the identity of a segment.
type segmentName struct {
	number   uint64 // later segments have higher ones
	first    uint64 // the sequence of its first item
	previous uint64 // the items of the segment that it continues, or 0
}

func (n segmentName) String() string {
	return fmt.Sprintf("%08d-%016x-%d.seg", n.number, n.first, n.previous)
}

func parseSegmentName(name string) (n segmentName, ok bool) {
	_, err := fmt.Sscanf(name, "%d-%x-%d.seg", &n.number, &n.first, &n.previous)
	return n, err == nil && n.String() == name && n.number < 1<<63 && n.previous < maxSegmentItems
}

// continues reports whether n's name gives the item count of the earlier segment.
func (n segmentName) continues(earlier segmentName) bool {
	return n.previous > 0 && n.first-n.previous == earlier.first
}

func (n segmentName) seed(offset int64) uint32 {
	return uint32(n.number) ^ uint32(n.first) ^ uint32(n.first>>32) ^ uint32(offset)
}

type segment struct {
	segmentName
	size   int64
	items  int64
	exact  bool // Open knew its item count without reading it
	unread intervals
	done   intervals
	mark   mark // where the last search for an entry stopped
}

// mark says that no batch before offset holds item or any later one.
type mark struct{ item, offset int64 }

func (s *segment) finished() bool { return s.done.count() == s.items }

// scanWindow is how much is read at a time while looking for a header after damage.
// It overlaps the next by the longest header.
const (
	maxHeaderSize = fixedSize + 2*MaxText
	scanWindow    = 4 * maxHeaderSize
)

var (
	errNoHeader = errors.New("no header")
	errCutShort = errors.New("the file ends within what may be a header")
)

// headerAt returns the batch whose header lies at an offset, whether or not its body is whole.
func (s *segment) headerAt(f vfs.File, offset int64) (Entry, error) {
	const usualLength = 512
	for need := fixedSize; offset+int64(need) <= s.size; {
		b := make([]byte, min(int64(max(need, usualLength)), s.size-offset))
		if err := vfs.Salvage(f, b, offset); err != nil {
			return Entry{}, err
		}
		if e, ok := s.parseHeader(b, offset); ok {
			return e, nil
		}
		if need = s.headerLength(b); need <= len(b) {
			return Entry{}, errNoHeader
		}
	}
	return Entry{}, errCutShort
}

// seek returns the first whole batch at or after an offset, or false if there is none.
func (s *segment) seek(f vfs.File, offset int64) (Entry, bool, error) {
	e, err := s.headerAt(f, offset)
	if !errors.Is(err, errNoHeader) && !errors.Is(err, errCutShort) {
		return e, err == nil && e.end() <= s.size, err
	}
	for ; offset+fixedSize <= s.size; offset += scanWindow - maxHeaderSize {
		b := make([]byte, min(scanWindow, s.size-offset))
		if err := vfs.Salvage(f, b, offset); err != nil {
			return Entry{}, false, err
		}
		for at := range min(scanWindow-maxHeaderSize, int64(len(b))) {
			if e, ok := s.parseHeader(b[at:], offset+at); ok {
				return e, e.end() <= s.size, nil
			}
		}
	}
	return Entry{}, false, nil
}

func checkPreamble(f vfs.File, path string) (intact bool, err error) {
	b := make([]byte, format.PreambleSize)
	if err := vfs.Salvage(f, b, 0); err != nil {
		return false, err
	}
	return format.CheckPreamble(path, b)
}
