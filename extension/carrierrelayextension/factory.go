package carrierrelayextension

import (
	"context"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/extension"

	"github.com/otelcarrier/carrier/extension/carrierrelayextension/internal/metadata"
)

// NewFactory returns the factory of the carrier_relay extension.
func NewFactory() extension.Factory {
	return extension.NewFactory(metadata.Type, createDefaultConfig,
		func(_ context.Context, set extension.Settings, cfg component.Config) (extension.Extension, error) {
			return &relay{cfg: cfg.(*Config), set: set, memory: newMemory()}, nil
		}, metadata.ExtensionStability)
}
