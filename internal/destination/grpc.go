package destination

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/configauth"
	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/config/configoptional"
	"google.golang.org/genproto/googleapis/rpc/code"
	"google.golang.org/grpc"
	"google.golang.org/grpc/connectivity"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/reply"
)

// grpcClient speaks OTLP/gRPC.
type grpcClient struct {
	config  configgrpc.ClientConfig
	secrets secrets
	conn    *grpc.ClientConn
}

func newGRPC(cfg GRPCConfig, set Settings) Destination {
	codecs := codecsFor(cfg.ClientConfig.Compression, cfg.CompressionParams)
	dial := func(ctx context.Context, host component.Host) (otlpClient, error) {
		config := cfg.ClientConfig
		var options []configgrpc.ToClientConnOption
		add := func(option grpc.DialOption) { options = append(options, configgrpc.WithGrpcDialOption(option)) }

		add(grpc.WithUserAgent(set.userAgent()))
		// Replies are small. To size a window for them, gRPC would ping the backend after each.
		add(grpc.WithStaticStreamWindowSize(maxReplySize))
		add(grpc.WithDefaultCallOptions(grpc.ForceCodecV2(rawCodec{}), grpc.MaxCallRecvMsgSize(maxReplySize)))
		if codecs.precompressed() {
			//nolint:staticcheck // Supported throughout 1.x. Its successor would replace the codec for the whole process.
			add(grpc.WithCompressor(precompressed(config.Compression)))
			config.Compression = ""
		}
		if config.Auth.HasValue() {
			creds, err := loadCredentials(ctx, config.Auth.Get(), host.GetExtensions())
			if err != nil {
				return nil, fmt.Errorf("grpc::auth: %w", err)
			}
			add(grpc.WithPerRPCCredentials(laneCredentials{creds}))
			config.Auth = configoptional.None[configauth.Config]()
		}
		conn, err := config.ToClientConn(ctx, host.GetExtensions(), set.TelemetrySettings, options...)
		if err != nil {
			return nil, fmt.Errorf("grpc: %w", err)
		}
		return &grpcClient{config: cfg.ClientConfig, secrets: headerSecrets(config.Headers), conn: conn}, nil
	}
	return &otlpDestination{codecs: codecs, logger: set.Logger, dial: dial}
}

// backingOff is true after a failure to connect. gRPC then fails calls unsent until its own backoff has run
// out, and looks the name up at most every 30 s. Both would add to the lane's backoff.
func (c *grpcClient) backingOff() bool { return c.conn.GetState() == connectivity.TransientFailure }

func (c *grpcClient) close() { _ = c.conn.Close() } // fails only when repeated

func (c *grpcClient) send(ctx context.Context, req Request) reply.Outcome {
	call := &grpcCall{body: req.Body}
	ctx = withClientInfo(ctx, req.Metadata)
	headers := grpcSyntax.headers(req, c.config.Headers)
	if c.config.Auth.HasValue() {
		ctx = context.WithValue(ctx, grpcCallKey{}, call)
		call.takeSingleValues(headers)
	}
	if len(headers) > 0 {
		ctx = metadata.NewOutgoingContext(ctx, headers)
	}
	var server peer.Peer
	err := c.conn.Invoke(ctx, protocols[req.Signal].grpcMethod, call, call, grpc.Peer(&server))

	hidden := c.secrets.withHeaders(req.Metadata).with(call.credentials...)
	if err == nil {
		return call.reply.outcome(hidden)
	}
	st := status.Convert(err)
	switch {
	case server.Addr == nil:
		// No stream was opened, so the status is from the dialer or an extension, whatever its code.
		return reply.Outcome{Verdict: reply.Unreachable, Reason: hidden.reason("not sent", st.Message())}
	case pastDeadline(ctx):
		return reply.Outcome{Verdict: reply.TimedOut, Reason: hidden.reason("no reply in time", st.Message())}
	}
	return reply.Outcome{
		Verdict:    grpcVerdict(st),
		Status:     httpStatus(st),
		Reason:     hidden.reason("gRPC "+code.Code(st.Proto().GetCode()).String(), st.Message()),
		RetryAfter: retryDelay(st),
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
