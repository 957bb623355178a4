package carrierexporter

import (
	"context"
	"net"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/consumer"
	"go.opentelemetry.io/collector/consumer/xconsumer"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/exporter/exportertest"
	"go.opentelemetry.io/collector/exporter/xexporter"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"go.opentelemetry.io/collector/pdata/ptrace"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.opentelemetry.io/collector/pdata/testdata"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	_ "google.golang.org/grpc/encoding/gzip"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// load decodes and validates a component's YAML as the Collector does. Later documents override earlier ones.
func load(documents ...string) (*Config, error) {
	conf := confmap.New()
	for _, document := range documents {
		retrieved, err := confmap.NewRetrievedFromYAML([]byte(document))
		if err != nil {
			return nil, err
		}
		next, err := retrieved.AsConf()
		if err != nil {
			return nil, err
		}
		if err := conf.Merge(next); err != nil {
			return nil, err
		}
	}
	cfg := createDefaultConfig()
	if err := conf.Unmarshal(&cfg); err != nil {
		return nil, err
	}
	return cfg.(*Config), confmap.Validate(cfg)
}

func mustLoad(t testing.TB, documents ...string) *Config {
	t.Helper()
	cfg, err := load(documents...)
	require.NoError(t, err)
	return cfg
}

// testHost offers the nop exporter for wrapping, and keeps the last status reported to it.
type testHost struct {
	component.Host
	mu   sync.Mutex
	last componentstatus.Status
}

func newTestHost() *testHost { return &testHost{Host: componenttest.NewNopHost()} }

func (*testHost) GetFactory(kind component.Kind, typ component.Type) component.Factory {
	if nop := exportertest.NewNopFactory(); kind == component.KindExporter && typ == nop.Type() {
		return nop
	}
	return nil
}

func (h *testHost) Report(event *componentstatus.Event) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.last = event.Status()
}

func (h *testHost) status() componentstatus.Status {
	h.mu.Lock()
	defer h.mu.Unlock()
	return h.last
}

func settings(name string) exporter.Settings {
	set := exportertest.NewNopSettings(typ)
	set.ID = component.NewIDWithName(typ, name)
	return set
}

// create makes an instance through the factory's public methods, and shuts it down with the test.
func create(t *testing.T, f exporter.Factory, set exporter.Settings, cfg *Config, signal otlpwire.Signal) *instance {
	t.Helper()
	var c component.Component
	var err error
	switch signal {
	case otlpwire.Traces:
		c, err = f.CreateTraces(t.Context(), set, cfg)
	case otlpwire.Metrics:
		c, err = f.CreateMetrics(t.Context(), set, cfg)
	case otlpwire.Logs:
		c, err = f.CreateLogs(t.Context(), set, cfg)
	case otlpwire.Profiles:
		c, err = f.(xexporter.Factory).CreateProfiles(t.Context(), set, cfg)
	}
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, c.Shutdown(context.WithoutCancel(t.Context()))) })
	return c.(*instance)
}

// startAll creates an instance for each signal and then starts them, as the Collector does.
func startAll(t *testing.T, set exporter.Settings, cfg *Config, signals ...otlpwire.Signal) []*instance {
	t.Helper()
	f := NewFactory()
	var instances []*instance
	for _, signal := range signals {
		instances = append(instances, create(t, f, set, cfg, signal))
	}
	for _, in := range instances {
		require.NoError(t, in.Start(t.Context(), newTestHost()))
	}
	return instances
}

// generate returns the same request for the same arguments.
func generate(signal otlpwire.Signal, size int) request {
	switch signal {
	case otlpwire.Traces:
		td := testdata.GenerateTraces(size)
		return request{signal, td.SpanCount(), td}
	case otlpwire.Metrics:
		md := testdata.GenerateMetrics(size)
		return request{signal, md.DataPointCount(), md}
	case otlpwire.Logs:
		ld := testdata.GenerateLogs(size)
		return request{signal, ld.LogRecordCount(), ld}
	default:
		pd := testdata.GenerateProfiles(size)
		return request{signal, pd.SampleCount(), pd}
	}
}

// send gives an instance one request, and returns how many items that held.
func send(ctx context.Context, in *instance, size int) (int, error) {
	req := generate(in.signal, size)
	return req.items, req.handTo(ctx, in)
}

func mustSend(t *testing.T, in *instance, size int) int {
	t.Helper()
	items, err := send(t.Context(), in, size)
	require.NoError(t, err)
	return items
}

func eventually(t *testing.T, what string, condition func() bool) {
	t.Helper()
	require.Eventually(t, condition, time.Minute, time.Millisecond, what)
}

// request is an export request of any signal, as the backend got it.
type request struct {
	signal otlpwire.Signal
	items  int
	data   any // its pdata value
}

// handTo gives the request to a consumer of its signal.
func (r request) handTo(ctx context.Context, c any) error {
	switch data := r.data.(type) {
	case ptrace.Traces:
		return c.(consumer.Traces).ConsumeTraces(ctx, data)
	case pmetric.Metrics:
		return c.(consumer.Metrics).ConsumeMetrics(ctx, data)
	case plog.Logs:
		return c.(consumer.Logs).ConsumeLogs(ctx, data)
	default:
		return c.(xconsumer.Profiles).ConsumeProfiles(ctx, data.(pprofile.Profiles))
	}
}

