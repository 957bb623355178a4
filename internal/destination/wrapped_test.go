package destination

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/config/configoptional"
	"go.opentelemetry.io/collector/config/configretry"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/confmap/xconfmap"
	"go.opentelemetry.io/collector/consumer/consumererror"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exporterhelper"
	"go.opentelemetry.io/collector/exporter/otlpexporter"
	"go.opentelemetry.io/collector/exporter/otlphttpexporter"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

var stockHost = testHost{factories: []exporter.Factory{otlpexporter.NewFactory(), otlphttpexporter.NewFactory()}}

type fakeConfig struct {
	Token  configopaque.String `mapstructure:"token"`
	Nested struct {
		Queue configoptional.Optional[exporterhelper.QueueBatchConfig] `mapstructure:"sending_queue"`
		Retry configretry.BackOffConfig                                `mapstructure:"retry_on_failure"`
	} `mapstructure:"nested"`
}

type pushTraces = func(context.Context, ptrace.Traces) error

// fakeHost has an exporter "fake" for traces only, which queues and retries by default.
func fakeHost(push pushTraces) testHost {
	defaults := func() component.Config {
		config := &fakeConfig{}
		config.Nested.Queue = configoptional.Some(exporterhelper.NewDefaultQueueConfig())
		config.Nested.Retry = configretry.NewDefaultBackOffConfig()
		return config
	}
	create := func(ctx context.Context, set exporter.Settings, config component.Config) (exporter.Traces, error) {
		own, err := set.MeterProvider.Meter("fake").Int64Counter("fake_exports")
		if err != nil {
			return nil, err
		}
		nested := config.(*fakeConfig).Nested
		return exporterhelper.NewTraces(ctx, set, config, func(ctx context.Context, td ptrace.Traces) error {
			own.Add(ctx, 1)
			set.Logger.Error("Own complaint")
			return push(ctx, td)
		}, exporterhelper.WithQueue(nested.Queue), exporterhelper.WithRetry(nested.Retry))
	}
	return testHost{factories: []exporter.Factory{
		exporter.NewFactory(component.MustNewType("fake"), defaults, exporter.WithTraces(create, component.StabilityLevelAlpha)),
	}}
}

func startFake(t *testing.T, set Settings, inner keys, push pushTraces) Destination {
	set.Signals = []otlpwire.Signal{otlpwire.Traces}
	d, err := tryStart(t, wrap("fake", inner), set, fakeHost(push))
	require.NoError(t, err)
	return d
}

func TestWrappedStartErrors(t *testing.T) {
	for _, c := range []struct {
		config keys
		host   component.Host
		want   string
	}{
		{wrap("kafak", nil), stockHost, `exporter::kafak: this Collector has no exporter of type "kafak"`},
		{wrap("otlp_grpc", keys{"endpont": "x"}), stockHost, "invalid keys: endpont"},
		{wrap("otlp_grpc", nil), stockHost, `exporter::otlp_grpc: requires a non-empty "endpoint"`},
		{wrap("otlp_http", keys{"endpoint": httpEndpoint, "auth": keys{"authenticator": "absent"}}), stockHost, "exporter::otlp_http: "},
		{wrap("fake", nil), fakeHost(nil), "exporter::fake: it does not export metrics"},
		{wrap("fake", nil), componenttest.NewNopHost(), "only inside a Collector"},
	} {
		_, err := tryStart(t, c.config, testSettings(), c.host)
		assert.ErrorContains(t, err, c.want)
	}
}

func TestWrappedSendsEverySignal(t *testing.T) {
	backend := serveGRPC(t, anyPort, accept)
	inner := with(backend.config()["grpc"].(keys), "sending_queue", keys{"enabled": false, "queue_size": 5})
	d := start(t, wrap("otlp_grpc/named", inner), stockHost)
	for _, signal := range otlpwire.Signals {
		require.Equal(t, reply.Outcome{}, d.Send(t.Context(), requestFor(d, signal, sample(signal))))
		assert.Equal(t, protocols[signal].grpcMethod, backend.receipt().method)
		assert.Equal(t, sample(signal), backend.receipt().body, signal)
	}
	assert.Equal(t, reply.Invalid, d.Send(t.Context(), Request{Body: []byte("\xff")}).Verdict)
}

