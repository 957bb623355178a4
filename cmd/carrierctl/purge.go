package main

import (
	"bufio"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

type purgeCmd struct {
	dirArg
	filter
	OlderThan *time.Duration `placeholder:"AGE" help:"Only batches whose newest item is older than this, such as 12h or 7d."`
	All       bool           `help:"All the queued data. It is needed when no other flag chooses."`
	Yes       bool           `short:"y" help:"Do not ask."`
}

// Validate is called by kong.
func (c *purgeCmd) Validate() error {
	narrowed := c.OlderThan != nil || len(c.Tenant) > 0 || len(c.Signal) > 0
	switch {
	case c.All && narrowed:
		return errors.New("--all cannot be combined with --older-than, --tenant or --signal")
	case !c.All && !narrowed && !c.DeadLetters:
		return errors.New("choose what to delete, with --older-than, --tenant, --signal, --dead-letters or --all")
	}
	return nil
}

func (c *purgeCmd) Run(con *console) error {
	folders, err := lockFolders(c.Dir)
	if err != nil {
		return err
	}
	defer unlock(folders)

	// The lock and one reading of the clock make what is deleted exactly what was shown.
	now := time.Now()
	doomed := func(b batch) bool {
		return c.matches(b) && (c.OlderThan == nil || now.Sub(time.Unix(0, b.Newest)) > *c.OlderThan)
	}
	r, shown := newReader(con.note), newSummary()
	for _, f := range folders {
		if err := r.batches(f.folder, c.filter, func(b batch) error {
			if doomed(b) {
				shown.add(f.folder, b, amountOf(b))
			}
			return nil
		}); err != nil {
			return err
		}
	}
	title := "Queued data to delete"
	if c.DeadLetters {
		title = "Dead letters to delete"
	}
	shown.print(con, title)
	items := shown.total().items
	if items == 0 {
		return nil
	}
	if err := c.confirm(con, items); err != nil {
		return err
	}

	p := purger{reader: newReader(func(string, ...any) {}), doomed: doomed} // damage has been reported
	for _, f := range folders {
		if err := p.purge(f.folder, c.filter); err != nil {
			return fmt.Errorf("not all was deleted: %w", err)
		}
	}
	con.say("\nDeleted %s.", countItems(p.deleted))
	return nil
}

func (c *purgeCmd) confirm(con *console, items int64) error {
	if c.Yes {
		return nil
	}
	if !con.canAsk {
		return errors.New("nothing was deleted: there is no terminal to ask on, so add --yes")
	}
	_, _ = fmt.Fprintf(con.err, "\nDelete %s for good? [y/N] ", countItems(items))
	answer, _ := bufio.NewReader(con.in).ReadString('\n') // no answer is no
	if answer = strings.ToLower(strings.TrimSpace(answer)); answer != "y" && answer != "yes" {
		return incompleteError("nothing was deleted")
	}
	return nil
}

// purger deletes batches from locked folders, by marking them as a delivery would.
// It does not write to a file that holds none of those batches.
type purger struct {
	*reader
	doomed  func(batch) bool
	deleted int64
}

func (p *purger) purge(f folder, chosen filter) error {
	if chosen.DeadLetters {
		return p.purgeLog(queuedir.DeadLetterDir(f.path))
	}
	for _, signal := range otlpwire.Signals {
		if !chosen.has(signal) {
			continue
		}
		purgeMirrors := func(dir string) error { return p.purgeMirrors(dir, signal) }
		if err := queuedir.Walk(p.fs, f.path, signal, purgeMirrors, p.purgeLog); err != nil {
			return err
		}
	}
	return nil
}

func (p *purger) purgeLog(dir string) error {
	log, err := logstore.Open(p.fs, dir, 0)
	if err != nil {
		return err
	}
	before := p.deleted
	err = p.each(log, func(b batch) error {
		if p.doomed(b) {
			log.Ack(b.Entry)
			p.deleted += b.items()
		}
		return nil
	})
	if err != nil || p.deleted == before {
		return err
	}
	return log.Flush()
}

func (p *purger) purgeMirrors(dir string, signal otlpwire.Signal) (err error) {
	ring, _, err := ringqueue.Open(ringqueue.Settings{FS: p.fs, Dir: dir})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, ring.CloseMirrors()) }()
	var records []ringqueue.Record
	ring.Drain(func(r ringqueue.Record) {
		if b := recordBatch(signal, r); p.doomed(b) {
			records = append(records, r)
			p.deleted += b.items()
		}
	})
	if len(records) == 0 {
		return nil
	}
	ring.Release(records...)
	if err := errors.Join(ring.Checkpoint(), ring.Sync()); err != nil {
		return err
	}
	_, err = ring.Repair(0) // removes the mirrors that are now empty
	return err
}
