package carrierrelayextension

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"io"
	"runtime"
	"strings"

	"go.opentelemetry.io/collector/config/configgrpc"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/encoding"
	"google.golang.org/grpc/mem"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// streamWindow is how much of a request a client may send before the relay has memory for it.
	// gRPC's own choice grows to 16 MiB, and pings the client again and again to make it.
	streamWindow = 64 << 10
	// connectionWindow holds no memory: gRPC renews it as bytes arrive.
	connectionWindow = 64 << 20

	defaultMessageMiB = 4 // gRPC's
)

var services = [len(otlpwire.Signals)]string{
	otlpwire.Traces:   "opentelemetry.proto.collector.trace.v1.TraceService",
	otlpwire.Metrics:  "opentelemetry.proto.collector.metrics.v1.MetricsService",
	otlpwire.Logs:     "opentelemetry.proto.collector.logs.v1.LogsService",
	otlpwire.Profiles: "opentelemetry.proto.collector.profiles.v1development.ProfilesService",
}

type grpcServer struct{ *grpc.Server }

func (s grpcServer) stop(ctx context.Context) {
	defer context.AfterFunc(ctx, s.Stop)()
	s.GracefulStop()
}

func (r *relay) serveGRPC(ctx context.Context, cfg *configgrpc.ServerConfig) error {
	routes, err := r.routes("grpc")
	if err != nil {
		return err
	}
	server, err := cfg.ToServer(ctx, r.host.GetExtensions(), r.set.TelemetrySettings,
		configgrpc.WithGrpcServerOption(grpc.StaticStreamWindowSize(streamWindow)),
		configgrpc.WithGrpcServerOption(grpc.StaticConnWindowSize(connectionWindow)),
		// gRPC does not stop until every handshake has ended, and by default gives a silent client two minutes.
		configgrpc.WithGrpcServerOption(grpc.ConnectionTimeout(stopGrace)),
		// A worker's stack has already grown. A request that finds none free gets a goroutine of its own.
		configgrpc.WithGrpcServerOption(grpc.NumStreamWorkers(uint32(8*runtime.GOMAXPROCS(0)))))
	if err != nil {
		return err
	}
	registrar, err := cfg.ServiceRegistrar(ctx, r.host.GetExtensions(), server) // authenticates before a message is read
	if err != nil {
		server.Stop()
		return err
	}
	for _, route := range routes {
		method := &grpcMethod{
			route:         route,
			memory:        r.memory,
			limit:         min(cmp.Or(cfg.MaxRecvMsgSizeMiB, defaultMessageMiB), otlpwire.MaxSize>>20) << 20,
			hasMiddleware: len(cfg.Middlewares) > 0,
			info:          grpc.UnaryServerInfo{FullMethod: "/" + services[route.signal] + "/Export"},
		}
		registrar.RegisterService(&grpc.ServiceDesc{
			ServiceName: services[route.signal],
			Methods:     []grpc.MethodDesc{{MethodName: "Export", Handler: method.handle}},
		}, nil)
	}
	listener, err := cfg.NetAddr.Listen(ctx)
	if err != nil {
		server.Stop()
		return err
	}
	r.serve("GRPC", grpcServer{server}, listener)
	return nil
}

// grpcMethod is one signal's Export.
type grpcMethod struct {
	*route
	memory        *memory
	limit         int
	hasMiddleware bool
	info          grpc.UnaryServerInfo
}

// stream is what gRPC's transport offers beyond [grpc.ServerTransportStream]. It is the only way to
// learn a message's size before its bytes are in memory, and to see those as they were sent.
type stream interface {
	ReadMessageHeader(header []byte) error
	Read(n int) (mem.BufferSlice, error)
	RecvCompress() string
	WriteStatus(*status.Status) error
}

