package destination

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

func TestEarlyAcknowledgementIsRefused(t *testing.T) {
	acks := func(value any) keys { return wrap("kafka/named", keys{"producer": keys{"required_acks": value}}) }
	const noWait = "tcp://me:hunter2@127.0.0.1:9000?wait_for_async_insert=0"
	for _, c := range []struct {
		config keys
		want   string
	}{
		{acks(0), "exporter::kafka/named::producer::required_acks: 0 or no value acknowledges"},
		{acks(nil), "required_acks"},
		{acks(1), ""},
		{acks("all"), ""},
		{wrap("kafka", nil), ""},
		{wrap("prometheus_remote_write", keys{"wal": keys{"directory": "w"}}), "::wal: the WAL acknowledges"},
		{wrap("prometheusremotewrite", keys{"wal": keys{}}), "::wal"},
		{wrap("prometheus_remote_write", keys{"wal": keys{"enabled": false}}), ""},
		{wrap("prometheus_remote_write", keys{"wal": nil}), ""},
		{wrap("file", keys{"append": true}), "file::rotation: without this section"},
		{wrap("file", keys{"rotation": nil}), ""},
		{wrap("clickhouse", keys{"endpoint": noWait}), "clickhouse::endpoint: without wait_for_async_insert"},
		{wrap("clickhouse", keys{"connection_params": keys{"wait_for_async_insert": "False"}}), "connection_params::wait_for_async_insert"},
		{wrap("clickhouse", keys{"endpoint": noWait, "connection_params": keys{"wait_for_async_insert": "1"}}), ""},
	} {
		cfg, err := parseConfig(c.config)
		require.NoError(t, err)
		if err = cfg.Validate(); c.want == "" {
			assert.NoError(t, err)
		} else if assert.ErrorContains(t, err, c.want) {
			assert.NotContains(t, err.Error(), "hunter2")
		}
	}
}

func TestSignalsThatAreAcknowledgedEarlyAreRefused(t *testing.T) {
	cfg, err := parseConfig(wrap("datadog", nil))
	require.NoError(t, err)
	for signal, refused := range map[otlpwire.Signal]bool{otlpwire.Traces: true, otlpwire.Logs: true, otlpwire.Metrics: false} {
		set := testSettings()
		set.Signals = []otlpwire.Signal{signal}
		if _, err := New(cfg, set); refused {
			assert.ErrorContains(t, err, "exporter::datadog: it acknowledges "+signal.String()+" from memory")
		} else {
			assert.NoError(t, err)
		}
	}
}

func TestOnlyAnExporterNotKnownToBeSynchronousGetsAWarning(t *testing.T) {
	core, logs := observer.New(zap.WarnLevel)
	set := testSettings()
	set.Logger = zap.New(core)
	_, err := tryStart(t, wrap("otlp_http", keys{"endpoint": serveHTTP(t, nil).URL}), set, stockHost)
	require.NoError(t, err)
	assert.Zero(t, logs.Len())

	startFake(t, set, nil, nil)
	require.Equal(t, 1, logs.Len())
	assert.Contains(t, logs.All()[0].Message, "not known to wait for its backend")
}

func TestPermanentErrorsOfKnownExporters(t *testing.T) {
	for _, c := range []struct {
		exporter, text string
		want           reply.Verdict
	}{
		{"kafka", "TOPIC_AUTHORIZATION_FAILED: Not authorized to access topics", reply.Unavailable},
		{"kafka", "INVALID_TOPIC_EXCEPTION", reply.Failed},
		{"prometheus_remote_write", "remote write request failed", reply.Unavailable},
		{"prometheus_remote_write", "remote write request failed (http status 400)", reply.Invalid},
		{"prometheus_remote_write", "remote write request failed (http status 413)", reply.TooLarge},
		{"prometheus_remote_write", "remote write request failed (http status 422)", reply.Failed},
		{"prometheus_remote_write", "remote write request failed; remote write request failed (http status 400)", reply.Unavailable},
	} {
		err := consumererror.NewPermanent(errors.New(c.text))
		assert.Equal(t, c.want, exporterVerdict(err, knownExporters[c.exporter].backendFault), c.text)
	}
}

func TestKafkaSizeErrorOfTheBrokerIsConfirmed(t *testing.T) {
	tooLarge := func(size int) error {
		return consumererror.NewPermanent(fmt.Errorf("record size %d exceeds max 1000: MESSAGE_TOO_LARGE", size))
	}
	for _, c := range []struct {
		replies []error
		want    reply.Verdict
	}{
		{[]error{tooLarge(700), nil}, reply.Delivered},
		{[]error{tooLarge(700), tooLarge(700)}, reply.TooLarge},
		{[]error{tooLarge(1001)}, reply.TooLarge},
	} {
		d := startFake(t, testSettings(), nil, func(context.Context, ptrace.Traces) (err error) {
			err, c.replies = c.replies[0], c.replies[1:]
			return err
		})
		d.(*wrappedDestination).config.id = component.MustNewID("kafka")
		assert.Equal(t, c.want, send(t, d, nil).Verdict)
		assert.Empty(t, c.replies)
	}
}

func TestManualListsEveryKnownExporter(t *testing.T) {
	manual, err := os.ReadFile("../../docs/guarantees.md")
	require.NoError(t, err)
	for name := range knownExporters {
		assert.Regexp(t, "(?m)^\\| [^|]*`"+name+"`", string(manual))
	}
}
