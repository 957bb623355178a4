package main

import (
	"context"

	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/exporter/carrierexporter"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// unlimitedDisk is beyond any volume, and far from overflowing a sum.
const unlimitedDisk = 1 << 56

// backlog is the transfer of queued data, which the engine makes as it would in a collector.
type backlog struct {
	engine  *engine.Engine
	backend *backend
}

func startBacklog(j job, b *backend, p *progress) (transfer, error) {
	c := j.config
	set := engine.Settings{
		DrainOnly: true, FS: vfs.OS{}, Directory: j.path, Destination: b,
		Logger: newLogger(p, zap.ErrorLevel), // losses and disk faults

		Signals: map[otlpwire.Signal]engine.Order{},
		Timeout: c.Timeout, Retry: c.Retry, Senders: c.Queue.Senders, ReplayRate: int64(c.Queue.ReplayRateLimit),
		BatchSize: int(c.Batch.MaxSize), FlushTimeout: c.Batch.FlushTimeout,
		RingSize: int(c.Queue.RingSize), BlockTimeout: c.Queue.BlockTimeout, MetadataKeys: c.Queue.MetadataKeys,

		// Whatever the config says, nothing may expire, or give way for lack of room.
		Durability: engine.Crash, Policy: engine.Blocking, MaxAge: 0, MaxDiskSize: unlimitedDisk,
	}
	for _, signal := range j.found.signals() {
		set.Signals[signal] = orderOf(c, signal)
	}
	// The engine takes the lock for itself. If a collector gets there first, Open fails.
	if err := j.lock.Close(); err != nil {
		return nil, err
	}
	e, err := engine.Open(set)
	return backlog{e, b}, err
}

func orderOf(c *carrierexporter.Config, signal otlpwire.Signal) engine.Order {
	if c.Queue.Order == "strict" || c.Queue.Order == "" && signal == otlpwire.Metrics {
		return engine.Strict
	}
	return engine.OldestFirst // with no live data, fresh_first has nothing to prefer
}

func (b backlog) poll() (items int64, done bool) {
	t := b.tally()
	return t.delivered + t.deadLettered + t.lost, t.left == 0
}

func (b backlog) stop() (tally, error) {
	b.backend.rest()
	err := b.engine.Close(context.Background())
	return b.tally(), err
}

func (b backlog) tally() (t tally) {
	stats := b.engine.Stats()
	for _, s := range stats.Signals {
		t.delivered += s.Delivered
		t.deadLettered += s.DeadLettered
		t.left += s.Ring.Items + s.Log.Items
		for _, items := range s.Dropped {
			t.lost += items
		}
	}
	return t
}