// handle reads the message itself. It has gRPC read it instead if a later
// version's stream has other methods, or if a middleware may want to see it.
//
//nolint:revive // gRPC gives the order of the arguments
func (m *grpcMethod) handle(_ any, ctx context.Context, decode func(any) error, intercept grpc.UnaryServerInterceptor) (any, error) {
	if m.signal == otlpwire.Profiles {
		if err := pprofileotlp.ValidateDevelopmentVersion(metadata.ValueFromIncomingContext(ctx, pprofileotlp.DevelopmentVersionHeader)); err != nil {
			return nil, status.Error(codes.InvalidArgument, err.Error())
		}
	}
	message := new(emptypb.Empty) // keeps all that it is given, as unknown fields
	s, direct := grpc.ServerTransportStreamFromContext(ctx).(stream)
	if direct = direct && !m.hasMiddleware; !direct {
		if err := decode(message); err != nil {
			return nil, err
		}
	}
	return intercept(ctx, message, &m.info, func(ctx context.Context, _ any) (_ any, err error) {
		c := m.memory.newClaim(ctx)
		defer c.release()
		var b body
		if direct {
			b, err = m.receive(c, s)
		} else {
			b.raw = message.ProtoReflect().GetUnknown()
			err = c.take(int64(len(b.raw)))
		}
		if err == nil {
			err = m.accept(c, b)
		}
		// An empty response means success, and gRPC does not compress it.
		return new(emptypb.Empty), grpcError(err)
	})
}

var (
	errNotOneMessage = invalidError{errors.New("the call must have exactly one message")}
	errFlag          = invalidError{errors.New("the message's compressed flag does not fit its grpc-encoding")}
)

func (m *grpcMethod) receive(c *claim, s stream) (body, error) {
	header := make([]byte, 5) // the compressed flag, and the size
	if err := s.ReadMessageHeader(header); err != nil {
		return body{}, cmp.Or[error](context.Cause(c.ctx), errNotOneMessage)
	}
	flag, size := header[0], int(min(binary.BigEndian.Uint32(header[1:]), otlpwire.MaxSize+1))
	data, err := c.receive(&messageReader{s, size, header}, size, m.limit, func() { _ = s.WriteStatus(refusalOf(errEvicted)) })
	if err != nil || flag == 0 {
		return body{raw: data}, err
	}
	name := s.RecvCompress()
	compressor := encoding.GetCompressor(name)
	if flag != 1 || compressor == nil {
		return body{}, errFlag
	}
	if codec, ok := codecs[name]; ok {
		return c.inflate(codec, data, m.limit)
	}
	inflater, err := compressor.Decompress(bytes.NewReader(data))
	if err != nil {
		return body{}, invalidError{err}
	}
	data, err = c.readAll(inflater, -1, m.limit)
	return body{raw: data}, err
}

// messageReader reads a stream's only message, whose header has been read.
type messageReader struct {
	stream stream
	left   int
	header []byte
}

func (r *messageReader) Read(p []byte) (int, error) {
	if r.left == 0 {
		if err := r.stream.ReadMessageHeader(r.header); errors.Is(err, io.EOF) {
			return 0, io.EOF
		}
		return 0, errNotOneMessage
	}
	frames, err := r.stream.Read(min(len(p), r.left))
	if errors.Is(err, io.EOF) {
		err = io.ErrUnexpectedEOF
	}
	defer frames.Free()
	n := frames.CopyTo(p)
	r.left -= n
	return n, err
}

// grpcError gives the codes that gRPC and the stock receiver do.
func grpcError(err error) error {
	switch _, invalid := errors.AsType[invalidError](err); {
	case err == nil:
		return nil
	case errors.Is(err, errTooLarge):
		return status.Error(codes.ResourceExhausted, err.Error())
	case invalid && strings.HasPrefix(err.Error(), "resource profiles "): // how pdata reports a bad index into the dictionary
		return status.Error(codes.InvalidArgument, err.Error())
	case invalid:
		return status.Error(codes.Internal, err.Error())
	default:
		return refusalOf(err).Err()
	}
}
