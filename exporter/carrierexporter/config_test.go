package carrierexporter

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/confmap"
	"go.yaml.in/yaml/v3"

	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
)

const (
	toGRPC   = "grpc: {endpoint: 'backend.invalid:4317'}"
	toHTTP   = "http: {endpoint: 'https://backend.invalid:4318'}"
	everyKey = `
timeout: 1m
retry_on_failure: {enabled: true, initial_interval: 2s, max_interval: 1m, max_elapsed_time: 0, multiplier: 2, randomization_factor: 0.1}
batch: {max_size: 900 kB, flush_timeout: 1s}
queue:
  directory: /queue
  durability: POWER
  policy: Overwrite
  block_timeout: 1s
  ring_size: 64Mi
  shards: 4
  max_disk_size: 1.5GiB
  max_age: 72h
  senders: 3
  order: Fresh_First
  replay_rate_limit: 1234567B
  metadata_keys: [X-Scope-OrgID, region]
  drain_timeout: 0
`
)

func TestEngineSettings(t *testing.T) {
	id := component.NewID(typ)
	signals := []otlpwire.Signal{otlpwire.Traces, otlpwire.Metrics}
	t.Run("defaults", func(t *testing.T) {
		assert.Equal(t, engine.Settings{
			Signals: map[otlpwire.Signal]engine.Order{otlpwire.Traces: engine.OldestFirst, otlpwire.Metrics: engine.PerSource},
			Timeout: 30 * time.Second,
			Retry: configretry.BackOffConfig{
				Enabled: true, InitialInterval: time.Second, MaxInterval: 30 * time.Second, Multiplier: 1.5, RandomizationFactor: 0.5,
			},
			BatchSize: 1 << 20, FlushTimeout: 200 * time.Millisecond,
			FS: vfs.OS{}, Directory: queuedir.Folder("/var/lib/otelcol/carrier", id),
			Durability: engine.Crash, Policy: engine.Blocking, BlockTimeout: 3 * time.Second,
			RingSize: 16 << 20, MaxDiskSize: 4 << 30, Senders: 10, DrainTimeout: 5 * time.Second,
		}, mustLoad(t, toGRPC).EngineSettings(id, signals))
	})
	t.Run("every key", func(t *testing.T) {
		assert.Equal(t, engine.Settings{
			Signals: map[otlpwire.Signal]engine.Order{otlpwire.Traces: engine.FreshFirst, otlpwire.Metrics: engine.FreshFirst},
			Timeout: time.Minute,
			Retry: configretry.BackOffConfig{
				Enabled: true, InitialInterval: 2 * time.Second, MaxInterval: time.Minute, Multiplier: 2, RandomizationFactor: 0.1,
			},
			BatchSize: 900_000, FlushTimeout: time.Second,
			FS: vfs.OS{}, Directory: queuedir.Folder("/queue", id),
			Durability: engine.Power, Policy: engine.Overwrite, BlockTimeout: time.Second,
			RingSize: 64 << 20, Shards: 4, MaxDiskSize: 3 << 29, MaxAge: 72 * time.Hour, Senders: 3,
			ReplayRate: 1234567, MetadataKeys: []string{"X-Scope-OrgID", "region"},
		}, mustLoad(t, toGRPC, everyKey).EngineSettings(id, signals))
	})
}

func TestSizeSpellings(t *testing.T) {
	for text, want := range map[string]Size{
		"64MiB": 64 << 20, "64Mi": 64 << 20, "64 mib": 64 << 20, "' 64MiB '": 64 << 20,
		"64 MB": 64e6, "64M": 64e6, "1.5GiB": 3 << 29, "2TiB": 2 << 40, "100B": 100,
		"0": 0, "'0'": 0, "0MiB": 0,
	} {
		got := mustLoad(t, toGRPC, "queue: {replay_rate_limit: "+text+"}").Queue.ReplayRateLimit
		assert.Equal(t, want, got, text)
		again, err := parseSize(got.String())
		require.NoError(t, err)
		assert.Equal(t, want, again, got.String())
	}
}

