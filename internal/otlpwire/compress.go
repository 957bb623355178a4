package otlpwire

import (
	"bytes"
	"cmp"
	"io"
	"slices"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// Codec is a compression format. Its values are stored on disk.
type Codec uint8

// The codecs.
const (
	None Codec = iota
	Gzip
	Zstd
)

// String returns the codec's name in a Collector's config. For Gzip and Zstd
// that is also the name of the encoding in HTTP and gRPC.
func (c Codec) String() string {
	if c > Zstd {
		return "unknown"
	}
	return [...]string{"none", "gzip", "zstd"}[c]
}

// Compression is a codec and how hard it works.
type Compression struct {
	Codec Codec
	// Level is as in the Collector's compression_params: -2 to 9 for gzip, where
	// others count as the nearest of those, and zstd's own scale for zstd.
	// Zero is Carrier's default.
	Level int
}

const (
	// defaultGzipLevel is the fastest whose output is within a tenth of the stock exporter's.
	defaultGzipLevel = 5
	// metricsGzipLevel indexes inside long matches, of which metrics mostly consist.
	// That saves them about 5% of their size, and other signals 2%.
	metricsGzipLevel = 6
	// defaultZstdLevel is the fastest. Level 3 gains little on OTLP, if anything.
	defaultZstdLevel = 1

	// zstdWindow spans a batch of the default size. An encoder's memory grows with it.
	zstdWindow = 1 << 20

	// maxPooledScratch keeps one huge batch from pinning its output's size.
	maxPooledScratch = 2 << 20
)

// For returns c with the default level that suits a signal, unless it has a level.
func (c Compression) For(s Signal) Compression {
	if c.Codec == Gzip && c.leavesGzipLevelOpen() && s == Metrics {
		c.Level = metricsGzipLevel
	}
	return c
}

func (c Compression) leavesGzipLevelOpen() bool {
	return c.Level == 0 || c.Level == gzip.DefaultCompression
}

// Compress returns the concatenation of parts as one gzip member, one zstd frame
// or a plain copy. The result is the caller's and has no spare capacity. It is
// safe for concurrent use.
func (c Compression) Compress(parts [][]byte) []byte {
	switch c.Codec {
	case Gzip:
		level := min(max(c.Level, gzip.HuffmanOnly), gzip.BestCompression)
		if c.leavesGzipLevelOpen() {
			level = defaultGzipLevel
		}
		return compress(&gzipPools[level-gzip.HuffmanOnly], parts, func() stream {
			return gzipStream{must(gzip.NewWriterLevel(nil, level))}
		})
	case Zstd:
		level := zstd.EncoderLevelFromZstd(cmp.Or(c.Level, defaultZstdLevel))
		return compress(&zstdPools[level], parts, func() stream {
			return must(zstd.NewWriter(nil,
				zstd.WithEncoderLevel(level),
				zstd.WithWindowSize(zstdWindow),
				zstd.WithEncoderConcurrency(1), // no goroutines
				zstd.WithZeroFrames(true),
			))
		})
	default:
		return slices.Clip(bytes.Join(parts, nil))
	}
}

// Pools of compressors, by level.
var (
	gzipPools [gzip.BestCompression - gzip.HuffmanOnly + 1]sync.Pool
	zstdPools [zstd.SpeedUltraCompression + 1]sync.Pool
)

type compressor struct {
	stream  stream
	scratch bytes.Buffer
}

// stream is a reusable compressing writer.
type stream interface {
	io.WriteCloser
	ResetContentSize(w io.Writer, size int64)
}

type gzipStream struct{ *gzip.Writer }

func (s gzipStream) ResetContentSize(w io.Writer, _ int64) { s.Reset(w) }

func compress(pool *sync.Pool, parts [][]byte, newStream func() stream) []byte {
	c, ok := pool.Get().(*compressor)
	if !ok {
		c = &compressor{stream: newStream()}
	}
	size := 0
	for _, part := range parts {
		size += len(part)
	}
	c.stream.ResetContentSize(&c.scratch, int64(size))
	// A stream fails only if its writer does, and a bytes.Buffer does not.
	for _, part := range parts {
		must(c.stream.Write(part))
	}
	out := slices.Clip(bytes.Clone(must(&c.scratch, c.stream.Close()).Bytes()))

	c.scratch.Reset()
	if c.scratch.Cap() > maxPooledScratch {
		c.scratch = bytes.Buffer{}
	}
	pool.Put(c)
	return out
}
