package destination

import (
	"fmt"
	"runtime"

	"go.opentelemetry.io/collector/config/configcompression"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/exporter"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Settings is what a Destination needs besides its Config.
type Settings struct {
	exporter.Settings
	// Signals lists the signals that will be sent.
	Signals []otlpwire.Signal
}

// New returns the destination that cfg chooses. Nothing connects before Start.
func New(cfg Config, set Settings) (Destination, error) {
	if err := confmap.Validate(&cfg); err != nil {
		return nil, err
	}
	switch {
	case cfg.GRPC.HasValue():
		return newGRPC(*cfg.GRPC.Get(), set), nil
	case cfg.HTTP.HasValue():
		return newHTTP(*cfg.HTTP.Get(), set)
	default:
		return newWrapped(cfg.Exporter, set), nil
	}
}

func (s *Settings) userAgent() string {
	return fmt.Sprintf("%s/%s (%s/%s)", s.BuildInfo.Description, s.BuildInfo.Version, runtime.GOOS, runtime.GOARCH)
}

// codecs gives a destination its Compression method. The zero value asks for plain bodies.
type codecs struct{ wire otlpwire.Compression }

// codecsFor picks the wire codec: the configured one if batches can be stored in it, else none.
func codecsFor(name configcompression.Type, params configcompression.CompressionParams) codecs {
	switch name {
	case configcompression.TypeGzip:
		return codecs{otlpwire.Compression{Codec: otlpwire.Gzip, Level: int(params.Level)}}
	case configcompression.TypeZstd:
		return codecs{otlpwire.Compression{Codec: otlpwire.Zstd, Level: int(params.Level)}}
	default:
		return codecs{}
	}
}

// precompressed reports whether bodies arrive compressed, ready for the wire.
func (c codecs) precompressed() bool { return c.wire.Codec != otlpwire.None }

func (c codecs) Compression() (wire, stored otlpwire.Compression) {
	if c.precompressed() {
		return c.wire, c.wire
	}
	// The fastest level keeps a backlog small for little CPU.
	return c.wire, otlpwire.Compression{Codec: otlpwire.Zstd, Level: 1}
}
