package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/control"
	"github.com/otelcarrier/carrier/internal/engine"
)

type purgeCmd struct {
	dirArg
	filterFlags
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

func (c *purgeCmd) Run(ctx context.Context, con *console) error {
	folders, err := findFolders(c.Dir)
	if err != nil {
		return err
	}
	task, title := engine.Task{Filter: c.filter(), Purge: true}, "Queued data to delete"
	if c.OlderThan != nil {
		task.Before = time.Now().Add(-*c.OlderThan)
	}
	if c.DeadLetters {
		title = "Dead letters to delete"
	}
	shown, err := survey(newReader(con.note), task.Filter, folders...)
	if err != nil {
		return err
	}
	if shown.print(con, title); shown.total().items == 0 {
		return nil
	}
	if c.OlderThan == nil && slices.ContainsFunc(folders, func(f folder) bool { return f.running(ctx) }) {
		con.note("\nThe collector is running: matching data that comes before the deletion is deleted too.")
	}
	if err := c.confirm(con, shown.total().items); err != nil {
		return err
	}

	var deleted int64
	for _, f := range folders {
		if task.Signals = shown.signals(f); task.Signals == nil {
			continue
		}
		result, err := control.Do(ctx, f.path, task, func(engine.Progress) {})
		if errors.Is(err, control.ErrNotRunning) {
			result, err = f.doOffline(ctx, defaultConfig(), zap.NewNop(), task, func(engine.Progress) {})
		}
		if deleted += result.Purged; err != nil {
			return fmt.Errorf("not all was deleted: %w", err)
		}
	}
	con.say("\nDeleted %s.", countItems(deleted))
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
