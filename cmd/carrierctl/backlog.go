package main

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/engine"
)

// unlimitedDisk is beyond any volume, and far from overflowing a sum.
const unlimitedDisk = 1 << 56

// backlog is the transfer of queued data, which the engine makes as it would in a collector.
type backlog struct {
	engine  *engine.Engine
	backend *backend
}

func startBacklog(j job, b *backend, p *progress) (transfer, error) {
	set := j.config.EngineSettings(component.ID{}, j.found.signals())
	set.DrainOnly, set.Directory, set.Destination = true, j.path, b
	set.Logger = newLogger(p, zap.ErrorLevel) // losses and disk faults
	// Whatever the config says, nothing may expire, or give way for lack of room.
	set.Durability, set.Policy, set.MaxAge, set.MaxDiskSize = engine.Crash, engine.Blocking, 0, unlimitedDisk
	set.DrainTimeout = 0
	// The engine takes the lock for itself. If a collector gets there first, Open fails.
	if err := j.lock.Close(); err != nil {
		return nil, err
	}
	e, err := engine.Open(set)
	return backlog{e, b}, err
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
		t.lost += s.Lost()
	}
	return t
}
