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
	deadLetters bool
	amounts     map[lane]amount
	reasons     map[lane]int // the number of distinct reasons in each lane
}

// A backend that quotes the data gives each dead letter a reason of its own, so a lane lists only its first few.
const (
	maxReasons   = 10
	otherReasons = "(other reasons)"
)

// add counts an amount in a batch's lane.
func (s *summary) add(f folder, b batch, more amount) {
	whole := lane{folder: f, signal: b.signal(), tenant: b.tenant()}
	row := whole
	if s.deadLetters { // the note of a queued batch is not text
		row.reason = b.Note
	}
	if _, known := s.amounts[row]; !known {
		if s.reasons[whole]++; s.reasons[whole] > maxReasons {
			row.reason = otherReasons
		}
	}
	a := s.amounts[row]
	a.add(more)
	s.amounts[row] = a
}

// survey sums up what a filter chooses.
func survey(r *reader, chosen queuedir.Filter, folders ...folder) (s *summary, err error) {
	s = &summary{deadLetters: chosen.DeadLetters, amounts: map[lane]amount{}, reasons: map[lane]int{}}
	for _, f := range folders {
		add := func(b batch) error {
			if chosen.Matches(b.Meta) {
				s.add(f, b, amountOf(b))
			}
			return nil
		}
		// All batches of a lane's log have one tenant. So the first header and the log's usage say it all, unless age matters.
		addLog := func(dir string) error {
			log, err := logstore.Open(r.fs, dir, 0)
			if err != nil {
				return err
			}
			first, ok, err := r.next(log)
			if ok && chosen.Matches(first.Meta) {
				usage, all := log.Usage(), amountOf(first)
				all.items, all.bytes = all.items+usage.Unread, usage.Bytes
				s.add(f, first, all)
			}
			return err
		}
		if chosen.DeadLetters || !chosen.Before.IsZero() {
			err = cmp.Or(err, r.batches(f, chosen, add))
		} else {
			err = cmp.Or(err, r.queue(f, chosen, addLog, add))
		}
	}
	return s, err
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

func (s *summary) signals(f folder) (signals []otlpwire.Signal) {
	for l := range s.amounts {
		if l.folder == f {
			signals = append(signals, l.signal)
		}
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
	con.say("%s: %s, %s, the oldest %s old\n", title, countItems(total.items), humanize.IBytes(uint64(total.bytes)), distance(total.oldest))
	rows := [][]string{{"COMPONENT", "SIGNAL", "TENANT", "ITEMS", "BYTES", "OLDEST"}}
	for _, l := range s.lanes() {
		a := s.amounts[l]
		row := []string{
			l.folder.name, l.signal.String(), shortened(l.tenant.Label()),
			humanize.Comma(a.items), humanize.IBytes(uint64(a.bytes)), distance(a.oldest),
		}
		if l.reason != "" {
			row = append(row, l.reason)
			rows[0] = append(rows[0][:len(row)-1], "REASON")
		}
		rows = append(rows, row)
	}
	con.table(rows)
}
