package main

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/certificate"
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
	trickle                 // send now and then to a healthy backend
	faulty                  // send at a fixed rate to a backend that misbehaves
	offline                 // fill, stop, run carrierctl
)

func (s scenario) holdsBacklog() bool { return s == backlog || s == offline }

// A sample is what one trial measured of one thing.
type sample struct {
	contender contender
	items     int
	elapsed   time.Duration
	usage     collector.Usage // CPU, DiskWritten and WakeUps within the measured time
	fillCPU   time.Duration
	startTime time.Duration
	ack50     time.Duration
	ack99     time.Duration
	wireBytes int64
	diskSize  int64
	goodput   goodput // in place of all the others, under a fault
}

// A trial is one run of one workload by one contender, with a fresh process, queue and backend.
type trial struct {
	*options
	workload  workload
	contender contender
	pool      []telemetry.Request
	loadEnded func() // under a fault, says that the rest of the trial is mostly waiting

	ledger      ledger.Ledger
	backend     *backend.Backend
	collector   *collector.Collector
	queue       string
	certificate atomic.Pointer[certificate.Certificate] // of the collector and the backend, if the workload is secure
}

func (t *trial) run(ctx context.Context) (samples []sample, err error) {
	dir, err := os.MkdirTemp(t.dir, "carrier-bench-")
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(dir)) }()
	t.queue = filepath.Join(dir, "queue")

	server := backend.Config{Protocol: t.workload.protocol, BitsPerSecond: t.workload.bitsPerSecond, Cheap: true}
	if t.workload.scenario != faulty {
		server.Ledger = &t.ledger
	}
	if t.workload.secure {
		if err := t.renewCertificate(); err != nil {
			return nil, err
		}
		server.TLS = &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return &t.certificate.Load().Pair, nil
		}}
	}
	if t.backend, err = backend.New(server); err != nil {
		return nil, err
	}
	defer t.backend.Close()
	t.setRules()
	// Before the collector starts: the stock exporter connects at once, and would begin with a backoff.
	if !t.workload.scenario.holdsBacklog() {
		if err := t.backend.Up(); err != nil {
			return nil, err
		}
	}

	config := t.configure(dir)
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
	case steady, trickle:
		err = t.steady(ctx, &s)
	case backlog:
		err = t.backlog(ctx, &s)
	case idle:
		err = t.idle(ctx, &s)
	case faulty:
		s.goodput, err = t.faulty(ctx)
	case offline:
		return t.offline(ctx)
	}
	if err == nil && (t.workload.scenario != faulty || t.profiles != "") { // a failing backend makes it slow
		err = t.collector.Stop() // which also saves the profile
	}
	if err != nil {
		return nil, fmt.Errorf("%w\nthe collector's log ends:\n%s", err, t.collector.LogTail())
	}
	return []sample{s}, nil
}

// setRules adds the workload's latency to the backend's rules.
func (t *trial) setRules(rules ...backend.Rule) {
	if t.workload.latency > 0 {
		rules = append(rules, backend.Slow(t.workload.latency))
	}
	t.backend.SetRules(rules...)
}

// renewCertificate replaces the files that the config names, and what the backend presents from now on.
func (t *trial) renewCertificate() error {
	c, err := certificate.New(filepath.Dir(t.queue), "bench")
	if err == nil {
		t.certificate.Store(c)
	}
	return err
}

func (t *trial) configure(dir string) collector.Config {
	client := collector.Client(t.backend)
	if t.workload.secure {
		client = client.With(collector.Trusting(t.certificate.Load()))
	}
	config := t.contender.configure(t.workload, client, t.queue)
	if t.workload.secure {
		config.ReceiverSettings = config.ReceiverSettings.With(collector.Presenting(t.certificate.Load()))
	}
	config.Dir = dir
	switch t.contender {
	case floor:
		config.Binary = t.floor
	case baseline:
		config.Binary = t.baseline
	default:
		config.Binary = t.binary
	}
	return config
}

func (t *trial) steady(ctx context.Context, s *sample) error {
	deliver := func(duration time.Duration) error {
		if err := t.send(ctx, s, duration); err != nil || !t.contender.delivers() {
			return err
		}
		return t.ledger.Settle(ctx, patience)
	}
	if t.workload.warm {
		if err := deliver(200 * time.Millisecond); err != nil {
			return err
		}
	}
	if err := t.measure(s, func() error { return deliver(t.duration()) }); err != nil {
		return err
	}
	return t.measureDisk(s)
}

// fill leaves a backlog on disk, and the collector stopped.
func (t *trial) fill(ctx context.Context, s *sample) error {
	if err := t.measure(s, func() error { return t.send(ctx, s, t.duration()) }); err != nil {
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
	t.setRules(backend.Hold(started))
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

func (t *trial) duration() time.Duration { return t.scaled(t.workload.duration) }

func (t *trial) scaled(d time.Duration) time.Duration { return time.Duration(float64(d) * t.scale) }

// send offers the workload, all of which must be acknowledged.
func (t *trial) send(ctx context.Context, s *sample, duration time.Duration) error {
	w, before := t.workload, t.ledger.Report().Acknowledged
	sender := load.Sender{
		Endpoint: t.collector.Endpoint(), Encoding: w.clientEncoding, Ledger: &t.ledger,
		Callers: w.callers, Connections: w.connections, ItemsPerSecond: w.itemsPerSecond, StopAtError: true,
	}
	if w.secure {
		sender.TLS = t.certificate.Load().Trusted()
	}
	for tenant := range t.workload.tenants {
		sender.Headers = append(sender.Headers, map[string]string{tenantKey: "tenant-" + strconv.Itoa(tenant)})
	}
	sending, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	receipts, err := sender.Send(sending, telemetry.Cycle(t.pool).Bytes(int64(float64(t.workload.size)*t.scale)))
	if err := errors.Join(err, receipts.Err(), ctx.Err()); err != nil {
		return err
	}
	if len(receipts) == 0 {
		return errors.New("no request was sent: -scale is too small")
	}
	times := receipts.AnswerTimes()
	s.items, s.ack50, s.ack99 = t.ledger.Report().Acknowledged-before, load.Percentile(times, 50), load.Percentile(times, 99)
	return nil
}

// measure notes what the collector uses while work runs.
func (t *trial) measure(s *sample, work func() error) error {
	wireBytes := t.backend.Totals().WireBytes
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
	s.usage.WakeUps -= before.WakeUps
	s.wireBytes = t.backend.Totals().WireBytes - wireBytes
	return err
}

func (t *trial) measureDisk(s *sample) error {
	files, err := collector.ListFiles(t.queue)
	s.diskSize = files.Size()
	return err
}
