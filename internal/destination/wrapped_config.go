package destination

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/config/configoptional"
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

func (c ExporterConfig) known() knownExporter {
	name := c.id.Type().String()
	return knownExporters[cmp.Or(formerNames[name], name)]
}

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
	if earlyAck := c.known().earlyAck; earlyAck != nil {
		if key, advice := earlyAck(c.keys); key != "" {
			return fmt.Errorf("%s::%s: %s", c.id, key, advice)
		}
	}
	return nil
}

// metadataReference matches the keys with which exporters name client metadata to route by or pass on.
var metadataReference = regexp.MustCompile(`(_from_metadata_key|metadata_keys)$`)

// validateMetadata refuses a use of client metadata that the queue does not store. The exporter
// would find none, and send every tenant's data to the same place.
func (c ExporterConfig) validateMetadata(stored []string) (err error) {
	for _, key := range c.keys.AllKeys() {
		if !metadataReference.MatchString(key) || strings.Contains(key, "sending_queue::") {
			continue
		}
		var names struct {
			List []string `mapstructure:"list"` // A single name decodes as a list of one.
		}
		_ = confmap.NewFromStringMap(map[string]any{"list": c.keys.Get(key)}).Unmarshal(&names) // Start reports a wrong type.
		for _, name := range names.List {
			if !slices.ContainsFunc(stored, func(s string) bool { return strings.EqualFold(s, name) }) {
				err = errors.Join(err, fmt.Errorf("exporter::%s::%s needs the client metadata %q, which the queue does not store: "+
					"add it to queue.metadata_keys", c.id, key, name))
			}
		}
	}
	return err
}

func enabledKey(section string) string { return section + confmap.KeyDelimiter + "enabled" }

// resolve decodes and validates the exporter's config, with Carrier's defaults, and with its own buffering switched off.
func (c ExporterConfig) resolve(factory component.Factory) (component.Config, error) {
	overrides := make(map[string]any)
	for key, value := range c.known().defaults {
		if !c.keys.IsSet(key) {
			overrides[key] = value
		}
	}
	// Only the decoded config shows which optional sections are in use. To override a key in any other would turn it on.
	config, err := c.decode(factory, overrides)
	if err != nil {
		return nil, err
	}
	for _, section := range bufferingSections(reflect.ValueOf(config), "") {
		overrides[enabledKey(section)] = false
	}
	if config, err = c.decode(factory, overrides); err != nil {
		return nil, err
	}
	return config, confmap.Validate(config)
}

func (c ExporterConfig) decode(factory component.Factory, overrides map[string]any) (component.Config, error) {
	config, keys := factory.CreateDefaultConfig(), confmap.New()
	err := errors.Join(keys.Merge(c.keys), keys.Merge(confmap.NewFromStringMap(overrides)), keys.Unmarshal(&config))
	return config, err
}

// bufferingSections finds the bufferingKeys of a config at any depth: an exporter such as
// loadbalancing holds the config of another.
func bufferingSections(config reflect.Value, prefix string) (sections []string) {
	config = reflect.Indirect(config)
	if config.Kind() != reflect.Struct {
		return nil
	}
	if config.Type().PkgPath() == reflect.TypeFor[configoptional.Optional[bool]]().PkgPath() && config.CanAddr() && config.CanInterface() {
		return bufferingSections(config.Addr().MethodByName("Get").Call(nil)[0], prefix)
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
