package destination

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configauth"
	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/config/configoptional"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/reply"
)

// grpcDestination speaks OTLP/gRPC.
type grpcDestination struct {
	codecs
	config  configgrpc.ClientConfig
	set     Settings
	secrets secrets
	channel channel
}

func newGRPC(cfg GRPCConfig, set Settings) *grpcDestination {
	return &grpcDestination{
		codecs:  codecsFor(cfg.ClientConfig.Compression, cfg.CompressionParams),
		config:  cfg.ClientConfig,
		set:     set,
		secrets: headerSecrets(cfg.ClientConfig.Headers),
	}
}

func (d *grpcDestination) Start(ctx context.Context, host component.Host) error {
	config, extensions := d.config, host.GetExtensions()
	var options []configgrpc.ToClientConnOption
	add := func(option grpc.DialOption) { options = append(options, configgrpc.WithGrpcDialOption(option)) }

	add(grpc.WithUserAgent(d.set.userAgent()))
	add(grpc.WithConnectParams(connectParams(d.set.MaxReconnectDelay)))
	add(grpc.WithDefaultCallOptions(
		grpc.ForceCodecV2(rawCodec{compressorCopies: config.Compression.IsCompressed()}),
		grpc.MaxCallRecvMsgSize(maxReplySize),
	))
	if d.precompressed() {
		//nolint:staticcheck // Supported throughout 1.x. Its successor would replace the codec for the whole process.
		add(grpc.WithCompressor(precompressed(config.Compression)))
		config.Compression = ""
	}
	if config.Auth.HasValue() {
		creds, err := loadCredentials(ctx, config.Auth.Get(), extensions)
		if err != nil {
			return fmt.Errorf("grpc::auth: %w", err)
		}
		add(grpc.WithPerRPCCredentials(laneCredentials{creds}))
		config.Auth = configoptional.None[configauth.Config]()
	}

	dialCtx := context.WithoutCancel(ctx)
	if err := d.channel.open(func() (*grpc.ClientConn, error) {
		return config.ToClientConn(dialCtx, extensions, d.set.TelemetrySettings, options...)
	}); err != nil {
		return fmt.Errorf("grpc: %w", err)
	}
	return nil
}

func connectParams(maxDelay time.Duration) grpc.ConnectParams {
	// Left out, the timeout would be 0 rather than gRPC's default.
	params := grpc.ConnectParams{Backoff: backoff.DefaultConfig, MinConnectTimeout: 20 * time.Second}
	if maxDelay > 0 {
		params.Backoff.MaxDelay = min(params.Backoff.MaxDelay, maxDelay)
		params.Backoff.BaseDelay = min(params.Backoff.BaseDelay, maxDelay)
	}
	return params
}

func (d *grpcDestination) Shutdown(context.Context) error {
	d.channel.close()
	return nil
}

func (d *grpcDestination) Send(ctx context.Context, req Request) reply.Outcome {
	conn, err := d.channel.acquire()
	if err != nil {
		return reply.Outcome{Verdict: reply.Unavailable, Reason: d.secrets.reason("not sent", err.Error())}
	}
	defer conn.release()

	call := &grpcCall{body: req.Body}
	ctx = withClientInfo(ctx, req.Metadata)
	headers := grpcSyntax.headers(req, d.config.Headers)
	if d.config.Auth.HasValue() {
		ctx = context.WithValue(ctx, grpcCallKey{}, call)
		call.takeSingleValues(headers)
	}
	if len(headers) > 0 {
		ctx = metadata.NewOutgoingContext(ctx, headers)
	}
	var server peer.Peer
	err = conn.Invoke(ctx, protocols[req.Signal].grpcMethod, call, call, grpc.Peer(&server))

	hidden := d.secrets.withHeaders(req.Metadata).with(call.credentials...)
	if err == nil {
		return call.reply.outcome(hidden)
	}
	st := status.Convert(err)
	switch {
	case server.Addr == nil:
		// No stream was opened, so the status is from the dialer or an extension, whatever its code.
		return reply.Outcome{Verdict: reply.Unavailable, Reason: hidden.reason("not sent", st.Message())}
	case pastDeadline(ctx):
		return reply.Outcome{Verdict: reply.TimedOut, Reason: hidden.reason("no reply in time", st.Message())}
	}
	pause, _ := retryInfo(st)
	return reply.Outcome{
		Verdict:    grpcVerdict(st),
		Reason:     hidden.reason("gRPC "+code.Code(st.Proto().GetCode()).String(), st.Message()),
		RetryAfter: pause,
	}
}

// grpcCall is the state of one Send. To rawCodec it is both the request and the response.
type grpcCall struct {
	body  []byte
	reply partialSuccess

	// Only with an auth extension:
	headers     map[string]string // the lane's, sent unless the extension sets them
	credentials []string          // the values that the extension set
}

type grpcCallKey struct{}

// takeSingleValues moves to the call those headers that credentials can carry.
func (c *grpcCall) takeSingleValues(headers map[string][]string) {
	c.headers = make(map[string]string, len(headers))
	for key, values := range headers {
		if len(values) == 1 {
			c.headers[key] = values[0]
			delete(headers, key)
		}
	}
}

// laneCredentials lays an auth extension's headers over the lane's. gRPC would send both, and
// multi-tenant backends refuse a tenant header that comes twice, as it would with headers_setter.
type laneCredentials struct{ credentials.PerRPCCredentials }

func loadCredentials(ctx context.Context, auth *configauth.Config, extensions map[component.ID]component.Component) (credentials.PerRPCCredentials, error) {
	authenticator, err := auth.GetGRPCClientAuthenticator(ctx, extensions)
	if err != nil {
		return nil, err
	}
	return authenticator.PerRPCCredentials()
}

func (l laneCredentials) GetRequestMetadata(ctx context.Context, uri ...string) (map[string]string, error) {
	own, err := l.PerRPCCredentials.GetRequestMetadata(ctx, uri...)
	call, ok := ctx.Value(grpcCallKey{}).(*grpcCall)
	if err != nil || !ok {
		return own, err
	}
	call.credentials = slices.Collect(maps.Values(own))
	for key, value := range own {
		call.headers[strings.ToLower(key)] = value
	}
	return call.headers, nil
}
