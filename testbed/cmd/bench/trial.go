package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/loopback"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// patience is how long no item may arrive before the rest count as missing.
const patience = 45 * time.Second

// A scenario is the course of a trial.
type scenario int

const (
	steady  scenario = iota // send to a healthy backend
	backlog                 // fill, restart, drain
	idle                    // send a little, then nothing
	offline                 // fill, stop, run carrierctl
)

func (s scenario) holdsBacklog() bool { return s == backlog || s == offline }

// A sample is what one trial measured of one thing.
type sample struct {
	contender contender
	items     int
	elapsed   time.Duration
	usage     collector.Usage // CPU and DiskWritten within the measured time
	fillCPU   time.Duration
	startTime time.Duration
	ack50     time.Duration
	ack99     time.Duration
	wireBytes int64
	diskSize  int64
}

// A trial is one run of one workload by one contender, with a fresh process, queue and backend.
type trial struct {
	*options
	workload  workload
	contender contender
	pool      []telemetry.Request

	ledger    ledger.Ledger
	backend   *backend.Backend
	collector *collector.Collector
	queue     string
}

func (t *trial) run(ctx context.Context) (samples []sample, err error) {
	dir, err := os.MkdirTemp(t.dir, "carrier-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	t.queue = filepath.Join(dir, "queue")

	if t.backend, err = backend.New(backend.Config{Protocol: t.workload.protocol, Ledger: &t.ledger, Cheap: true}); err != nil {
		return nil, err
	}
	defer t.backend.Close()
	if t.workload.latency > 0 {
		t.backend.SetRules(backend.Slow(t.workload.latency))
	}
	// Before the collector starts: the stock exporter connects at once, and would begin with a backoff.
	if !t.workload.scenario.holdsBacklog() {
		if err := t.backend.Up(); err != nil {
			return nil, err
		}
	}

	config := t.contender.configure(t.workload, t.backend, t.queue)
	config.Binary, config.Dir, config.Signals = t.binary, dir, []telemetry.Signal{t.workload.signal}
	if t.profiles != "" {
		address, err := loopback.Reserve()
		if err != nil {
			return nil, err
		}
		defer address.Release()
		name := strings.ReplaceAll(t.workload.name, "/", "-") + "." + t.contender.name + ".pprof"
		config.Extra["extensions::pprof::endpoint"] = strconv.Quote(address.String())
		config.Extra["extensions::pprof::save_to_file"] = strconv.Quote(filepath.Join(t.profiles, name))
	}
	if t.collector, err = collector.New(config); err != nil {
		return nil, err
	}
	defer t.collector.Close()
	if err := t.collector.Start(ctx); err != nil {
		return nil, err
	}

	s := sample{contender: t.contender}
	switch t.workload.scenario {
	case steady:
		err = t.steady(ctx, &s)
	case backlog:
		err = t.backlog(ctx, &s)
	case idle:
		err = t.idle(ctx, &s)
	case offline:
		return t.offline(ctx)
	}
	if err == nil {
		s.wireBytes = t.backend.Totals().WireBytes
		err = t.collector.Stop() // which also saves the profile
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nthe collector's log ends:\n%s", err, t.collector.LogTail())
	}
	return []sample{s}, nil
}

func (t *trial) steady(ctx context.Context, s *sample) error {
	if err := t.measure(s, func() error {
		if err := t.send(ctx, s); err != nil || t.contender == nop {
			return err
		}
		return t.ledger.Settle(ctx, patience)
	}); err != nil {
		return err
	}
	return t.measureDisk(s)
}

// fill leaves a backlog on disk, and the collector stopped.
func (t *trial) fill(ctx context.Context, s *sample) error {
	if err := t.measure(s, func() error { return t.send(ctx, s) }); err != nil {
		return err
	}
	s.fillCPU = s.usage.CPU
	if err := t.collector.Stop(); err != nil {
		return err
	}
	return t.measureDisk(s)
}

func (t *trial) backlog(ctx context.Context, s *sample) error {
	if err := t.fill(ctx, s); err != nil {
		return err
	}
	filling := s.usage

	// The backend holds the first requests, so that the drain is not lost in the start, nor delayed by a backoff.
	started := make(chan struct{})
	t.backend.SetRules(backend.Hold(started))
	if err := t.backend.Up(); err != nil {
		return err
	}
	began := time.Now()
	if err := t.collector.Start(ctx); err != nil {
		return err
	}
	s.startTime = time.Since(began)
	err := t.measure(s, func() error {
		close(started)
		return t.ledger.Settle(ctx, patience)
	})
	s.usage.PeakRSS = max(s.usage.PeakRSS, filling.PeakRSS)
	s.usage.DiskWritten += filling.DiskWritten
	return err
}

func (t *trial) idle(ctx context.Context, s *sample) error {
	if err := t.steady(ctx, s); err != nil {
		return err
	}
	const afterglow = 5 * time.Second // for timers that the load has set
	if err := pause(ctx, afterglow); err != nil {
		return err
	}
	return t.measure(s, func() error { return pause(ctx, t.duration()) })
}

func pause(ctx context.Context, duration time.Duration) error {
	select {
	case <-time.After(duration):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

func (t *trial) duration() time.Duration {
	return time.Duration(float64(t.workload.duration) * t.scale)
}

// send offers the workload, all of which must be acknowledged.
func (t *trial) send(ctx context.Context, s *sample) error {
	sender := load.Sender{Endpoint: t.collector.Endpoint(), Ledger: &t.ledger, Callers: t.workload.callers, StopAtError: true}
	for tenant := range t.workload.tenants {
		sender.Headers = append(sender.Headers, map[string]string{tenantKey: "tenant-" + strconv.Itoa(tenant)})
	}
	sending, cancel := context.WithTimeout(ctx, t.duration())
	defer cancel()
	receipts, err := sender.Send(sending, telemetry.Cycle(t.pool).Bytes(int64(float64(t.workload.size)*t.scale)))
	if err := errors.Join(err, receipts.Err(), ctx.Err()); err != nil {
		return err
	}
	if len(receipts) == 0 {
		return errors.New("no request was sent: -scale is too small")
	}
	times := receipts.AnswerTimes()
	s.items, s.ack50, s.ack99 = t.ledger.Report().Acknowledged, load.Percentile(times, 50), load.Percentile(times, 99)
	return nil
}

// measure notes what the collector uses while work runs.
func (t *trial) measure(s *sample, work func() error) error {
	before, err := t.collector.Usage()
	if err != nil {
		return err
	}
	began := time.Now()
	if err := work(); err != nil {
		return err
	}
	s.elapsed = time.Since(began)
	s.usage, err = t.collector.Usage()
	s.usage.CPU -= before.CPU
	s.usage.DiskWritten -= before.DiskWritten
	return err
}

func (t *trial) measureDisk(s *sample) error {
	files, err := collector.ListFiles(t.queue)
	s.diskSize = files.Size()
	return err
}
