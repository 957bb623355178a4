package carrierrelayextension

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configtls"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

var exporterType = component.MustNewType("carrier")

// Config is what users write. docs/relay.md describes it.
type Config struct {
	// Exporter is the carrier exporter whose queue the relay feeds.
	Exporter component.ID `mapstructure:"exporter"`
	// Protocols has the keys of the stock otlp receiver.
	Protocols Protocols `mapstructure:"protocols"`

	_ struct{} // prevents unkeyed literals
}

// Protocols holds the servers, of which at least one is set.
type Protocols struct {
	GRPC configoptional.Optional[configgrpc.ServerConfig] `mapstructure:"grpc"`
	HTTP configoptional.Optional[HTTPConfig]              `mapstructure:"http"`

	_ struct{} // prevents unkeyed literals
}

// HTTPConfig describes the OTLP/HTTP server.
type HTTPConfig struct {
	ServerConfig   confighttp.ServerConfig `mapstructure:",squash"`
	TracesURLPath  URLPath                 `mapstructure:"traces_url_path,omitempty"`
	MetricsURLPath URLPath                 `mapstructure:"metrics_url_path,omitempty"`
	LogsURLPath    URLPath                 `mapstructure:"logs_url_path,omitempty"`

	_ struct{} // prevents unkeyed literals
}

func (c *HTTPConfig) paths() [len(otlpwire.Signals)]URLPath {
	return [...]URLPath{
		otlpwire.Traces: c.TracesURLPath, otlpwire.Metrics: c.MetricsURLPath, otlpwire.Logs: c.LogsURLPath,
		otlpwire.Profiles: "/v1development/profiles",
	}
}

// Validate refuses paths that would make [http.ServeMux] panic, and says why.
func (c *HTTPConfig) Validate() (err error) {
	defer func() {
		if recover() != nil {
			err = fmt.Errorf("each signal needs a valid URL path of its own, and they are %q", c.paths())
		}
	}()
	mux := http.NewServeMux()
	for _, path := range c.paths() {
		mux.Handle(string(path), http.NotFoundHandler())
	}
	return nil
}

// URLPath is the path at which a signal is received.
type URLPath string

// UnmarshalText keeps the path of a URL, and begins it with a slash.
func (p *URLPath) UnmarshalText(text []byte) error {
	u, err := url.Parse(string(text))
	if err != nil {
		return err
	}
	*p = URLPath("/" + strings.TrimPrefix(u.Path, "/"))
	return nil
}

func createDefaultConfig() component.Config {
	grpc := configgrpc.NewDefaultServerConfig()
	grpc.NetAddr.Endpoint = "localhost:4317"
	// Each busy connection has both. The stock receiver's 512 KiB and 32 KiB buy no speed, and responses are tiny.
	grpc.ReadBufferSize, grpc.WriteBufferSize = 32<<10, 2<<10

	server := confighttp.NewDefaultServerConfig()
	server.NetAddr.Endpoint = "localhost:4318"
	server.TLS = configoptional.None[configtls.ServerConfig]()
	server.ReadHeaderTimeout, server.WriteTimeout = 0, 0

	return &Config{
		Exporter: component.NewID(exporterType),
		Protocols: Protocols{
			GRPC: configoptional.Default(grpc),
			HTTP: configoptional.Default(HTTPConfig{
				ServerConfig: server, TracesURLPath: "/v1/traces", MetricsURLPath: "/v1/metrics", LogsURLPath: "/v1/logs",
			}),
		},
	}
}

// Validate checks what can be checked without the rest of the Collector's config.
func (c *Config) Validate() error {
	if c.Exporter.Type() != exporterType {
		return fmt.Errorf("exporter is %q: it must name a carrier exporter, such as carrier or carrier/relay", c.Exporter)
	}
	if !c.Protocols.GRPC.HasValue() && !c.Protocols.HTTP.HasValue() {
		return errors.New("protocols must have grpc, http or both")
	}
	return nil
}
