package backends

import (
	"os/exec"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
)

const secret = "s3cr3t-do-not-show"

// wrap returns a rig whose Carrier wraps an exporter, with Kafka's keys and secrets in a map and in a list.
func wrap(t *testing.T, exporter string, more settings) *rig {
	t.Helper()
	keys := settings{
		"brokers":        newBroker(t, nil).list,
		"auth::sasl":     "{mechanism: PLAIN, username: carrier, password: " + secret + "}",
		"record_headers": "[{name: api-key, value: " + secret + "}]",
	}
	return newRig(t, collector.Config{ExporterSettings: keys.With(more).Under("exporter::" + exporter)})
}

func TestWrappedSecretsStayHidden(t *testing.T) {
	t.Parallel()
	r := wrap(t, "kafka", nil)
	r.start()
	assert.NotContains(t, r.Log(), secret)

	for _, format := range []string{"yaml", "json"} {
		text, err := exec.Command(r.Binary, "print-config", "--config", r.ConfigFile(), "--format", format).CombinedOutput()
		require.NoError(t, err, "%s", text)
		assert.Contains(t, string(text), "password", format)
		assert.Contains(t, string(text), "record_headers", format)
		assert.NotContains(t, string(text), secret, format)
	}
}

func TestWrappedMistakesFailAtStart(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		exporter string
		keys     settings
		want     string
	}{
		"unknown type":  {"kafak", nil, `exporter::kafak: this Collector has no exporter of type "kafak"`},
		"unknown key":   {"kafka", settings{"producer::squeeze": "zstd"}, `(?s)exporter::kafka: .*'producer'.* invalid keys: squeeze`},
		"bad value":     {"kafka", settings{"producer::compression": "zip"}, `exporter::kafka: .*compression.*"zip"`},
		"no acks":       {"kafka", settings{"producer::required_acks": "0"}, `exporter::kafka::producer::required_acks: .* remove the key`},
		"a WAL":         {"prometheus_remote_write", settings{"wal::directory": "wal"}, `exporter::prometheus_remote_write::wal: .* remove it`},
		"lost metadata": {"kafka", settings{"logs::topic_from_metadata_key": "x-topic"}, `"x-topic".* add it to queue.metadata_keys`},
		"its own queue": {"kafka", settings{"sending_queue::queue_size": "100"}, `exporter::kafka::sending_queue: .* use Carrier's queue`},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := wrap(t, c.exporter, c.keys)
			require.ErrorContains(t, r.Start(t.Context()), "exit status 1")
			assert.Regexp(t, c.want, r.Log())
			assert.NotContains(t, r.Log(), secret)
		})
	}
}
