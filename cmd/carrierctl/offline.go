package main

import (
	"context"
	"errors"
	"fmt"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/pcommon"
	metricnoop "go.opentelemetry.io/otel/metric/noop"
	tracenoop "go.opentelemetry.io/otel/trace/noop"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/exporter/carrierexporter"
	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// doOffline does a task in this process, with the engine that a collector would run. The logger hears of losses and disk faults.
func (f folder) doOffline(ctx context.Context, config *carrierexporter.Config, logger *zap.Logger, task engine.Task, report func(engine.Progress)) (p engine.Progress, err error) {
	if owner, foreign := foreignOwner(queuedir.Marker(vfs.OS{}, f.path)); foreign {
		return p, fmt.Errorf("%s belongs to %s, whose collector could not open files that you create in it. Run:\n  %s", f.path, owner, commandAs(owner))
	}
	set := config.EngineSettings(component.ID{}, task.Signals)
	set.Directory, set.Logger = f.path, logger
	if !task.Purge {
		set.Destination, err = destination.New(config.Destination, destination.Settings{
			Signals:   task.Signals,
			BuildInfo: component.BuildInfo{Description: "carrierctl", Version: version},
			Logger:    zap.NewNop(), Resource: pcommon.NewResource(),
			TracerProvider: tracenoop.NewTracerProvider(), MeterProvider: metricnoop.NewMeterProvider(),
		})
		if err != nil {
			return p, err
		}
		defer func() { _ = set.Destination.Shutdown(context.WithoutCancel(ctx)) }() // every request has been answered
		if err := set.Destination.Start(ctx, bareHost{}); err != nil {
			return p, err
		}
	}
	if p, err = engine.Rescue(ctx, set, task, report); errors.Is(err, vfs.ErrLocked) {
		err = fmt.Errorf("%s is %w, which offers no control socket: stop that first", f.path, vfs.ErrLocked)
	}
	return p, err
}

type bareHost struct{}

func (bareHost) GetExtensions() map[component.ID]component.Component { return nil }

// needsCollector names the part of a destination that only a collector can build, or returns "".
func needsCollector(c *destination.Config) string {
	grpc, http := c.GRPC.Get(), c.HTTP.Get()
	switch {
	case c.Exporter.HasValue():
		return "wraps the exporter " + c.Exporter.ID().String()
	case grpc != nil && grpc.ClientConfig.Auth.HasValue(), http != nil && http.ClientConfig.Auth.HasValue():
		return "uses an auth extension"
	case grpc != nil && len(grpc.ClientConfig.Middlewares) > 0, http != nil && len(http.ClientConfig.Middlewares) > 0:
		return "uses a middleware extension"
	}
	return ""
}
