package logstore

import (
	"bytes"
	"errors"
	"io/fs"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// Verify checks every checksum in a log's directory, and returns each place that fails. Items
// counts only what was still to be delivered, so it is 0 for a preamble, the cursor or a batch
// that is done. Verify changes nothing, reads a little at a time, and may run beside the writer.
func Verify(fsys vfs.FS, dir string) ([]format.Damage, error) {
	l, err := Open(fsys, dir, 0)
	if err != nil {
		return nil, err
	}
	v := verifier{log: l, buffer: make([]byte, 256<<10)}
	for _, s := range l.segments {
		// A segment that is gone was finished or evicted since the listing.
		if err := v.segment(s); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return v.damage, err
		}
	}
	err = v.cursor()
	return v.damage, err
}

type verifier struct {
	log    *Log
	buffer []byte
	damage []format.Damage
}

func (v *verifier) report(path string, offset int64, lost intervals) {
	v.damage = append(v.damage, format.Damage{Path: path, Offset: offset, Items: int(lost.count())})
}

func (v *verifier) segment(s *segment) error {
	path := v.log.path(s.segmentName)
	f, err := v.log.fs.Open(path, vfs.Read)
	if err != nil {
		return err
	}
	defer f.Close()
	defer f.Uncache(0)
	intact, err := checkPreamble(f, path)
	if err != nil {
		return err
	}
	if !intact && s.size >= format.PreambleSize {
		v.report(path, 0, nil)
	}

	at := mark{0, format.PreambleSize}
	for at.item < s.items {
		e, found, err := s.seek(f, at.offset)
		if err != nil {
			return err
		}
		if !found || e.first >= s.items {
			v.report(path, at.offset, intervals{{at.item, s.items}}.without(s.done))
			return nil
		}
		if e.offset > at.offset {
			v.report(path, at.offset, intervals{{at.item, e.first}}.without(s.done))
		}
		if intact, err = v.body(f, e); err != nil {
			return err
		}
		if !intact {
			v.report(path, e.offset, intervals{e.interval()}.without(s.done))
		}
		at = mark{e.interval().hi, e.end()}
	}
	if s.exact {
		return nil // anything further is an append that failed, and was never acknowledged
	}
	// A write in progress is the start of a batch. Other bytes were a batch of unknown size.
	if _, err = s.headerAt(f, at.offset); errors.Is(err, errNoHeader) {
		v.report(path, at.offset, nil)
	} else if !errors.Is(err, errCutShort) {
		return err
	}
	return nil
}

func (v *verifier) body(f vfs.File, e Entry) (intact bool, err error) {
	sum := e.segment.seed(e.offset)
	for offset := e.offset + e.headerSize(); offset < e.end(); offset += int64(len(v.buffer)) {
		part := v.buffer[:min(int64(len(v.buffer)), e.end()-offset)]
		if err := vfs.Salvage(f, part, offset); err != nil {
			return false, err
		}
		sum = format.Sum(sum, part)
	}
	return sum == e.bodySum, nil
}

// cursor reports only bytes that fail twice alike, since a read can overlap the writer's save.
func (v *verifier) cursor() error {
	path := v.log.cursorPath()
	for last := []byte(nil); ; {
		b, err := vfs.ReadFile(v.log.fs, path, maxCursorSize)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		intact, err := format.CheckPreamble(path, b)
		switch {
		case err != nil || len(b) == 0 || intact && parseCursor(b) != nil:
			return err
		case !bytes.Equal(b, last):
			last = b
		case intact:
			v.report(path, format.PreambleSize, nil)
			return nil
		default:
			v.report(path, 0, nil)
			return nil
		}
	}
}
