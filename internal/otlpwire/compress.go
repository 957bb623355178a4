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
	// Backlog says that the output is likely to wait on disk, where its size matters more than its cost.
	Backlog bool
}

const (
	// The default gzip levels are the fastest whose output is within a tenth of the stock exporter's.
	// A backlog of traces uses the higher level too, which saves up to 7% of its disk.
	defaultGzipLevel    = 5
	liveTracesGzipLevel = 3

	// defaultZstdLevel is the fastest. Level 3 gains little on OTLP, if anything.
	defaultZstdLevel = 1

	// zstdWindow spans a batch of the default size. An encoder's memory grows with it.
	zstdWindow = 1 << 20

	// maxPooledScratch keeps one huge batch from pinning its size.
	maxPooledScratch = 2 << 20
)

func (c Compression) gzipLevel(s Signal) int {
	switch {
	case c.Level != 0 && c.Level != gzip.DefaultCompression:
		return min(max(c.Level, gzip.HuffmanOnly), gzip.BestCompression)
	case s == Traces && !c.Backlog:
		return liveTracesGzipLevel
	default:
		return defaultGzipLevel
	}
}

// Compress joins requests into one, as one gzip member, one zstd frame or a plain copy. It keeps
// their size and meaning, though not always the order of an item's fields. The result is the
// caller's and has no spare capacity. It is safe for concurrent use.
func (c Compression) Compress(s Signal, payloads ...[]byte) []byte {
	switch c.Codec {
	case Gzip:
		level := c.gzipLevel(s)
		return compress(&gzipPools[level-gzip.HuffmanOnly], layouts[s], payloads, func() stream {
			return gzipStream{must(gzip.NewWriterLevel(nil, level))}
		})
	case Zstd:
		level := zstd.EncoderLevelFromZstd(cmp.Or(c.Level, defaultZstdLevel))
		return compress(&zstdPools[level], nil, payloads, func() stream {
			return must(zstd.NewWriter(nil,
				zstd.WithEncoderLevel(level),
				zstd.WithWindowSize(zstdWindow),
				zstd.WithEncoderConcurrency(1), // no goroutines
				zstd.WithZeroFrames(true),
			))
		})
	default:
		return slices.Clip(bytes.Join(payloads, nil))
	}
}

// Pools of compressors, by level.
var (
	gzipPools [gzip.BestCompression - gzip.HuffmanOnly + 1]sync.Pool
	zstdPools [zstd.SpeedUltraCompression + 1]sync.Pool
)

type compressor struct {
	stream  stream
	laidOut []byte
	output  bytes.Buffer
}

// stream is a reusable compressing writer.
type stream interface {
	io.WriteCloser
	ResetContentSize(w io.Writer, size int64)
}

type gzipStream struct{ *gzip.Writer }

func (s gzipStream) ResetContentSize(w io.Writer, _ int64) { s.Reset(w) }

func compress(pool *sync.Pool, y *layout, payloads [][]byte, newStream func() stream) []byte {
	c, ok := pool.Get().(*compressor)
	if !ok {
		c = &compressor{stream: newStream()}
	}
	size := 0
	for _, payload := range payloads {
		size += len(payload)
	}
	c.stream.ResetContentSize(&c.output, int64(size))
	for _, payload := range payloads {
		if y != nil {
			c.laidOut = y.appendRequest(slices.Grow(c.laidOut[:0], len(payload)), payload)
			payload = c.laidOut
		}
		must(c.stream.Write(payload)) // a stream fails only if its writer does, and a bytes.Buffer does not
	}
	out := slices.Clip(bytes.Clone(must(&c.output, c.stream.Close()).Bytes()))

	c.output.Reset()
	if max(c.output.Cap(), cap(c.laidOut)) > maxPooledScratch {
		c.laidOut, c.output = nil, bytes.Buffer{}
	}
	pool.Put(c)
	return out
}
