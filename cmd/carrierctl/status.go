package main

import (
	"encoding/json"
	"time"
)

type statusCmd struct {
	dirArg
	JSON bool `help:"Write JSON instead of tables."`
}

func (c *statusCmd) Run(con *console) error {
	folders, err := findFolders(c.Dir)
	if err != nil {
		return err
	}
	r, queued, dead := newReader(con.note), newSummary(), newSummary()
	for _, f := range folders {
		if err := queued.addQueued(r, f, signalFilter{}); err != nil {
			return err
		}
		if err := dead.addDeadLetters(r, f, signalFilter{}); err != nil {
			return err
		}
	}
	if r.damaged > 0 {
		con.note("There is damage. To find all of it, run carrierctl verify.")
	}
	if c.JSON {
		encoder := json.NewEncoder(con.out)
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(newStatusJSON(queued, dead))
	}
	queued.print(con, "Queued")
	con.say("")
	dead.print(con, "Dead letters")
	return nil
}

type statusJSON struct {
	QueuedItems      int64     `json:"queued_items"`
	QueuedBytes      int64     `json:"queued_bytes"`
	OldestAgeSeconds float64   `json:"oldest_age_seconds"`
	DeadLetterItems  int64     `json:"dead_letter_items"`
	Queued           []rowJSON `json:"queued"`
	DeadLetters      []rowJSON `json:"dead_letters"`
}

type rowJSON struct {
	Component        string  `json:"component"`
	Folder           string  `json:"folder"`
	Signal           string  `json:"signal"`
	Tenant           string  `json:"tenant"`
	Items            int64   `json:"items"`
	Bytes            int64   `json:"bytes"`
	OldestAgeSeconds float64 `json:"oldest_age_seconds"`
	Reason           string  `json:"reason,omitempty"`
}

func newStatusJSON(queued, dead *summary) statusJSON {
	total := queued.total()
	return statusJSON{total.items, total.bytes, total.ageSeconds(), dead.total().items, rowsJSON(queued), rowsJSON(dead)}
}

// rowsJSON escapes text as the tables do, because JSON's own escapes let some control characters through.
func rowsJSON(s *summary) []rowJSON {
	rows := []rowJSON{}
	for _, l := range s.lanes() {
		a := s.amounts[l]
		rows = append(rows, rowJSON{
			printable(l.folder.name), printable(l.folder.path), l.signal.String(), l.tenant.String(),
			a.items, a.bytes, a.ageSeconds(), printable(l.reason),
		})
	}
	return rows
}

func (a amount) ageSeconds() float64 {
	if a.items == 0 {
		return 0
	}
	return float64(max(time.Since(a.oldest), 0).Milliseconds()) / 1000
}