func TestDurationSpellings(t *testing.T) {
	const day = 24 * time.Hour
	for text, want := range map[string]time.Duration{
		"14d": 14 * day, "2w": 14 * day, "1.5d": 36 * time.Hour, "1d12h": 36 * time.Hour, "' 90m '": 90 * time.Minute, "0": 0,
	} {
		cfg := mustLoad(t, toGRPC, "queue: {max_age: "+text+"}", "grpc: {tls: {reload_interval: "+text+"}}")
		assert.Equal(t, want, cfg.Queue.MaxAge, text)
		assert.Equal(t, want, cfg.Destination.GRPC.Get().ClientConfig.TLS.ReloadInterval, text)
	}
}

func TestValidationFindsWhatWouldFailTheStart(t *testing.T) {
	for document, want := range map[string]string{
		"http: {proxy_url: 'http://user:hunter2@%'}": "http.proxy_url is not a URL",
		"http: {tls: {cipher_suites: [rot13]}}":      `http.tls: failed to load TLS config: invalid TLS cipher suite: "rot13"`,
		"http: {tls: {curve_preferences: [bent]}}":   "invalid curve type: bent",
		"http: {tls: {ca_pem: hunter2}}":             "failed to parse cert",
	} {
		_, err := load(toHTTP, document)
		require.ErrorContains(t, err, want)
		assert.NotContains(t, err.Error(), "hunter2")
	}
	_, err := load(toGRPC, "grpc: {tls: {ca_pem: x}}")
	require.ErrorContains(t, err, "grpc.tls")
	mustLoad(t, toGRPC, "grpc: {tls: {ca_file: /only/on/the/server.pem}}")

	_, err = NewFactory().CreateLogs(t.Context(), settings(""), mustLoad(t, "http: {traces_endpoint: 'https://backend.invalid'}"))
	require.ErrorContains(t, err, "logs_endpoint")
}

func keyList(n int) string {
	keys := make([]string, n)
	for i := range keys {
		keys[i] = fmt.Sprint("key-", i)
	}
	return "queue: {metadata_keys: [" + strings.Join(keys, ", ") + "]}"
}

func TestValuesAtTheLimits(t *testing.T) {
	for _, document := range []string{
		"queue: {ring_size: 256KiB, shards: 4}",
		"queue: {ring_size: 16MiB, shards: 256}",
		"queue: {ring_size: 3GiB}",
		"queue: {ring_size: 16GiB, shards: 16, max_disk_size: 100GiB}",
		"queue: {senders: 1}",
		"queue: {senders: 1024}",
		"queue: {durability: memory, directory: '', max_disk_size: 0}",
		"batch: {max_size: 1KiB}",
		"batch: {max_size: 256MiB}",
		"{batch: null, queue: null, retry_on_failure: null}",
		keyList(32),
	} {
		_, err := load(toGRPC, document)
		assert.NoError(t, err, document)
	}
}

