package collector

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/certificate"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// Settings is Collector config in its flat form: a key is a path such as "queue::policy", and a value is YAML.
// No key may be a prefix of another.
type Settings map[string]string

// With returns the settings with others laid over them.
func (s Settings) With(others ...Settings) Settings {
	merged := Settings{}
	maps.Copy(merged, s)
	for _, other := range others {
		maps.Copy(merged, other)
	}
	return merged
}

// Under returns the settings moved below a path.
func (s Settings) Under(path string) Settings {
	moved := Settings{}
	for key, value := range s {
		moved[path+"::"+key] = value
	}
	return moved
}

// YAML returns the settings as a config file.
func (s Settings) YAML() []byte {
	var text []byte
	for _, key := range slices.Sorted(maps.Keys(s)) {
		text = fmt.Appendf(text, "%s: %s\n", key, s[key])
	}
	return text
}

// Client returns the keys that point an OTLP client at a backend. Stock exporters take them as they are.
func Client(to *backend.Backend) Settings {
	return Settings{"endpoint": strconv.Quote(to.Endpoint()), "tls::insecure": "true"}
}

// Presenting returns the keys with which a client or a server presents a certificate.
func Presenting(c *certificate.Certificate) Settings {
	return Settings{"tls::cert_file": strconv.Quote(c.CertFile), "tls::key_file": strconv.Quote(c.KeyFile)}
}

// Trusting returns the keys with which a client trusts a certificate.
func Trusting(c *certificate.Certificate) Settings {
	return Settings{"tls::insecure": "false", "tls::ca_file": strconv.Quote(c.CertFile)}
}

// Config describes a collector in which the OTLP receiver, or the relay, feeds one exporter.
type Config struct {
	Binary string
	// Flags go before the --config of the generated file, which is laid over any config that they name.
	Flags []string
	// Dir is an existing folder for the config file and the log.
	Dir string
	// Protocol is the one that clients speak, by default gRPC, and ReceiverSettings are further keys of it.
	Protocol         backend.Protocol
	ReceiverSettings Settings
	// Relay puts the carrier_relay extension in the place of the receiver.
	Relay bool
	// Exporter is the exporter's component id, such as "carrier", and ExporterSettings its keys.
	Exporter         string
	ExporterSettings Settings
	// Signals get a pipeline each. The default is all of them.
	Signals []telemetry.Signal
	// Extra is laid over the whole config. Extensions that it configures are enabled.
	Extra Settings
}

// IncludeMetadata is for [Config.Extra]. It makes the receiver pass its clients' headers on.
var IncludeMetadata = Settings{"receivers::otlp::protocols::grpc::include_metadata": "true"}

func (c *Collector) settings() Settings {
	protocol := cmp.Or(c.Protocol, backend.GRPC)
	server := Settings{"endpoint": strconv.Quote(c.receiver.String())}
	if protocol == backend.GRPC {
		server["max_recv_msg_size_mib"] = "64"
	}
	server = server.With(c.ReceiverSettings).Under("protocols::" + string(protocol))
	receiver, intake := "otlp", server.Under("receivers::otlp")
	if c.Relay {
		receiver, intake = "nop", server.With(Settings{"exporter": c.Exporter}).Under("extensions::carrier_relay")
		intake["receivers::nop"] = "{}"
	}

	all := Settings{
		"service::telemetry::metrics::readers": fmt.Sprintf("[{pull: {exporter: {prometheus: {host: 127.0.0.1, port: %d, "+
			"without_scope_info: true, without_type_suffix: true, without_units: true}}}}]", c.metrics.Port()),
	}.With(intake, c.ExporterSettings.Under("exporters::"+c.Exporter), c.Extra)
	if len(c.ExporterSettings) == 0 {
		all["exporters::"+c.Exporter] = "{}"
	}

	signals := c.Signals
	if signals == nil {
		signals = telemetry.Signals
	}
	for _, signal := range signals {
		all["service::pipelines::"+string(signal)+"::receivers"] = "[" + receiver + "]"
		all["service::pipelines::"+string(signal)+"::exporters"] = "[" + c.Exporter + "]"
	}

	extensions := map[string]bool{}
	for key := range all {
		if path := strings.Split(key, "::"); path[0] == "extensions" && len(path) > 1 {
			extensions[path[1]] = true
		}
	}
	all["service::extensions"] = "[" + strings.Join(slices.Sorted(maps.Keys(extensions)), ", ") + "]"
	return all
}
