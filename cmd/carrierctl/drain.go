package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/dustin/go-humanize"
	"go.opentelemetry.io/collector/component"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/exporter/carrierexporter"
	"github.com/otelcarrier/carrier/internal/control"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

type drainCmd struct {
	dirArg
	filterFlags
	Config      []string      `sep:"none" placeholder:"FILE" help:"The collector's config, for a folder that no collector is using. Repeat it to merge several."`
	Exporter    string        `placeholder:"ID" help:"The carrier exporter that sends such a folder: one in the config, or without --config, a running one."`
	GiveUpAfter time.Duration `default:"5m" help:"Stop, keeping the rest, once nothing has got through for this long. 0 waits for ever."`
}

// job is the draining of one folder: by the exporter that runs in host, or else in this process, by config.
type job struct {
	folder
	task     engine.Task
	items    int64
	exporter string
	host     string
	config   *carrierexporter.Config
}

func (c *drainCmd) Run(ctx context.Context, con *console) error {
	available, err := loadExporters(ctx, c.Config, newLogger(con.err, zap.WarnLevel))
	if err != nil {
		return fmt.Errorf("--config: %w", err)
	}
	folders, err := findFolders(c.Dir)
	if err != nil {
		return err
	}
	r := newReader(con.note)
	jobs, err := c.plan(ctx, r, folders, available)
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
func (c *drainCmd) plan(ctx context.Context, r *reader, folders []folder, available exporters) (jobs []job, err error) {
	for _, f := range folders {
		found, err := survey(r, c.filter(), f)
		if err != nil {
			return nil, err
		}
		j := job{folder: f, task: engine.Task{Filter: c.filter()}, items: found.total().items}
		if j.task.Signals = found.signals(f); f.running(ctx) {
			j.exporter, j.host = f.name, f.path
		}
		if j.items > 0 {
			jobs = append(jobs, j)
		}
	}
	// A guess among several could send one component's data to another's backend.
	if len(jobs) > 1 && (c.Exporter != "" || slices.ContainsFunc(jobs, func(j job) bool { return j.host == "" && available[j.name] == nil })) {
		var paths strings.Builder
		for _, j := range jobs {
			paths.WriteString("\n  " + j.path)
		}
		return nil, fmt.Errorf("%s holds the data of several components. Give one of their folders:%s", c.Dir, &paths)
	}
	for i := range jobs {
		if err := c.assign(ctx, &jobs[i], available); err != nil {
			return nil, err
		}
	}
	return jobs, nil
}

// assign decides who sends a folder.
func (c *drainCmd) assign(ctx context.Context, j *job, available exporters) (err error) {
	var id component.ID
	switch {
	case j.host != "" && c.Exporter != "" && c.Exporter != j.name:
		return fmt.Errorf("--exporter is %q, but %s is running in %s", c.Exporter, j.name, j.path)
	case j.host != "":
		return nil
	case available != nil:
		if j.exporter, j.config, err = available.choose(j.folder, c.Exporter); err != nil {
			return err
		}
		if need := needsCollector(&j.config.Destination); need != "" {
			return fmt.Errorf("%s %s, which only a collector can run. Start one, with its queue.directory around %s, "+
				"and give --exporter %[1]s instead of --config", j.exporter, need, j.path)
		}
		return nil
	case id.UnmarshalText([]byte(c.Exporter)) != nil:
		return fmt.Errorf("no collector is using %s. Give --exporter ID to have a running exporter of the same directory send it, "+
			"or --config FILE to send it from here", j.path)
	}
	path, err := filepath.Abs(j.path)
	j.exporter, j.host, j.task.Folder = id.String(), queuedir.Folder(filepath.Dir(path), id), filepath.Base(path)
	if err == nil && !newFolder(j.host).running(ctx) {
		return fmt.Errorf("--exporter is %q, but no collector is using %s", c.Exporter, j.host)
	}
	return err
}

func (c *drainCmd) drain(interrupted context.Context, con *console, j job) error {
	if interrupted.Err() != nil {
		return errInterrupted
	}
	ctx, stop := context.WithCancelCause(context.WithoutCancel(interrupted))
	defer stop(nil)
	p, began, movedAt, settled := newProgress(con), time.Now(), time.Now(), int64(0)
	report := func(now engine.Progress) {
		p.show(now)
		switch {
		case ctx.Err() != nil:
		case interrupted.Err() != nil:
			stop(errInterrupted)
			writeLines(p, "Stopping once the requests in flight are answered. Interrupt again to quit now; the next run may then repeat them.")
		case now.Settled() != settled:
			settled, movedAt = now.Settled(), time.Now()
		case c.GiveUpAfter > 0 && time.Since(movedAt) >= c.GiveUpAfter:
			stop(incompleteError(fmt.Sprintf("nothing got through for %v (see --give-up-after): run the same command again to resume", c.GiveUpAfter)))
		}
	}
	var result engine.Progress
	var err error
	if j.host != "" {
		writeLines(p, fmt.Sprintf("Sending %s from %s through the running exporter %s.", countItems(j.items), j.path, j.exporter))
		result, err = control.Do(ctx, j.host, j.task, report)
	} else {
		writeLines(p, fmt.Sprintf("Sending %s from %s to the destination of %s.", countItems(j.items), j.path, j.exporter))
		result, err = j.doOffline(ctx, j.config, newLogger(p, zap.ErrorLevel), j.task, report)
	}
	p.close(result)
	if err == nil || result != (engine.Progress{}) {
		con.say("%s: %s delivered, %s dead-lettered, %s lost, %s left, in %v.", j.name, humanize.Comma(result.Delivered), humanize.Comma(result.DeadLettered),
			humanize.Comma(result.Lost+result.Purged), humanize.Comma(result.Left), time.Since(began).Round(10*time.Millisecond))
	}
	switch {
	case errors.Is(err, context.Canceled):
		return context.Cause(ctx)
	case err != nil:
		return err
	case result.Refused+result.DeadLettered > 0:
		return incompleteError(fmt.Sprintf("not all of %s was delivered: carrierctl status shows what it still holds", j.path))
	case result.Lost+result.Purged > 0:
		return incompleteError(fmt.Sprintf("not all of %s was delivered: the lost items cannot be sent again", j.path))
	}
	return nil
}

// mentionDeadLetters keeps a folder that looks finished from being deleted with data in it.
func (c *drainCmd) mentionDeadLetters(con *console, folders []folder) error {
	if c.DeadLetters {
		return nil
	}
	chosen := c.filter()
	chosen.DeadLetters = true
	dead, err := survey(newReader(con.note), chosen, folders...)
	if items := dead.total().items; items > 0 {
		con.note("The dead letters hold %s. To send those, add --dead-letters.", countItems(items))
	}
	return err
}