// json encodes the request with pdata's own marshalers.
func (r request) json(t *testing.T) string {
	var text []byte
	var err error
	switch data := r.data.(type) {
	case ptrace.Traces:
		text, err = new(ptrace.JSONMarshaler).MarshalTraces(data)
	case pmetric.Metrics:
		text, err = new(pmetric.JSONMarshaler).MarshalMetrics(data)
	case plog.Logs:
		text, err = new(plog.JSONMarshaler).MarshalLogs(data)
	case pprofile.Profiles:
		text, err = new(pprofile.JSONMarshaler).MarshalProfiles(data)
	}
	require.NoError(t, err)
	return string(text)
}

// answer decides a request's fate: an error, or how many of its items are rejected.
type answer func(context.Context, request) (rejected int64, err error)

func up(context.Context, request) (int64, error) { return 0, nil }

func down(context.Context, request) (int64, error) { return 0, status.Error(codes.Unavailable, "down") }

// backend is an OTLP/gRPC server on loopback.
type backend struct {
	address string
	mu      sync.Mutex
	reply   answer
	taken   []request
}

func newBackend(t testing.TB, first answer) *backend {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	b := &backend{address: listener.Addr().String(), reply: first}
	server := grpc.NewServer()
	ptraceotlp.RegisterGRPCServer(server, &tracesServer{backend: b})
	pmetricotlp.RegisterGRPCServer(server, &metricsServer{backend: b})
	plogotlp.RegisterGRPCServer(server, &logsServer{backend: b})
	pprofileotlp.RegisterGRPCServer(server, &profilesServer{backend: b})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return b
}

// config sends to the backend without long waits.
func (b *backend) config(t testing.TB, directory string, more ...string) *Config {
	t.Helper()
	return mustLoad(t, append([]string{
		"grpc: {endpoint: '" + b.address + "', tls: {insecure: true}}",
		"queue: {directory: '" + directory + "', ring_size: 1MiB}",
		"{batch: {flush_timeout: 1ms}, retry_on_failure: {initial_interval: 1ms, max_interval: 10ms}}",
	}, more...)...)
}

func (b *backend) setReply(r answer) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.reply = r
}

func (b *backend) export(ctx context.Context, req request) (int64, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	rejected, err := b.reply(ctx, req)
	if err == nil {
		b.taken = append(b.taken, req)
	}
	return rejected, err
}

// received returns the requests of a signal that the backend took, and their items.
func (b *backend) received(signal otlpwire.Signal) (requests []request, items int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	for _, req := range b.taken {
		if req.signal == signal {
			requests, items = append(requests, req), items+req.items
		}
	}
	return requests, items
}

func (b *backend) await(t *testing.T, signal otlpwire.Signal, want int) {
	t.Helper()
	eventually(t, "delivery of "+signal.String(), func() bool {
		_, items := b.received(signal)
		return items == want
	})
}

type tracesServer struct {
	ptraceotlp.UnimplementedGRPCServer
	*backend
}

func (s *tracesServer) Export(ctx context.Context, req ptraceotlp.ExportRequest) (ptraceotlp.ExportResponse, error) {
	rejected, err := s.export(ctx, request{otlpwire.Traces, req.Traces().SpanCount(), req.Traces()})
	resp := ptraceotlp.NewExportResponse()
	resp.PartialSuccess().SetRejectedSpans(rejected)
	return resp, err
}

type metricsServer struct {
	pmetricotlp.UnimplementedGRPCServer
	*backend
}

func (s *metricsServer) Export(ctx context.Context, req pmetricotlp.ExportRequest) (pmetricotlp.ExportResponse, error) {
	rejected, err := s.export(ctx, request{otlpwire.Metrics, req.Metrics().DataPointCount(), req.Metrics()})
	resp := pmetricotlp.NewExportResponse()
	resp.PartialSuccess().SetRejectedDataPoints(rejected)
	return resp, err
}

type logsServer struct {
	plogotlp.UnimplementedGRPCServer
	*backend
}

func (s *logsServer) Export(ctx context.Context, req plogotlp.ExportRequest) (plogotlp.ExportResponse, error) {
	rejected, err := s.export(ctx, request{otlpwire.Logs, req.Logs().LogRecordCount(), req.Logs()})
	resp := plogotlp.NewExportResponse()
	resp.PartialSuccess().SetRejectedLogRecords(rejected)
	return resp, err
}

type profilesServer struct {
	pprofileotlp.UnimplementedGRPCServer
	*backend
}

func (s *profilesServer) Export(ctx context.Context, req pprofileotlp.ExportRequest) (pprofileotlp.ExportResponse, error) {
	rejected, err := s.export(ctx, request{otlpwire.Profiles, req.Profiles().SampleCount(), req.Profiles()})
	resp := pprofileotlp.NewExportResponse()
	resp.PartialSuccess().SetRejectedProfiles(rejected)
	return resp, err
}
