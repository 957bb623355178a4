package destination

import (
	"context"
	"maps"
	"net/http"
	"slices"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/config/configmiddleware"
	"go.opentelemetry.io/collector/extension/extensionmiddleware"
)

// connPool reaches the idle connections of a confighttp client, so that Shutdown can close them.
// That client's wrappers hide its transport from all but the innermost middleware, so connPool is one.
type connPool struct {
	component.StartFunc
	component.ShutdownFunc
	transport http.RoundTripper
}

var _ extensionmiddleware.HTTPClient = (*connPool)(nil)

// capture adds the pool to the config's middlewares, and returns the extensions to build the client with.
func (p *connPool) capture(config *confighttp.ClientConfig, extensions map[component.ID]component.Component) map[component.ID]component.Component {
	id := component.MustNewID("carrier_connection_pool")
	config.Middlewares = append(slices.Clip(config.Middlewares), configmiddleware.Config{ID: id})
	all := map[component.ID]component.Component{id: p}
	maps.Copy(all, extensions)
	return all
}

func (p *connPool) GetHTTPRoundTripper(context.Context) (extensionmiddleware.WrapHTTPRoundTripperFunc, error) {
	return func(_ context.Context, transport http.RoundTripper) (http.RoundTripper, error) {
		p.transport = transport
		return transport, nil
	}, nil
}

func (p *connPool) closeIdle() { (&http.Client{Transport: p.transport}).CloseIdleConnections() }