// The stock exporters queue and retry by default, so any failure that shows proves both are off.
func TestWrappedStockVerdicts(t *testing.T) {
	for st, want := range map[*status.Status]reply.Outcome{
		status.New(codes.Unavailable, ""):                                       {Verdict: reply.Unavailable},
		status.New(codes.Unauthenticated, ""):                                   {Verdict: reply.Unavailable},
		status.New(codes.Unimplemented, ""):                                     {Verdict: reply.Unavailable},
		status.New(codes.InvalidArgument, ""):                                   {Verdict: reply.Invalid},
		status.New(codes.Internal, ""):                                          {Verdict: reply.Failed},
		status.New(codes.DeadlineExceeded, ""):                                  {Verdict: reply.TimedOut},
		status.New(codes.ResourceExhausted, ""):                                 {Verdict: reply.Unavailable},
		status.New(codes.ResourceExhausted, "received message larger than max"): {Verdict: reply.TooLarge},
		withRetryInfo(t, codes.ResourceExhausted, 90*time.Second):               {Verdict: reply.Unavailable, RetryAfter: 90 * time.Second},
	} {
		backend := serveGRPC(t, anyPort, refuse(st.Err()))
		got := send(t, start(t, wrap("otlp_grpc", backend.config()["grpc"].(keys)), stockHost), nil)
		want.Reason, want.Status = got.Reason, statusOfCode[st.Code()]
		assert.Equal(t, want, got)
	}
	for code, want := range map[int]reply.Outcome{
		400: {Verdict: reply.Invalid},
		401: {Verdict: reply.Unavailable},
		403: {Verdict: reply.Failed},
		404: {Verdict: reply.Unavailable},
		413: {Verdict: reply.TooLarge},
		429: {Verdict: reply.Unavailable, RetryAfter: 7 * time.Second},
		500: {Verdict: reply.Failed},
	} {
		server := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Retry-After", "7")
			w.WriteHeader(code)
		})
		got := send(t, start(t, wrap("otlp_http", keys{"endpoint": server.URL + "/?key=sesame"}), stockHost), nil)
		assert.NotContains(t, got.Reason, "sesame")
		want.Reason, want.Status = got.Reason, code
		assert.Equal(t, want, got)
	}
}

func TestWrappedVerdicts(t *testing.T) {
	permanent := func(text string) error { return consumererror.NewPermanent(errors.New(text)) }
	for _, c := range []struct {
		err  error
		want reply.Verdict
	}{
		{errors.New("broker is down"), reply.Unavailable},
		{permanent("no status"), reply.Failed},
		{permanent(`HTTP "/services/collector" 400 "Bad Request"`), reply.Invalid},
		{permanent(`HTTP "/services/collector" 401 "Unauthorized"`), reply.Unavailable},
		{errors.Join(permanent("MESSAGE_TOO_LARGE: The request included a message larger than the max message size")), reply.TooLarge},
		{permanent("RECORD_LIST_TOO_LARGE"), reply.TooLarge},
		{fmt.Errorf("producing: %w", context.DeadlineExceeded), reply.TimedOut},
		{consumererror.NewPermanent(context.Canceled), reply.Unavailable},
		{consumererror.NewOTLPHTTPError(errors.New("no"), 400), reply.Invalid},
		{consumererror.NewOTLPHTTPError(errors.New("no"), 401), reply.Unavailable},
		{consumererror.NewOTLPHTTPError(errors.New("no"), 503), reply.Unavailable},
	} {
		d := startFake(t, testSettings(), nil, func(context.Context, ptrace.Traces) error { return c.err })
		got := send(t, d, nil)
		assert.Equal(t, reply.Outcome{Verdict: c.want, Reason: "fake: " + c.err.Error(), Status: got.Status}, got)
	}
}

func TestWrappedSeesMetadataAndKeepsSecrets(t *testing.T) {
	// ${env:TOKEN} that looks like a number.
	token := xconfmap.ExpandedValue{Value: 123456789, Original: "0123456789"}
	d := startFake(t, testSettings(), keys{"token": token}, func(ctx context.Context, _ ptrace.Traces) error {
		assert.Equal(t, []string{"a\nb"}, client.FromContext(ctx).Metadata.Get("Tenant"))
		return errors.New("0123456789 is not for a\nb")
	})
	assert.Equal(t, "fake: [REDACTED] is not for [REDACTED]", send(t, d, map[string][]string{"tenant": {"a\nb"}}).Reason)
}