func TestBadValues(t *testing.T) {
	for document, want := range map[string]string{
		"queue: {ring_size: 8192}":             `queue.ring_size is "8192": sizes are in bytes, never items or requests, and need a unit`,
		"batch: {max_size: '8192'}":            `batch.max_size is "8192": sizes are in bytes`,
		"queue: {max_disk_size: 4.5}":          `queue.max_disk_size is "4.5": sizes are in bytes`,
		"queue: {max_disk_size: '1,5GiB'}":     `queue.max_disk_size is "1,5GiB": a comma could mark decimals or thousands`,
		"queue: {max_disk_size: -1GiB}":        `queue.max_disk_size is "-1GiB": use a number and a unit`,
		"queue: {max_disk_size: 9EiB}":         `queue.max_disk_size is "9EiB": use a number and a unit`,
		"queue: {max_disk_size: null}":         `queue.max_disk_size has no value`,
		"queue: {max_disk_size: 16MiB}":        `queue.max_disk_size is 16MiB: it must be at least`,
		"queue: {replay_rate_limit: 2Mbit}":    `queue.replay_rate_limit is "2Mbit": use a number and a unit`,
		"queue: {ring_size: 255KiB}":           `queue.ring_size is 255KiB: it must be from 256KiB to 16GiB`,
		"queue: {ring_size: 17GiB}":            `queue.ring_size is 17GiB: it must be from 256KiB to 16GiB`,
		"queue: {ring_size: 3GiB, shards: 2}":  `queue.shards is 2: a shard holds from 64KiB to 1GiB, so a ring_size of 3GiB needs from 3 to 256`,
		"queue: {ring_size: 1MiB, shards: 17}": `needs from 1 to 16`,
		"queue: {shards: 257}":                 `queue.shards is 257: it must be from 0 to 256`,
		"queue: {shards: -1}":                  `queue.shards is -1`,
		"queue: {senders: 0}":                  `queue.senders is 0: it must be from 1 to 1024`,
		"queue: {senders: 1025}":               `queue.senders is 1025`,
		"batch: {max_size: 1000B}":             `batch.max_size is 1kB: it must be from 1KiB to 256MiB`,
		"batch: {max_size: 257MiB}":            `batch.max_size is 257MiB`,

		"queue: {durability: disk}": `queue.durability is "disk": it must be one of ["crash" "memory" "power"]`,
		"queue: {policy: drop}":     `queue.policy is "drop": it must be one of ["blocking" "overwrite" "reject"]`,
		"queue: {order: fifo}":      `queue.order is "fifo": it must be one of ["fresh_first" "oldest_first" "per_source" "strict"]`,
		"queue: {directory: ''}":    `queue.directory is empty`,
		"queue: {directory: ~/q}":   `queue.directory is "~/q": only a shell expands ~`,
		"queue: {rng_size: 1MiB}":   `rng_size`,
		"bacth: {}":                 `bacth`,

		"timeout: 30":                    `timeout is "30": use a number and one of the units`,
		"timeout: 0":                     `timeout is 0s: it must be above 0`,
		"queue: {max_age: 1y}":           `queue.max_age is "1y": use a number and one of the units`,
		"queue: {max_tenant_size: 8MiB}": `there are no tenants`,
		"queue: {max_tenant_size: 8MiB, metadata_keys: [a], durability: memory}": `it limits the disk`,
		"queue: {max_tenant_size: 8KiB, metadata_keys: [a]}":                     `queue.max_tenant_size is 8KiB`,
		"queue: {max_age: -1h}":         `queue.max_age is -1h0m0s: it must be 0 or more`,
		"queue: {drain_timeout: -1s}":   `queue.drain_timeout is -1s`,
		"queue: {block_timeout: 0}":     `queue.block_timeout is 0s`,
		"batch: {flush_timeout: 0.2}":   `batch.flush_timeout is "0.2"`,
		"batch: {flush_timeout: 0}":     `batch.flush_timeout is 0s`,
		"grpc: {keepalive: {time: 30}}": `grpc.keepalive.time is "30"`,

		"retry_on_failure: {enabled: false}":       `retry_on_failure.enabled is false: only true is allowed`,
		"retry_on_failure: {max_elapsed_time: 5m}": `max_elapsed_time is 5m0s: remove it, because Carrier keeps data until it is delivered`,
		"retry_on_failure: {initial_interval: 0}":  `retry_on_failure.initial_interval is 0s`,
		"retry_on_failure: {initial_interval: 1m}": `retry_on_failure.max_interval is 30s: it must be at least initial_interval, 1m0s`,
		"retry_on_failure: {multiplier: 0.5}":      `retry_on_failure.multiplier is 0.5`,

		"queue: {metadata_keys: [Tenant, tenant]}": `queue.metadata_keys has "tenant" twice`,
		"queue: {metadata_keys: ['a b']}":          `"a b"`,
		keyList(33):                                `queue.metadata_keys has 33 keys: at most 32`,

		"sending_queue: {queue_size: 5000}": `sending_queue is a key of the stock exporters: use queue`,
		"sending_queue:":                    `sending_queue is a key of the stock exporters`,
		"endpoint: backend:4317":            `endpoint is a key of the stock exporters: move it under grpc or http`,
		"tls: {insecure: true}":             `tls is a key of the stock exporters: move it under grpc or http`,
		"logs_endpoint: https://x.invalid":  `logs_endpoint is a key of the stock exporters: move it under http`,
		"queue: {num_consumers: 4}":         `queue.num_consumers is a key of the stock exporters: use queue.senders`,
		"grpc: {sending_queue: {}}":         `grpc.sending_queue is a key of the stock exporters: use queue, at the top level`,

		toHTTP: `grpc and http are set: set only one destination`,
	} {
		_, err := load(toGRPC, document)
		assert.ErrorContains(t, err, want, document)
	}
}

