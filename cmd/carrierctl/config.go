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

// choose returns the id that was asked for, or else the folder's own, or else the only one.
func (e exporters) choose(f folder, asked string) (string, error) {
	ids := slices.Sorted(maps.Keys(e))
	switch {
	case asked != "" && e[asked] == nil:
		return "", fmt.Errorf("--exporter is %q, but the config's carrier exporters are %s", asked, strings.Join(ids, ", "))
	case asked != "":
		return asked, nil
	case e[f.name] != nil:
		return f.name, nil
	case len(ids) == 1:
		return ids[0], nil
	}
	return "", fmt.Errorf("no exporter in the config is named %s: choose one of %s with --exporter", f.name, strings.Join(ids, ", "))
}

func (e exporters) decode(id string) (*carrierexporter.Config, error) {
	config := carrierexporter.NewFactory().CreateDefaultConfig().(*carrierexporter.Config)
	err := e[id].Unmarshal(config)
	if err == nil {
		err = confmap.Validate(config)
	}
	if err != nil {
		return nil, fmt.Errorf("exporter %s: %w", id, err)
	}
	return config, nil
}