func TestWrappedKeepsOnlyItsOwnTelemetry(t *testing.T) {
	telemetry := componenttest.NewTelemetry()
	defer func() { assert.NoError(t, telemetry.Shutdown(t.Context())) }()
	core, logs := observer.New(zap.InfoLevel)
	set := testSettings()
	set.TelemetrySettings = telemetry.NewTelemetrySettings()
	set.Logger = zap.New(core)

	d := startFake(t, set, nil, func(context.Context, ptrace.Traces) error { return errors.New("down") })
	for range 3 {
		assert.Equal(t, reply.Unavailable, send(t, d, nil).Verdict)
	}
	_, err := telemetry.GetMetric("fake_exports")
	require.NoError(t, err)
	_, err = telemetry.GetMetric("otelcol_exporter_send_failed_spans")
	require.Error(t, err)
	assert.Equal(t, 3, logs.FilterMessage("Own complaint").Len())
	assert.Zero(t, logs.FilterMessageSnippet("Rejecting data").Len())
}

func TestWrappedReportsOfLossAreAllAccountedFor(t *testing.T) {
	server := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		w.Header().Set("Content-Type", contentTypeProto)
		_, _ = w.Write(partialResponse(5, "too old"))
	})
	core, logs := observer.New(zap.InfoLevel)
	set := testSettings()
	set.Logger = zap.New(zapcore.NewSamplerWithOptions(core, time.Hour, 10, 100)) // as the Collector's, but for the period
	d, err := tryStart(t, wrap("otlp_http", keys{"endpoint": server.URL}), set, stockHost)
	require.NoError(t, err)
	for range 25 {
		require.Equal(t, reply.Outcome{}, send(t, d, nil))
	}
	require.NoError(t, d.Shutdown(t.Context()))

	const loss = "Partial success response"
	assert.Equal(t, 10, logs.FilterMessage(loss).Len())
	assert.Equal(t, 1, logs.FilterField(zap.Any("lines", map[string]int{loss: 15})).Len())
}

func TestSkippedLinesAreReportedEachMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		skipped := &skippedLines{logger: zap.New(core)}
		for range 2 {
			skipped.add("lost")
			skipped.add("lost")
			time.Sleep(time.Minute + time.Second)
		}
		assert.Equal(t, 2, logs.FilterField(zap.Any("lines", map[string]int{"lost": 2})).Len())
	})
}

// An exporter whose nested sections queue and retry by default, and are absent unless configured.
type nestingConfig struct {
	Optional configoptional.Optional[bufferedConfig] `mapstructure:"optional"`
	Pointer  *bufferedConfig                         `mapstructure:"pointer"`
	Unused   configoptional.Optional[bufferedConfig] `mapstructure:"unused"`
}

type bufferedConfig struct {
	Queue configoptional.Optional[exporterhelper.QueueBatchConfig] `mapstructure:"sending_queue"`
	Retry configretry.BackOffConfig                                `mapstructure:"retry_on_failure"`
}

func (c *bufferedConfig) Unmarshal(conf *confmap.Conf) error {
	c.Queue, c.Retry = configoptional.Some(exporterhelper.NewDefaultQueueConfig()), configretry.NewDefaultBackOffConfig()
	return conf.Unmarshal(c)
}

func TestBufferingIsOffInOptionalSections(t *testing.T) {
	cfg, err := parseConfig(wrap("nesting", keys{"optional": keys{}, "pointer": keys{}}))
	require.NoError(t, err)
	resolved, err := cfg.Exporter.resolve(exporter.NewFactory(cfg.Exporter.ID().Type(), func() component.Config {
		return &nestingConfig{Optional: configoptional.Default(bufferedConfig{}), Unused: configoptional.Default(bufferedConfig{})}
	}))
	require.NoError(t, err)
	config := resolved.(*nestingConfig)
	for _, section := range []*bufferedConfig{config.Optional.Get(), config.Pointer} {
		assert.False(t, section.Queue.HasValue())
		assert.False(t, section.Retry.Enabled)
	}
	assert.False(t, config.Unused.HasValue())
}

func TestWrappedPanicIsContained(t *testing.T) {
	d := startFake(t, testSettings(), nil, func(context.Context, ptrace.Traces) error { panic("oops") })
	assert.Equal(t, reply.Outcome{Verdict: reply.Failed, Reason: "fake: panic: oops"}, send(t, d, nil))
}

func TestWrappedExporterThatHangs(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		wake := make(chan struct{})
		d := startFake(t, testSettings(), nil, func(context.Context, ptrace.Traces) error {
			<-wake
			return nil
		})
		for range maxAbandoned {
			assert.Equal(t, reply.TimedOut, sendWithin(t, d, time.Second, nil).Verdict)
		}
		assert.Equal(t, reply.Unreachable, send(t, d, nil).Verdict)
		close(wake)
		synctest.Wait()
		assert.Equal(t, reply.Outcome{}, send(t, d, nil))
	})
}
