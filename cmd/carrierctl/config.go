package main

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/provider/envprovider"
	"go.opentelemetry.io/collector/confmap/provider/fileprovider"
	"go.opentelemetry.io/collector/confmap/provider/yamlprovider"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/exporter/carrierexporter"
)

// exporters is the carrier exporters of a collector's config, undecoded, by id.
type exporters map[string]*confmap.Conf

// loadExporters merges and expands configs as the collector does. It decodes no other component.
func loadExporters(ctx context.Context, uris []string, logger *zap.Logger) (_ exporters, err error) {
	if len(uris) == 0 {
		return nil, nil
	}
	resolver, err := confmap.NewResolver(confmap.ResolverSettings{
		URIs:              uris,
		ProviderFactories: []confmap.ProviderFactory{fileprovider.NewFactory(), envprovider.NewFactory(), yamlprovider.NewFactory()},
		DefaultScheme:     "env",
		ProviderSettings:  confmap.ProviderSettings{Logger: logger},
	})
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, resolver.Shutdown(ctx)) }()
	conf, err := resolver.Resolve(ctx)
	if err != nil {
		return nil, err
	}
	all, err := conf.Sub("exporters")
	if err != nil {
		return nil, err
	}
	found := exporters{}
	for key := range all.ToStringMap() {
		var id component.ID
		if id.UnmarshalText([]byte(key)) != nil || id.Type() != carrierexporter.NewFactory().Type() {
			continue
		}
		if found[id.String()], err = all.Sub(key); err != nil {
			return nil, err
		}
	}
	if len(found) == 0 {
		return nil, errors.New("there is no carrier exporter under exporters")
	}
	return found, nil
}

// choose returns the exporter that was asked for, or else the folder's own, or else the only one.
func (e exporters) choose(f folder, id string) (string, *carrierexporter.Config, error) {
	switch ids := slices.Sorted(maps.Keys(e)); {
	case id != "" && e[id] == nil:
		return "", nil, fmt.Errorf("--exporter is %q, but the config's carrier exporters are %s", id, strings.Join(ids, ", "))
	case id != "":
	case e[f.name] != nil:
		id = f.name
	case len(ids) == 1:
		id = ids[0]
	default:
		return "", nil, fmt.Errorf("no exporter in the config is named %s: choose one of %s with --exporter", f.name, strings.Join(ids, ", "))
	}
	config := defaultConfig()
	err := e[id].Unmarshal(config)
	if err == nil {
		err = confmap.Validate(config)
	}
	if err != nil {
		return "", nil, fmt.Errorf("exporter %s: %w", id, err)
	}
	return id, config, nil
}

func defaultConfig() *carrierexporter.Config {
	return carrierexporter.NewFactory().CreateDefaultConfig().(*carrierexporter.Config)
}
