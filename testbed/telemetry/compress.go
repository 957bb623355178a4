package telemetry

import (
	"bytes"
	"compress/gzip"
	"io"

	"github.com/klauspost/compress/zstd"
)

// Compress fills in each request's Compressed, as the stock exporter would with "gzip" or "zstd".
// With any other encoding it changes nothing.
func (s Source) Compress(encoding string) Source {
	var encoder interface {
		io.WriteCloser
		Reset(io.Writer)
	}
	switch encoding {
	case "gzip":
		encoder = gzip.NewWriter(nil)
	case "zstd":
		var err error
		encoder, err = zstd.NewWriter(nil, zstd.WithWindowSize(512<<10), zstd.WithEncoderConcurrency(1))
		must(err)
	default:
		return s
	}
	return func() (Request, bool) {
		request, ok := s()
		if ok {
			var compressed bytes.Buffer
			encoder.Reset(&compressed)
			_, err := encoder.Write(request.Body)
			must(err)
			must(encoder.Close())
			request.Compressed = compressed.Bytes()
		}
		return request, ok
	}
}
