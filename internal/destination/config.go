package destination

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
	"time"

	"go.opentelemetry.io/collector/config/configcompression"
	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Config chooses exactly one destination.
//
// It is squashed into the exporter's config, so it must not have an Unmarshal method:
// confmap would then stop reporting the exporter's unknown keys.
type Config struct {
	GRPC     configoptional.Optional[GRPCConfig] `mapstructure:"grpc"`
	HTTP     configoptional.Optional[HTTPConfig] `mapstructure:"http"`
	Exporter ExporterConfig                      `mapstructure:"exporter,omitempty"`
}

// GRPCConfig holds the client keys of the stock otlp_grpc exporter, and a compression level.
type GRPCConfig struct {
	ClientConfig      configgrpc.ClientConfig             `mapstructure:",squash"`
	CompressionParams configcompression.CompressionParams `mapstructure:"compression_params,omitempty"`
}

// HTTPConfig holds the client keys of the stock otlp_http exporter.
type HTTPConfig struct {
	ClientConfig confighttp.ClientConfig `mapstructure:",squash"`

	// These are whole URLs. Where one is empty, the signal's path is added to the endpoint.
	TracesEndpoint   string `mapstructure:"traces_endpoint,omitempty"`
	MetricsEndpoint  string `mapstructure:"metrics_endpoint,omitempty"`
	LogsEndpoint     string `mapstructure:"logs_endpoint,omitempty"`
	ProfilesEndpoint string `mapstructure:"profiles_endpoint,omitempty"`

	// Encoding is proto or json.
	Encoding string `mapstructure:"encoding"`
}

const (
	encodingProto = "proto"
	encodingJSON  = "json"
)

// NewDefaultConfig returns the stock exporters' defaults, with no destination chosen.
// The HTTP client has no timeout of its own, because the context of each Send has one.
func NewDefaultConfig() Config {
	const writeBufferSize = 512 << 10

	grpcClient := configgrpc.NewDefaultClientConfig()
	grpcClient.Compression = configcompression.TypeGzip
	grpcClient.WriteBufferSize = writeBufferSize
	// Servers hang up on pings that they have not agreed to.
	grpcClient.Keepalive = configoptional.None[configgrpc.KeepaliveClientConfig]()

	httpClient := confighttp.NewDefaultClientConfig()
	httpClient.Compression = configcompression.TypeGzip
	httpClient.WriteBufferSize = writeBufferSize

	return Config{
		GRPC: configoptional.Default(GRPCConfig{ClientConfig: grpcClient}),
		HTTP: configoptional.Default(HTTPConfig{ClientConfig: httpClient, Encoding: encodingProto}),
	}
}

// Validate checks what the stock client configs do not; confmap.Validate runs their checks too.
func (c *Config) Validate() error {
	var chosen []string
	var err error
	if c.GRPC.HasValue() {
		chosen, err = append(chosen, "grpc"), c.GRPC.Get().validate()
	}
	if c.HTTP.HasValue() {
		chosen, err = append(chosen, "http"), c.HTTP.Get().validate()
	}
	if c.Exporter.HasValue() {
		chosen, err = append(chosen, "exporter"), c.Exporter.validate()
	}
	switch {
	case len(chosen) == 0:
		return errors.New("no destination is set: set one of grpc, http and exporter, such as grpc: {endpoint: backend:4317}")
	case len(chosen) > 1:
		return fmt.Errorf("%s are set: set only one destination", strings.Join(chosen, " and "))
	case err != nil:
		return fmt.Errorf("%s::%w", chosen[0], err)
	}
	return nil
}

// ValidateAgainst checks the keys that must agree with the exporter's timeout and queue.metadata_keys.
func (c *Config) ValidateAgainst(timeout time.Duration, metadataKeys []string) error {
	switch http := c.HTTP.Get(); {
	case http != nil && http.ClientConfig.Timeout > timeout:
		return fmt.Errorf("http.timeout is %v, but timeout ends each attempt after %v: move the key to the top level",
			http.ClientConfig.Timeout, timeout)
	case c.Exporter.HasValue():
		return c.Exporter.validateMetadata(metadataKeys)
	default:
		return nil
	}
}

var (
	grpcCompressions = []string{"gzip", "zstd", "snappy", "none"}
	httpCompressions = []string{"gzip", "zstd", "snappy", "x-snappy-framed", "zlib", "deflate", "lz4", "none"}
)

// Unmarshal accepts the compression in any letter case.
func (c *GRPCConfig) Unmarshal(conf *confmap.Conf) error {
	if err := foldChoice(conf, "compression", grpcCompressions...); err != nil {
		return err
	}
	return conf.Unmarshal(c)
}

