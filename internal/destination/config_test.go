package destination

import (
	"fmt"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

const (
	grpcEndpoint = "127.0.0.1:4317"
	httpEndpoint = "http://127.0.0.1:4318"
)

// build makes a destination without starting it.
func build(raw keys) (Destination, error) {
	cfg, err := parseConfig(raw)
	if err != nil {
		return nil, err
	}
	return New(cfg, testSettings())
}

func grpcConfig(more ...any) keys { return keys{"grpc": with(keys{"endpoint": grpcEndpoint}, more...)} }

func wrap(name string, inner keys) keys { return keys{"exporter": keys{name: inner}} }

func TestConfigErrors(t *testing.T) {
	for _, c := range []struct {
		config keys
		want   string
	}{
		{keys{}, "no destination is set"},
		{keys{"exporter": nil}, "no destination is set"},
		{with(grpcConfig(), "exporter", keys{"nop": nil}), "grpc and exporter are set"},
		{keys{"grpc": nil}, `grpc::endpoint: "" is not an address`},
		{grpcConfig("endpoint", "backend"), "missing port"},
		{grpcConfig("endpont", "x"), "endpont"},
		{grpcConfig("compression", "lz4"), `compression: "lz4" is not one of gzip, zstd, snappy, none`},
		{grpcConfig("compression_params", keys{"level": 12}), "grpc::compression_params::level: 12"},
		{grpcConfig("headers", keys{"my key": "v"}), `grpc::headers: "my key" is not a header name`},
		{grpcConfig("headers", keys{"key": "hunter2\n"}), "grpc::headers::key: the value holds a line end"},
		{keys{"http": nil}, "http::endpoint: not set"},
		{httpConfig("me:hunter2@backend:4318?k=hunter2"), `http::endpoint: "backend:4318" is not an http:// or https:// URL`},
		{httpConfig(httpEndpoint, "logs_endpoint", "/logs"), `http::logs_endpoint: "/logs"`},
		{httpConfig("", "traces_endpoint", httpEndpoint), "http::metrics_endpoint: not set"},
		{httpConfig(httpEndpoint, "encoding", "xml"), `encoding: "xml" is not one of proto, json`},
		{httpConfig(httpEndpoint, "headers", keys{"key": "hunter2\r\n"}), "http::headers::key"},
		{keys{"exporter": keys{"kafka": nil, "brokers": "k"}}, "found brokers, kafka: name one exporter"},
		{keys{"exporter": keys{"token": "hunter2"}}, "token must hold an exporter's keys"},
		{wrap("carrier/inner", nil), "cannot wrap itself"},
		{wrap("kafka", keys{"sending_queue": keys{"enabled": true}}), "exporter::kafka::sending_queue: a wrapped exporter must not"},
		{wrap("kafka", keys{"sending_queue": nil}), "kafka::sending_queue"},
		{wrap("kafka", keys{"sending_queue": keys{"batch": keys{}}}), "kafka::sending_queue"},
		{wrap("kafka", keys{"retry_on_failure": keys{"max_interval": "1s"}}), "kafka::retry_on_failure"},
		{wrap("lb", keys{"otlp": keys{"sending_queue": keys{"queue_size": 1}}}), "lb::otlp::sending_queue"},
	} {
		_, err := build(c.config)
		require.ErrorContains(t, err, c.want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
}

func TestKeysThatMustAgreeWithTheExporters(t *testing.T) {
	for _, c := range []struct {
		config keys
		want   string
	}{
		{httpConfig(httpEndpoint, "timeout", "30s"), ""},
		{httpConfig(httpEndpoint, "timeout", "31s"), "http.timeout is 31s, but timeout ends each attempt after 30s"},
		{wrap("kafka", keys{"logs": keys{"topic_from_metadata_key": "x-tenant"}, "include_metadata_keys": []any{"X-TENANT"}}), ""},
		{wrap("kafka", keys{"logs": keys{"topic_from_metadata_key": ""}, "include_metadata_keys": nil}), ""},
		{wrap("kafka", keys{"logs": keys{"topic_from_metadata_key": "x-topic"}}), `kafka::logs::topic_from_metadata_key needs the client metadata "x-topic"`},
		{wrap("kafka", keys{"traces": keys{"message_key_from_metadata_key": "x-key"}}), `"x-key", which the queue does not store: add it to queue.metadata_keys`},
		{wrap("prometheus_remote_write", keys{"include_metadata_keys": []any{"x-tenant", "x-org"}}), `"x-org"`},
		{wrap("any", keys{"metadata_keys": []any{"x-org"}}), `"x-org"`},
	} {
		cfg, err := parseConfig(c.config)
		require.NoError(t, err)
		if err = cfg.ValidateAgainst(30*time.Second, []string{"X-Tenant"}); c.want == "" {
			assert.NoError(t, err)
		} else {
			assert.ErrorContains(t, err, c.want)
		}
	}
}

func TestProfilesOfAnotherSchemaAreRefused(t *testing.T) {
	require.Equal(t, profilesVersion, encodedProfilesVersion, "a new schema needs a new format, which says the version of each batch")
	encodedProfilesVersion = "2"
	defer func() { encodedProfilesVersion = profilesVersion }()
	_, err := build(grpcConfig())
	require.ErrorContains(t, err, "encodes version 2 of the profiles schema, and this Carrier stores version 1")

	set := testSettings()
	set.Signals = []otlpwire.Signal{otlpwire.Logs}
	_, err = tryStart(t, serveGRPC(t, anyPort, accept).config(), set, testHost{})
	assert.NoError(t, err)
}

func TestCompression(t *testing.T) {
	fastest := otlpwire.Compression{Codec: otlpwire.Zstd, Level: 1}
	for _, c := range []struct {
		config keys
		wire   otlpwire.Compression
	}{
		{grpcConfig(), otlpwire.Compression{Codec: otlpwire.Gzip}},
		{grpcConfig("compression", " Zstd", "compression_params", keys{"level": 6}), otlpwire.Compression{Codec: otlpwire.Zstd, Level: 6}},
		{grpcConfig("compression", "NONE"), otlpwire.Compression{}},
		{grpcConfig("compression", "snappy"), otlpwire.Compression{}},
		{httpConfig(httpEndpoint, "compression_params", keys{"level": 9}), otlpwire.Compression{Codec: otlpwire.Gzip, Level: 9}},
		{httpConfig(httpEndpoint, "encoding", "json"), otlpwire.Compression{}},
		{wrap("nop", nil), otlpwire.Compression{}},
	} {
		d, err := build(c.config)
		require.NoError(t, err)
		wire, stored := d.Compression()
		assert.Equal(t, c.wire, wire, c.config)
		if wire.Codec == otlpwire.None {
			assert.Equal(t, fastest, stored, c.config)
		} else {
			assert.Equal(t, wire, stored, c.config)
		}
	}
}

func TestShutdownWithoutStart(t *testing.T) {
	for _, config := range []keys{grpcConfig(), httpConfig(httpEndpoint), wrap("nop", nil)} {
		d, err := build(config)
		require.NoError(t, err)
		require.NoError(t, d.Shutdown(t.Context()))
		require.NoError(t, d.Shutdown(t.Context()))
		assert.Equal(t, reply.Unreachable, send(t, d, nil).Verdict)
	}
}

func TestMarshalHidesTheWrappedExportersValues(t *testing.T) {
	cfg, err := parseConfig(wrap("kafka", keys{"auth": keys{"password": "hunter2"}, "headers": []any{keys{"value": "hunter2"}}}))
	require.NoError(t, err)
	require.NoError(t, componenttest.CheckConfigStruct(cfg))
	conf := confmap.New()
	require.NoError(t, conf.Marshal(cfg))
	assert.Equal(t, keys{"kafka": keys{"auth": keys{"password": redacted}, "headers": redacted}}, conf.Get("exporter"))
	assert.NotContains(t, fmt.Sprintf("%+v", cfg), "hunter2")
}
