package destination

import (
	"errors"
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/confmap"
)

// bufferingKeys name the sections with which exporters queue, batch and retry for themselves.
// Left on, they would acknowledge from memory, or hold a sender for minutes.
var bufferingKeys = []string{"sending_queue", "retry_on_failure", "remote_write_queue"}

// ExporterConfig names one exporter and holds its keys, as in {kafka: {brokers: [...]}}.
// The keys stay undecoded until Start, when the host can supply the exporter's factory.
type ExporterConfig struct {
	id   component.ID
	keys *confmap.Conf // nil unless set; never changed
}

// HasValue reports whether an exporter is configured.
func (c ExporterConfig) HasValue() bool { return c.keys != nil }

// ID returns the exporter's name as it is configured.
func (c ExporterConfig) ID() component.ID { return c.id }

// Unmarshal implements confmap.Unmarshaler.
func (c *ExporterConfig) Unmarshal(conf *confmap.Conf) error {
	names := slices.Sorted(maps.Keys(conf.ToStringMap()))
	if len(names) == 0 {
		return nil
	}
	if len(names) > 1 {
		return fmt.Errorf("found %s: name one exporter and put its keys below it, as in kafka: {brokers: [k:9092]}", strings.Join(names, ", "))
	}
	if err := c.id.UnmarshalText([]byte(names[0])); err != nil {
		return err
	}
	keys, err := conf.Sub(names[0])
	if err != nil {
		// Sub's error would quote the value.
		return fmt.Errorf("%s must hold an exporter's keys, as in kafka: {brokers: [k:9092]}", names[0])
	}
	c.keys = keys
	return nil
}

// Marshal shows the keys and hides every value: only the exporter's factory knows which are secret.
func (c ExporterConfig) Marshal(conf *confmap.Conf) error {
	if !c.HasValue() {
		return nil
	}
	hidden := make(map[string]any)
	for _, key := range c.keys.AllKeys() {
		hidden[key] = redacted
	}
	return conf.Merge(confmap.NewFromStringMap(map[string]any{c.id.String(): confmap.NewFromStringMap(hidden).ToStringMap()}))
}

func (c ExporterConfig) validate() error {
	if c.id.Type().String() == "carrier" {
		return fmt.Errorf("%s: Carrier cannot wrap itself: name the exporter that reaches the backend", c.id)
	}
	for _, key := range c.keys.AllKeys() {
		path := strings.Split(key, confmap.KeyDelimiter)
		i := slices.IndexFunc(path, func(name string) bool { return slices.Contains(bufferingKeys, name) })
		if i < 0 {
			continue
		}
		section := strings.Join(path[:i+1], confmap.KeyDelimiter)
		if enabled, ok := c.keys.Get(enabledKey(section)).(bool); enabled || !ok {
			return fmt.Errorf("%s::%s: a wrapped exporter must not queue, batch or retry: "+
				"remove this section, and use Carrier's queue, batch and retry_on_failure", c.id, section)
		}
	}
	return nil
}

func enabledKey(section string) string { return section + confmap.KeyDelimiter + "enabled" }

// resolve decodes and validates the exporter's config, with its own buffering switched off.
func (c ExporterConfig) resolve(factory component.Factory) (component.Config, error) {
	config := factory.CreateDefaultConfig()
	off := make(map[string]any)
	for _, section := range bufferingSections(reflect.ValueOf(config), "") {
		off[enabledKey(section)] = false
	}
	keys := confmap.New()
	if err := errors.Join(keys.Merge(c.keys), keys.Merge(confmap.NewFromStringMap(off))); err != nil {
		return nil, err
	}
	if err := keys.Unmarshal(&config); err != nil {
		return nil, err
	}
	return config, confmap.Validate(config)
}

// bufferingSections finds the bufferingKeys of a config at any depth: an exporter such as
// loadbalancing holds the config of another.
func bufferingSections(config reflect.Value, prefix string) (sections []string) {
	config = reflect.Indirect(config)
	if config.Kind() != reflect.Struct {
		return nil
	}
	for field, value := range config.Fields() {
		name, options, _ := strings.Cut(field.Tag.Get("mapstructure"), ",")
		switch {
		case slices.Contains(bufferingKeys, name):
			sections = append(sections, prefix+name)
		case strings.Contains(options, "squash"):
			sections = append(sections, bufferingSections(value, prefix)...)
		case name != "" && name != "-":
			sections = append(sections, bufferingSections(value, prefix+name+confmap.KeyDelimiter)...)
		}
	}
	return sections
}

// opaqueValues collects the secrets of a config. depth bounds the search, in case of a cycle.
func opaqueValues(config reflect.Value, depth int) (found secrets) {
	if depth == 0 {
		return nil
	}
	switch config.Kind() {
	case reflect.String:
		if config.Type() == reflect.TypeFor[configopaque.String]() {
			found = append(found, config.String())
		}
	case reflect.Pointer, reflect.Interface:
		found = opaqueValues(config.Elem(), depth-1)
	case reflect.Struct:
		for _, value := range config.Fields() {
			found = append(found, opaqueValues(value, depth-1)...)
		}
	case reflect.Slice, reflect.Map:
		for _, value := range config.Seq2() {
			found = append(found, opaqueValues(value, depth-1)...)
		}
	default:
	}
	return found
}
