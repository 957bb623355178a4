package destination

import (
	"context"
	"maps"
	"net"
	"net/http"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configmiddleware"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"
)

// toClosableClient builds a client, and a function that closes all its connections. CloseIdleConnections
// would miss an HTTP/2 connection that is stuck in a write, and confighttp's wrappers do not pass it on.
func toClosableClient(ctx context.Context, config confighttp.ClientConfig, host component.Host, telemetry component.TelemetrySettings) (*http.Client, context.CancelFunc, error) {
	life, hangUp := context.WithCancel(context.Background())
	id := component.MustNewID("carrier_connections")
	config.Middlewares = append(slices.Clip(config.Middlewares), configmiddleware.Config{ID: id})
	extensions := map[component.ID]component.Component{id: connCloser{life: life}}
	maps.Copy(extensions, host.GetExtensions())
	client, err := config.ToClient(ctx, extensions, telemetry)
	return client, hangUp, err
}

// connCloser closes a transport's connections when life ends. It is a middleware because
// confighttp shows its transport to nothing but the innermost one.
type connCloser struct {
	component.StartFunc
	component.ShutdownFunc
	life context.Context
}

var _ extensionmiddleware.HTTPClient = connCloser{}

func (c connCloser) GetHTTPRoundTripper(context.Context) (extensionmiddleware.WrapHTTPRoundTripperFunc, error) {
	return func(_ context.Context, next http.RoundTripper) (http.RoundTripper, error) {
		if transport, ok := next.(*http.Transport); ok {
			dial := transport.DialContext
			transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
				conn, err := dial(ctx, network, address)
				if err != nil {
					return nil, err
				}
				return watchedConn{conn, context.AfterFunc(c.life, func() { _ = conn.Close() })}, nil
			}
		}
		return next, nil
	}, nil
}

// watchedConn lets go of its watch when the transport closes it first.
type watchedConn struct {
	net.Conn
	unwatch func() bool
}

func (c watchedConn) Close() error {
	c.unwatch()
	return c.Conn.Close()
}
