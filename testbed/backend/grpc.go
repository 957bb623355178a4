package backend

import (
	"context"
	"net"
	"net/http"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/stats"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/otelcarrier/carrier/testbed/internal/rawgrpc"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

func (b *Backend) serveGRPC(listener net.Listener) (stop func()) {
	security := insecure.NewCredentials()
	if b.config.TLS != nil {
		security = credentials.NewTLS(b.config.TLS)
	}
	server := grpc.NewServer(
		grpc.Creds(security),
		grpc.ForceServerCodec(rawgrpc.Codec{}),
		grpc.UnknownServiceHandler(b.handleGRPC),
		grpc.StatsHandler(transportFacts{}),
		grpc.MaxRecvMsgSize(b.config.MaxRequestSize),
		grpc.WaitForHandlers(true),
	)
	go func() { _ = server.Serve(listener) }()
	return server.Stop
}

func (b *Backend) handleGRPC(_ any, stream grpc.ServerStream) error {
	method, _ := grpc.MethodFromServerStream(stream)
	signal, err := signalAt(method, telemetry.Signal.GRPCMethod)
	if err != nil {
		return status.Error(codes.Unimplemented, err.Error())
	}
	var body []byte
	if err := stream.RecvMsg(&body); err != nil {
		return err
	}
	request := *requestOf(stream.Context())
	request.Signal = signal
	if refusal := b.receive(stream.Context(), request, body); refusal != nil {
		return refusal.grpcStatus().Err()
	}
	return stream.SendMsg([]byte{})
}

func (r *Refusal) grpcStatus() *status.Status {
	s := status.New(r.Code, r.Message)
	if r.RetryAfter > 0 {
		s, _ = s.WithDetails(&errdetails.RetryInfo{RetryDelay: durationpb.New(r.RetryAfter)}) // fails only on codes.OK
	}
	return s
}

// transportFacts notes what a handler cannot see of its request: the encoding and the compressed size.
type transportFacts struct{}

type requestKey struct{}

func requestOf(ctx context.Context) *Request { return ctx.Value(requestKey{}).(*Request) }

func (transportFacts) TagRPC(ctx context.Context, _ *stats.RPCTagInfo) context.Context {
	return context.WithValue(ctx, requestKey{}, &Request{Header: http.Header{}})
}

func (transportFacts) HandleRPC(ctx context.Context, event stats.RPCStats) {
	switch event := event.(type) {
	case *stats.InHeader:
		request := requestOf(ctx)
		request.Encoding = event.Compression
		for key, values := range event.Header {
			request.Header[http.CanonicalHeaderKey(key)] = values
		}
	case *stats.InPayload:
		requestOf(ctx).WireBytes = event.CompressedLength
	}
}

func (transportFacts) TagConn(ctx context.Context, _ *stats.ConnTagInfo) context.Context {
	return markConnected(ctx)
}

func (transportFacts) HandleConn(context.Context, stats.ConnStats) {}