func TestPastedStockConfigGetsEveryHintAndShowsNoSecret(t *testing.T) {
	_, err := load("{endpoint: 'b:4317', headers: {authorization: hunter2}, compression: zstd, sending_queue: {}, timeout: 10}")
	for _, key := range []string{"endpoint", "headers", "compression", "sending_queue", "timeout"} {
		require.ErrorContains(t, err, key+" is ")
	}
	assert.NotContains(t, err.Error(), "hunter2")
}

func marshal(t *testing.T, cfg *Config) *confmap.Conf {
	t.Helper()
	conf := confmap.New()
	require.NoError(t, conf.Marshal(cfg))
	return conf
}

func TestPrintedConfigLoadsAgain(t *testing.T) {
	for _, documents := range [][]string{{toGRPC}, {toHTTP}, {"exporter: {nop: {}}"}, {toGRPC, everyKey}} {
		printed, err := yaml.Marshal(marshal(t, mustLoad(t, documents...)).ToStringMap())
		require.NoError(t, err)
		again, err := yaml.Marshal(marshal(t, mustLoad(t, string(printed))).ToStringMap())
		require.NoError(t, err)
		assert.Equal(t, string(printed), string(again))
	}
}

// A new release of the Collector's config packages can bring a duration that durationKeys lacks.
func TestEveryDurationNeedsAUnit(t *testing.T) {
	found := map[string]bool{}
	for _, documents := range [][]string{
		{toGRPC, "grpc: {keepalive: {}, tls: {reload_interval: 1h}}"},
		{toHTTP, "http: {timeout: 1s, keepalive: {}, tls: {reload_interval: 1h}, http2_read_idle_timeout: 1s, http2_ping_timeout: 1s}"},
	} {
		conf := marshal(t, mustLoad(t, documents...))
		for _, key := range conf.AllKeys() {
			if _, ok := conf.Get(key).(time.Duration); ok {
				found[strings.ReplaceAll(key, confmap.KeyDelimiter, ".")] = true
			}
		}
	}
	assert.ElementsMatch(t, durationKeys, slices.Collect(maps.Keys(found)))
}

func TestManualHasEveryKey(t *testing.T) {
	manual, err := os.ReadFile("../../docs/configuration.md")
	require.NoError(t, err)
	for _, key := range marshal(t, mustLoad(t, toGRPC, everyKey)).AllKeys() {
		if !strings.HasPrefix(key, "grpc"+confmap.KeyDelimiter) {
			row := "| `" + strings.ReplaceAll(key, confmap.KeyDelimiter, ".") + "` |"
			assert.True(t, bytes.Contains(manual, []byte(row)), "no row for %s", key)
		}
	}
}
