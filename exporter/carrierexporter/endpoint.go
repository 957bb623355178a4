package carrierexporter

import (
	"net"
	"path"
	"strconv"

	"go.opentelemetry.io/otel/attribute"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// endpointAttributes names the backend as the stock OTLP exporters do on their sent and
// send_failed metrics. A wrapped exporter's backend is not known.
func endpointAttributes(cfg *destination.Config, signal otlpwire.Signal) []attribute.KeyValue {
	if grpc := cfg.GRPC.Get(); grpc != nil {
		host, port, err := net.SplitHostPort(grpc.ClientConfig.Endpoint)
		if err != nil { // a target with a scheme
			host = grpc.ClientConfig.Endpoint
		}
		return serverAttributes(host, port)
	}
	if http := cfg.HTTP.Get(); http != nil {
		if u, err := http.URL(signal); err == nil {
			return append(serverAttributes(u.Hostname(), u.Port()), attribute.String("url.path", path.Join("/", u.Path)))
		}
	}
	return nil
}

func serverAttributes(host, port string) []attribute.KeyValue {
	attrs := []attribute.KeyValue{attribute.String("server.address", host)}
	if number, err := strconv.Atoi(port); err == nil {
		attrs = append(attrs, attribute.Int("server.port", number))
	}
	return attrs
}
