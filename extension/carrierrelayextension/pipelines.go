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
	if err := t.checkUpstreamOf(exporter, map[component.ID]bool{}); err != nil {
		return fmt.Errorf("the relay feeds the queue of %s directly, so %w: give the relay an exporter of its own, "+
			"in pipelines that have only the nop receiver and that exporter", exporter, err)
	}
	return nil
}

// checkUpstreamOf checks the pipelines that end in one exporter or connector, and those that lead to them.
func (t *topology) checkUpstreamOf(end component.ID, checked map[component.ID]bool) error {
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
			return fmt.Errorf("it would skip the processor %s, which the pipeline %s runs on the way there", p.Processors[i], name)
		}
		if !slices.ContainsFunc(p.Receivers, isNot("nop")) {
			for _, next := range p.Exporters {
				if _, isConnector := t.Connectors[next]; isConnector || next != end {
					return fmt.Errorf("%s in the pipeline %s would get nothing", next, name)
				}
			}
		}
		for _, receiver := range p.Receivers {
			if _, isConnector := t.Connectors[receiver]; isConnector {
				if err := t.checkUpstreamOf(receiver, checked); err != nil {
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
