package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"slices"
	"sync"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// reader reads folders without changing them. A collector may be writing them meanwhile, so it
// does not take a file that has gone, or a record that is half written, for damage.
type reader struct {
	fs     vfs.FS
	report func(format string, args ...any) // hears of each damaged place

	mu      sync.Mutex
	damaged int
}

func newReader(report func(format string, args ...any)) *reader {
	return &reader{fs: vfs.OS{}, report: report}
}

// skip counts and reports an error that means damage, and returns any other error. Any goroutine may call it.
func (r *reader) skip(err error) error {
	if damage, ok := errors.AsType[*format.Damage](err); ok {
		if _, err := r.fs.Stat(damage.Path); errors.Is(err, fs.ErrNotExist) {
			return nil // delivered or evicted since the listing
		}
	} else if !errors.Is(err, queuedir.ErrUndecodable) {
		return err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.damaged++
	r.report("%v", err)
	return nil
}

// verdict fails if damage was found.
func (r *reader) verdict() error {
	if r.damaged == 0 {
		return nil
	}
	return incompleteError(fmt.Sprintf("damaged places: %d", r.damaged))
}

// mirrorReads is how often damage must be seen in a mirror: a record that is written during a read looks the same.
const mirrorReads = 3

// mirrors returns the unreleased records of a signal, which take no more memory than its ring did.
func (r *reader) mirrors(dir string, signal otlpwire.Signal) (records []batch, err error) {
	var lasting []format.Damage
	for read := 0; read == 0 || read < mirrorReads && len(lasting) > 0; read++ {
		records = nil
		damage, err := ringqueue.Inspect(r.fs, dir, func(record ringqueue.Record) {
			records = append(records, recordBatch(signal, record))
		})
		if err != nil {
			return nil, err
		}
		if read > 0 {
			damage = slices.DeleteFunc(damage, func(d format.Damage) bool { return !slices.Contains(lasting, d) })
		}
		lasting = damage
	}
	for _, d := range lasting {
		_ = r.skip(&d)
	}
	return records, nil
}

// queue visits a folder's logs and records, for each signal the oldest first.
func (r *reader) queue(f folder, chosen queuedir.Filter, visitLog func(dir string) error, visitRecord func(batch) error) error {
	for _, signal := range otlpwire.Signals {
		if !chosen.HasSignal(signal) {
			continue
		}
		var records []batch
		readMirrors := func(dir string) (err error) {
			records, err = r.mirrors(dir, signal)
			return err
		}
		if err := queuedir.Walk(r.fs, f.path, signal, readMirrors, visitLog); err != nil {
			return err
		}
		for _, record := range records {
			if err := visitRecord(record); err != nil {
				return err
			}
		}
	}
	return nil
}

// batches visits all that a filter chooses. It reads no body from a log.
func (r *reader) batches(f folder, chosen queuedir.Filter, visit func(batch) error) error {
	visitChosen := func(b batch) error {
		if !chosen.Matches(b.Meta) {
			return nil
		}
		return visit(b)
	}
	visitLog := func(dir string) error {
		log, err := logstore.Open(r.fs, dir, 0)
		if err != nil {
			return err
		}
		return r.each(log, visitChosen)
	}
	if chosen.DeadLetters {
		return visitLog(queuedir.DeadLetterDir(f.path))
	}
	return r.queue(f, chosen, visitLog, visitChosen)
}

// each visits the rest of a log.
func (r *reader) each(log *logstore.Log, visit func(batch) error) error {
	for {
		b, ok, err := r.next(log)
		if !ok {
			return err
		}
		if err := visit(b); err != nil {
			return err
		}
	}
}

// next takes a log's oldest batch that has a sound header, if there is one.
func (r *reader) next(log *logstore.Log) (_ batch, ok bool, _ error) {
	for {
		entry, err := log.Next()
		if err == nil || errors.Is(err, io.EOF) {
			return batch{Entry: entry}, err == nil, nil
		}
		if err := r.skip(err); err != nil {
			return batch{}, false, err
		}
	}
}
