package destination

import (
	"fmt"
	"runtime"
	"slices"

	"go.opentelemetry.io/collector/config/configcompression"
	"go.opentelemetry.io/collector/confmap"
	"go.opentelemetry.io/collector/exporter"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// profilesVersion is the version of the profiles schema that a queue holds. A stored batch does not state it,
// so it is part of the queue's format, and must not follow the pdata that a Collector is built with.
const profilesVersion = "1"

// encodedProfilesVersion is a variable for tests.
var encodedProfilesVersion = pprofileotlp.DevelopmentVersion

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
	if slices.Contains(set.Signals, otlpwire.Profiles) && encodedProfilesVersion != profilesVersion {
		return nil, fmt.Errorf("this Collector encodes version %s of the profiles schema, and this Carrier stores version %s: "+
			"upgrade Carrier, or take it out of the profiles pipelines", encodedProfilesVersion, profilesVersion)
	}
	switch {
	case cfg.GRPC.HasValue():
		return newGRPC(*cfg.GRPC.Get(), set), nil
	case cfg.HTTP.HasValue():
		return newHTTP(*cfg.HTTP.Get(), set)
	default:
		return newWrapped(cfg.Exporter, set)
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
