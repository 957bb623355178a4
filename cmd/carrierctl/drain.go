package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/exporter/carrierexporter"
)

type drainCmd struct {
	dirArg
	Config   []string `required:"" sep:"none" placeholder:"FILE" help:"The collector's config. Repeat it to merge several, as for the collector."`
	Exporter string   `placeholder:"ID" help:"The carrier exporter whose destination gets the data, if the config has several."`
	signalFilter
	DeadLetters bool          `help:"Send the dead letters, instead of the queued data."`
	GiveUpAfter time.Duration `default:"5m" help:"Stop, keeping the rest, once nothing has got through for this long. 0 waits for ever."`
}

// job is the draining of one folder.
type job struct {
	lockedFolder
	found    *summary
	exporter string
	config   *carrierexporter.Config
}

// tally counts what became of items.
type tally struct{ delivered, deadLettered, lost, left int64 }

// transfer is data on its way to a backend.
type transfer interface {
	// poll returns how many items have been dealt with, and whether there is nothing more to do.
	poll() (items int64, done bool)
	// stop ends the transfer once the requests in flight are answered.
	stop() (tally, error)
}

func (c *drainCmd) Run(ctx context.Context, con *console) error {
	available, err := loadExporters(ctx, c.Config, newLogger(con.err, zap.WarnLevel))
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	folders, err := lockFolders(c.Dir)
	if err != nil {
		return err
	}
	defer unlock(folders)
	r := newReader(con.note)
	jobs, err := c.plan(r, folders, available)
	if err != nil {
		return err
	}
	if len(jobs) == 0 {
		con.say("There is nothing to send.")
	}

	// The first signal ends the run in good order. With the handler gone, a second one kills it.
	ctx, release := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM)
	defer release()
	context.AfterFunc(ctx, release)

	var incomplete error
	for _, j := range jobs {
		err := c.drain(ctx, con, j)
		if err != nil && exitCode(err) != exitIncomplete {
			return err
		}
		incomplete = errors.Join(incomplete, err)
	}
	return cmp.Or(incomplete, r.verdict(), c.mentionDeadLetters(con, folders))
}

// plan finds an exporter for each folder that holds something to send, before any is sent.
func (c *drainCmd) plan(r *reader, folders []lockedFolder, available exporters) (jobs []job, err error) {
	for _, f := range folders {
		found := newSummary()
		survey := found.addQueued
		if c.DeadLetters {
			survey = found.addDeadLetters
		}
		if err := survey(r, f.folder, c.signalFilter); err != nil {
			return nil, err
		}
		if found.total().items > 0 {
			jobs = append(jobs, job{lockedFolder: f, found: found})
		}
	}
	// A guess among several could send one component's data to another's backend.
	if len(jobs) > 1 && (c.Exporter != "" || slices.ContainsFunc(jobs, func(j job) bool { return available[j.name] == nil })) {
		var paths strings.Builder
		for _, j := range jobs {
			paths.WriteString("\n  " + j.path)
		}
		return nil, fmt.Errorf("%s holds the data of several components. Give one of their folders:%s", c.Dir, &paths)
	}
	for i := range jobs {
		j := &jobs[i]
		if j.exporter, err = available.choose(j.folder, c.Exporter); err != nil {
			return nil, err
		}
		if j.config, err = available.decode(j.exporter); err != nil {
			return nil, err
		}
		if need := needsCollector(&j.config.Destination); need != "" {
			return nil, collectorAdvice(j.folder, j.exporter, need, c.DeadLetters)
		}
	}
	return jobs, nil
}

func (c *drainCmd) drain(ctx context.Context, con *console, j job) (err error) {
	if ctx.Err() != nil {
		return errInterrupted
	}
	b, err := startBackend(ctx, j.config, j.found.signals())
	if err != nil {
		return fmt.Errorf("exporter %s: %w", j.exporter, err)
	}
	defer func() { err = errors.Join(err, b.Shutdown(context.WithoutCancel(ctx))) }()

	total, began := j.found.total().items, time.Now()
	con.note("Sending %s from %s to the destination of %s.", countItems(total), j.path, j.exporter)
	p := newProgress(con, total)
	start := startBacklog
	if c.DeadLetters {
		start = startLetters
	}
	t, err := start(j, b, p)
	if err != nil {
		p.close()
		return err
	}
	cutShort := c.watch(ctx, t, b, p)
	result, err := t.stop()
	p.show(total - result.left)
	p.close()

	if refusal := b.refusal.Load(); refusal != nil && *refusal != p.refusal && result.delivered < total {
		con.note("%s", *refusal)
	}
	con.say("%s: %s delivered, %s dead-lettered, %s lost, %s left, in %v.", j.name, humanize.Comma(result.delivered),
		humanize.Comma(result.deadLettered), humanize.Comma(result.lost), humanize.Comma(result.left), time.Since(began).Round(10*time.Millisecond))
	switch {
	case err != nil:
		return err
	case result.left > 0 && cutShort != nil:
		return cutShort
	case result.left > 0 || result.deadLettered > 0:
		return incompleteError(fmt.Sprintf("not all of %s was delivered: carrierctl status shows what it still holds", j.path))
	case result.lost > 0:
		return incompleteError(fmt.Sprintf("not all of %s was delivered: the lost items cannot be sent again", j.path))
	}
	return nil
}

const pollInterval = 50 * time.Millisecond

// watch shows a transfer until it is done, or returns why it must stop before that.
func (c *drainCmd) watch(ctx context.Context, t transfer, b *backend, p *progress) error {
	ticks := time.NewTicker(pollInterval)
	defer ticks.Stop()
	for before, movedAt := int64(0), time.Now(); ; {
		items, done := t.poll()
		if done {
			return nil
		}
		p.show(items)
		p.showRefusal(b.refusal.Load())
		if items != before {
			before, movedAt = items, time.Now()
		} else if c.GiveUpAfter > 0 && time.Since(movedAt) >= c.GiveUpAfter {
			return incompleteError(fmt.Sprintf("nothing got through for %v (see --give-up-after): "+
				"run the same command again to resume", c.GiveUpAfter))
		}
		select {
		case <-ticks.C:
		case <-ctx.Done():
			writeLines(p, "Stopping once the requests in flight are answered. Interrupt again to quit now; the next run may then repeat them.")
			return errInterrupted
		}
	}
}

// mentionDeadLetters keeps a folder that looks finished from being deleted with data in it.
func (c *drainCmd) mentionDeadLetters(con *console, folders []lockedFolder) error {
	if c.DeadLetters {
		return nil
	}
	r, dead := newReader(con.note), newSummary()
	for _, f := range folders {
		if err := dead.addDeadLetters(r, f.folder, c.signalFilter); err != nil {
			return err
		}
	}
	if items := dead.total().items; items > 0 {
		con.note("The dead letters hold %s. To send those, add --dead-letters.", countItems(items))
	}
	return nil
}
