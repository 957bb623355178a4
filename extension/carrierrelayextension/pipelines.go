package carrierrelayextension

import (
	"fmt"
	"maps"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
)

// topology is the part of a Collector's config that says where data goes.
type topology struct {
	Connectors map[component.ID]struct{} `mapstructure:"connectors"`
	Service    struct {
		Pipelines map[string]pipeline `mapstructure:"pipelines"`
	} `mapstructure:"service"`
}

type pipeline struct {
	Receivers  []component.ID `mapstructure:"receivers"`
	Processors []component.ID `mapstructure:"processors"`
	Exporters  []component.ID `mapstructure:"exporters"`
}

// checkPipelines fails if the config suggests that relayed data meets a component that it never would.
func checkPipelines(conf *confmap.Conf, exporter component.ID) error {
	var t topology
	if err := conf.Unmarshal(&t, confmap.WithIgnoreUnused()); err != nil {
		return err
	}
	return t.checkUpstreamOf(exporter, exporter, map[component.ID]bool{})
}

// checkUpstreamOf checks the pipelines that end in one exporter or connector, and those that lead to them.
func (t *topology) checkUpstreamOf(end, exporter component.ID, checked map[component.ID]bool) error {
	if checked[end] {
		return nil
	}
	checked[end] = true
	for _, name := range slices.Sorted(maps.Keys(t.Service.Pipelines)) {
		p := t.Service.Pipelines[name]
		if !slices.Contains(p.Exporters, end) {
			continue
		}
		if i := slices.IndexFunc(p.Processors, isNot("memory_limiter")); i >= 0 {
			return fmt.Errorf("the relay would skip the processor %s, which the pipeline %s runs on the way to %s: "+
				"give the relay an exporter of its own, in pipelines with no processor", p.Processors[i], name, exporter)
		}
		other := slices.IndexFunc(p.Exporters, func(id component.ID) bool { return id != end })
		if other >= 0 && !slices.ContainsFunc(p.Receivers, isNot("nop")) {
			return fmt.Errorf("the relay feeds only %s, so %s in the pipeline %s would get nothing: "+
				"give the relay an exporter of its own, in pipelines with no other exporter", exporter, p.Exporters[other], name)
		}
		for _, receiver := range p.Receivers {
			if _, isConnector := t.Connectors[receiver]; isConnector {
				if err := t.checkUpstreamOf(receiver, exporter, checked); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

func isNot(componentType string) func(component.ID) bool {
	return func(id component.ID) bool { return id.Type().String() != componentType }
}
