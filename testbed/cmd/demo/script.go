package main

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"time"

	"github.com/otelcarrier/carrier/testbed/ledger"
)

const (
	sampleInterval = 100 * time.Millisecond
	// patience is for the queues to empty after the load. It is well above both exporters' longest pause between retries.
	patience = 3 * time.Minute
)

// script says when things happen, from the start of the load.
type script struct{ outage, kill, recovery, end time.Duration }

// sample is both ledgers at one moment.
type sample struct {
	at      time.Duration
	reports [len(names)]ledger.Report
}

// timeline is what happened, and when it really did. Both queues are empty at its last sample.
type timeline struct {
	script
	samples []sample
}

func (t *timeline) last() sample { return t.samples[len(t.samples)-1] }

// stage is a script being played.
type stage struct {
	timeline
	sides    [len(names)]*side
	began    time.Time
	progress *progress
}

func (s script) play(ctx context.Context, out io.Writer, binary string) (*timeline, error) {
	dir, err := os.MkdirTemp("", "carrier-demo-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	var st stage
	for i := range st.sides {
		if st.sides[i], err = newSide(i, binary, dir); err != nil {
			return nil, err
		}
		defer st.sides[i].close()
	}
	if err := st.both(ctx, (*side).start); err != nil {
		return nil, err
	}

	st.began, st.progress = time.Now(), newProgress(out)
	defer st.progress.clear()
	for _, event := range []struct {
		due      time.Duration
		happened *time.Duration
		text     string
		action   func(*side, context.Context) error
	}{
		{0, new(time.Duration), "The load begins.", (*side).beginLoad},
		{s.outage, &st.outage, "The backend goes down.", (*side).backendDown},
		{s.kill, &st.kill, "kill -9, and a restart.", (*side).killAndRestart},
		{s.recovery, &st.recovery, "The backend is back.", (*side).backendUp},
		{s.end, &st.end, "The load ends.", (*side).endLoad},
	} {
		if err := st.watch(ctx, func() (bool, error) { return st.last().at >= event.due, nil }); err != nil {
			return nil, err
		}
		*event.happened = st.last().at
		st.progress.announce(st.last(), event.text)
		if err := st.both(ctx, event.action); err != nil {
			return nil, err
		}
	}
	return &st.timeline, st.drain(ctx)
}

// both does the same to both sides at the same time.
func (st *stage) both(ctx context.Context, action func(*side, context.Context) error) error {
	var (
		errs   [len(names)]error
		acting sync.WaitGroup
	)
	for i, s := range st.sides {
		acting.Go(func() { errs[i] = action(s, ctx) })
	}
	acting.Wait()
	return errors.Join(errs[:]...)
}

func (st *stage) drain(ctx context.Context) error {
	ctx, cancel := context.WithTimeoutCause(ctx, patience, errors.New("a queue has not emptied"))
	defer cancel()
	for _, s := range st.sides {
		if err := st.watch(ctx, func() (bool, error) { return s.drained(ctx) }); err != nil {
			return err
		}
	}
	st.sample()
	st.progress.announce(st.last(), "Both queues are empty.")
	return nil
}

// watch takes samples until it is done.
func (st *stage) watch(ctx context.Context, done func() (bool, error)) error {
	for {
		st.sample()
		if ok, err := done(); ok || err != nil {
			return err
		}
		st.progress.show(st.last())
		select {
		case <-time.After(sampleInterval):
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

func (st *stage) sample() {
	now := sample{at: time.Since(st.began)}
	for i, s := range st.sides {
		now.reports[i] = s.ledger.Report()
	}
	st.samples = append(st.samples, now)
}
