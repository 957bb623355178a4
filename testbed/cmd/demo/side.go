package main

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// The indexes of the two sides.
const (
	carrier = iota
	stock
)

var names = [...]string{carrier: "Carrier", stock: "Stock exporter"}

// side is one exporter in a collector of its own, with a backend of its own.
type side struct {
	ledger    ledger.Ledger
	backend   *backend.Backend
	collector *collector.Collector
	stopLoad  func() (load.Receipts, error)
}

func newSide(which int, binary, parent string) (s *side, err error) {
	dir, err := os.MkdirTemp(parent, "")
	if err != nil {
		return nil, err
	}
	s = new(side)
	if s.backend, err = backend.New(backend.Config{Ledger: &s.ledger}); err != nil {
		return nil, err
	}
	config := collector.Config{
		Binary: binary, Dir: dir, Signals: []telemetry.Signal{telemetry.Traces},
		Exporter: "otlp_grpc", ExporterSettings: collector.Client(s.backend),
	}
	if which == carrier {
		config.Exporter, config.ExporterSettings = "carrier", config.ExporterSettings.Under("grpc")
		config.ExporterSettings["queue::directory"] = strconv.Quote(filepath.Join(dir, "queue"))
	}
	if s.collector, err = collector.New(config); err != nil {
		s.backend.Close()
		return nil, err
	}
	return s, nil
}

func (s *side) close() {
	if s.stopLoad != nil {
		_ = s.endLoad(context.Background())
	}
	s.collector.Close()
	s.backend.Close()
}

func (s *side) start(ctx context.Context) error {
	return errors.Join(s.backend.Up(), s.collector.Start(ctx))
}

func (s *side) beginLoad(ctx context.Context) error {
	sender := load.Sender{Endpoint: s.collector.Endpoint(), Ledger: &s.ledger, ItemsPerSecond: spansPerSecond}
	s.stopLoad = sender.Start(ctx, telemetry.Generator{Seed: 1}.Source(telemetry.Traces).Cut(spansPerRequest))
	return nil
}

func (s *side) endLoad(context.Context) error {
	_, err := s.stopLoad()
	return err
}

func (s *side) backendDown(context.Context) error {
	s.backend.Down()
	return nil
}

func (s *side) backendUp(context.Context) error { return s.backend.Up() }

func (s *side) killAndRestart(ctx context.Context) error {
	if err := s.collector.Kill(); err != nil {
		return err
	}
	return s.collector.Start(ctx)
}

// drained asks the exporter itself, so that nothing is called lost while it is only waiting for a retry.
func (s *side) drained(ctx context.Context) (bool, error) {
	const queueSize = "otelcol_exporter_queue_size" // of both exporters, requests in flight included
	scrape, err := s.collector.Scrape(ctx)
	if err == nil && scrape[queueSize] == nil {
		err = errors.New("the collector does not report " + queueSize)
	}
	return err == nil && scrape.Sum(queueSize) == 0, err
}
