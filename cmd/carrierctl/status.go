package main

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/otelcarrier/carrier/internal/control"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

const watchInterval = 2 * time.Second

type statusCmd struct {
	dirArg
	JSON  bool `help:"Write JSON instead of tables."`
	Watch bool `short:"w" help:"Show it anew every 2 s, until interrupted."`
}

func (c *statusCmd) Run(ctx context.Context, con *console) error {
	for {
		// The screen is cleared only once its next content is ready.
		var screen strings.Builder
		if c.Watch && !c.JSON && con.canClear {
			screen.WriteString("\x1b[H\x1b[2J")
		}
		err := c.show(ctx, &console{out: &screen, err: con.err})
		if _, writeErr := con.out.Write([]byte(screen.String())); err != nil || writeErr != nil || !c.Watch {
			return cmp.Or(err, writeErr)
		}
		select {
		case <-time.After(watchInterval):
		case <-ctx.Done():
			return nil
		}
	}
}

func (c *statusCmd) show(ctx context.Context, con *console) error {
	folders, err := findFolders(c.Dir)
	if err != nil {
		return err
	}
	r, lanes := newReader(con.note), []laneJSON{}
	queued, queuedErr := survey(r, queuedir.Filter{}, folders...)
	dead, deadErr := survey(r, queuedir.Filter{DeadLetters: true}, folders...)
	if err := cmp.Or(queuedErr, deadErr); err != nil {
		return err
	}
	if r.damaged > 0 {
		con.note("There is damage. To find all of it, run carrierctl verify.")
	}
	for _, f := range folders {
		live, err := control.Status(ctx, f.path)
		if err != nil && !errors.Is(err, control.ErrNotRunning) {
			con.note("%s: %v", f.name, err)
		}
		for _, l := range live {
			l.Waits = printable(l.Waits)
			lanes = append(lanes, laneJSON{printable(f.name), l})
		}
	}
	if c.JSON {
		encoder, total := json.NewEncoder(con.out), queued.total()
		encoder.SetIndent("", "  ")
		encoder.SetEscapeHTML(false)
		return encoder.Encode(statusJSON{total.items, total.bytes, total.ageSeconds(), dead.total().items, rowsJSON(queued), rowsJSON(dead), lanes})
	}
	queued.print(con, "Queued")
	printLanes(con, lanes)
	con.say("")
	dead.print(con, "Dead letters")
	return nil
}

func printLanes(con *console, lanes []laneJSON) {
	rows := [][]string{{"COMPONENT", "SIGNAL", "TENANT", "DATA", "ITEMS/S", "EMPTY IN", "NEXT TRY", "FAILING FOR", "WAITS FOR"}}
	for _, l := range lanes {
		rows = append(rows, []string{
			l.Component, l.Signal, shortened(l.Tenant), l.Kind, humanize.Comma(int64(l.Rate)),
			distance(l.EmptyAt), distance(l.NextAttempt), distance(l.Since), cmp.Or(l.Waits, "-"),
		})
	}
	if len(lanes) > 0 {
		con.say("\nBeing sent:\n")
		con.table(rows)
	}
}

type laneJSON struct {
	Component string `json:"component"`
	engine.LaneStatus
}

type statusJSON struct {
	QueuedItems      int64      `json:"queued_items"`
	QueuedBytes      int64      `json:"queued_bytes"`
	OldestAgeSeconds float64    `json:"oldest_age_seconds"`
	DeadLetterItems  int64      `json:"dead_letter_items"`
	Queued           []rowJSON  `json:"queued"`
	DeadLetters      []rowJSON  `json:"dead_letters"`
	Lanes            []laneJSON `json:"lanes"`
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
