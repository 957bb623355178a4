package main

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// amount is a count of items, with their size and age.
type amount struct {
	items, bytes int64
	oldest       time.Time // zero without items
}

func amountOf(b batch) amount { return amount{b.items(), b.size(), time.Unix(0, b.Oldest)} }

func (a *amount) add(more amount) {
	a.items, a.bytes = a.items+more.items, a.bytes+more.bytes
	if a.oldest.IsZero() || !more.oldest.IsZero() && more.oldest.Before(a.oldest) {
		a.oldest = more.oldest
	}
}

// lane names a row of a summary.
type lane struct {
	folder folder
	signal otlpwire.Signal
	tenant queuedir.Tenant
	reason string // of dead letters
}

// summary is amounts by lane.
type summary struct {
	amounts map[lane]amount
	reasons map[lane]int // the number of distinct reasons in each lane
}

// A backend that quotes the data gives each dead letter a reason of its own, so a lane lists only its first few.
const (
	maxReasons   = 10
	otherReasons = "(other reasons)"
)

func newSummary() *summary { return &summary{map[lane]amount{}, map[lane]int{}} }

// add counts an amount in a batch's lane.
func (s *summary) add(f folder, b batch, more amount) {
	whole := lane{folder: f, signal: b.signal(), tenant: b.tenant()}
	row := whole
	row.reason = b.Note
	if _, known := s.amounts[row]; !known {
		if s.reasons[whole]++; s.reasons[whole] > maxReasons {
			row.reason = otherReasons
		}
	}
	a := s.amounts[row]
	a.add(more)
	s.amounts[row] = a
}

// addQueued adds what waits in a folder. It reads only the first header of each log, for the tenant
// and the age; the log's usage gives the rest.
func (s *summary) addQueued(r *reader, f folder, signals signalFilter) error {
	return r.queue(f, signals, func(dir string) error {
		log, err := logstore.Open(r.fs, dir, 0)
		if err != nil {
			return err
		}
		first, ok, err := r.next(log)
		if ok {
			usage, all := log.Usage(), amountOf(first)
			all.items, all.bytes = all.items+usage.Items[logstore.Unread], usage.Bytes
			s.add(f, first, all)
		}
		return err
	}, s.adder(f))
}

// addDeadLetters adds a folder's dead letters.
func (s *summary) addDeadLetters(r *reader, f folder, signals signalFilter) error {
	return r.batches(f, filter{signalFilter: signals, DeadLetters: true}, s.adder(f))
}

func (s *summary) adder(f folder) func(batch) error {
	return func(b batch) error {
		s.add(f, b, amountOf(b))
		return nil
	}
}

func (s *summary) total() (total amount) {
	for _, a := range s.amounts {
		total.add(a)
	}
	return total
}

// lanes returns the rows in the order in which they are shown.
func (s *summary) lanes() []lane {
	return slices.SortedFunc(maps.Keys(s.amounts), func(a, b lane) int {
		return cmp.Or(cmp.Compare(a.folder.path, b.folder.path), cmp.Compare(a.signal, b.signal),
			cmp.Compare(a.tenant.String(), b.tenant.String()), cmp.Compare(a.reason, b.reason))
	})
}

func (s *summary) signals() (signals []otlpwire.Signal) {
	for l := range s.amounts {
		signals = append(signals, l.signal)
	}
	slices.Sort(signals)
	return slices.Compact(signals)
}

// print writes a line of totals under a title, and a table if there is anything to list.
func (s *summary) print(con *console, title string) {
	total := s.total()
	if total.items == 0 {
		con.say("%s: none", title)
		return
	}
	con.say("%s: %s, %s, the oldest %s old\n", title, countItems(total.items), humanize.IBytes(uint64(total.bytes)), age(total.oldest))
	rows := [][]string{{"COMPONENT", "SIGNAL", "TENANT", "ITEMS", "BYTES", "OLDEST"}}
	for _, l := range s.lanes() {
		a := s.amounts[l]
		row := []string{
			l.folder.name, l.signal.String(), shortened(label(l.tenant)),
			humanize.Comma(a.items), humanize.IBytes(uint64(a.bytes)), age(a.oldest),
		}
		if l.reason != "" {
			row = append(row, l.reason)
			rows[0] = append(rows[0][:len(row)-1], "REASON")
		}
		rows = append(rows, row)
	}
	con.table(rows)
}