// Unmarshal accepts the compression and the encoding in any letter case.
func (c *HTTPConfig) Unmarshal(conf *confmap.Conf) error {
	if err := errors.Join(
		foldChoice(conf, "compression", httpCompressions...),
		foldChoice(conf, "encoding", encodingProto, encodingJSON),
	); err != nil {
		return err
	}
	return conf.Unmarshal(c)
}

// foldChoice replaces the key's value, if it has one, with the choice that it spells.
func foldChoice(conf *confmap.Conf, key string, choices ...string) error {
	value := conf.Get(key)
	if value == nil || value == "" {
		return nil
	}
	text := strings.TrimSpace(fmt.Sprint(value))
	for _, choice := range choices {
		if strings.EqualFold(text, choice) {
			return conf.Merge(confmap.NewFromStringMap(map[string]any{key: choice}))
		}
	}
	return fmt.Errorf("%s: %q is not one of %s", key, text, strings.Join(choices, ", "))
}

func (c *GRPCConfig) validate() error {
	client := &c.ClientConfig
	if client.Endpoint == "" || strings.HasSuffix(client.Endpoint, "//") {
		return fmt.Errorf("endpoint: %q is not an address such as backend:4317", client.Endpoint)
	}
	if err := client.Compression.ValidateParams(c.CompressionParams); err != nil {
		return fmt.Errorf("compression_params::level: %d is not a level of %q: gzip has 1 to 9, and zstd 1 to 22",
			c.CompressionParams.Level, client.Compression)
	}
	return validateHeaders(client.Headers, grpcSyntax)
}

func validateHeaders(headers configopaque.MapList, syntax headerSyntax) error {
	for name, value := range headers.Iter {
		key := strings.ToLower(name)
		if !syntax.legalKey(key) {
			return fmt.Errorf("headers: %q is not a header name: use letters, digits, '-', '_' and '.'", name)
		}
		if !syntax.legalValue(key, string(value)) {
			return fmt.Errorf("headers::%s: the value holds a line end or another character that a header cannot carry", name)
		}
	}
	return nil
}

func (c *HTTPConfig) validate() error {
	if c.Encoding != encodingProto && c.Encoding != encodingJSON {
		return fmt.Errorf("encoding: %q is not one of proto, json", c.Encoding)
	}
	if c.ClientConfig.Endpoint == "" && c.signalEndpoints() == [len(otlpwire.Signals)]string{} {
		return errors.New("endpoint: not set: give a URL such as https://backend:4318, or set traces_endpoint and its siblings")
	}
	for signal, endpoint := range c.signalEndpoints() {
		if endpoint == "" && c.ClientConfig.Endpoint == "" {
			continue // New refuses this if the signal is in use.
		}
		if _, err := c.URL(otlpwire.Signal(signal)); err != nil {
			return err
		}
	}
	return validateHeaders(c.ClientConfig.Headers, httpSyntax)
}

func (c *HTTPConfig) signalEndpoints() [len(otlpwire.Signals)]string {
	return [...]string{
		otlpwire.Traces:   c.TracesEndpoint,
		otlpwire.Metrics:  c.MetricsEndpoint,
		otlpwire.Logs:     c.LogsEndpoint,
		otlpwire.Profiles: c.ProfilesEndpoint,
	}
}

// URL returns where the signal is posted.
func (c *HTTPConfig) URL(signal otlpwire.Signal) (*url.URL, error) {
	key := signal.String() + "_endpoint"
	if endpoint := c.signalEndpoints()[signal]; endpoint != "" {
		return parseEndpoint(key, endpoint)
	}
	if c.ClientConfig.Endpoint == "" {
		return nil, fmt.Errorf("%s: not set, and neither is endpoint: a %s pipeline needs one of them", key, signal)
	}
	base, err := parseEndpoint("endpoint", c.ClientConfig.Endpoint)
	if err != nil {
		return nil, err
	}
	return base.JoinPath(protocols[signal].httpPath), nil //nolint:gosec // the path is a constant
}

func parseEndpoint(key, endpoint string) (*url.URL, error) {
	u, err := url.Parse(strings.TrimSpace(endpoint))
	if err != nil || u.Hostname() == "" || (u.Scheme != "http" && u.Scheme != "https") {
		// A malformed URL can still hold credentials before its host, and a query after it.
		shown, _, _ := strings.Cut(endpoint[strings.LastIndex(endpoint, "@")+1:], "?")
		return nil, fmt.Errorf("%s: %q is not an http:// or https:// URL such as https://backend:4318", key, shown)
	}
	return u, nil
}
