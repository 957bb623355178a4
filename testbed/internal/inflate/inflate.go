// Package inflate decompresses gzip and zstd bodies. Importing it also gives gRPC both codecs.
package inflate

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/encoding"
)

// Reader returns the plain form of a body with the given Content-Encoding, which may be empty.
func Reader(contentEncoding string, body io.Reader) (io.Reader, error) {
	if contentEncoding == "" {
		return body, nil
	}
	c, known := codecs[contentEncoding]
	if !known {
		return nil, fmt.Errorf("unknown Content-Encoding %q", contentEncoding)
	}
	return c.Decompress(body)
}

// A codec pools its decoders, because the testbed shares its cores with what it measures.
type codec struct {
	name     string
	decoders sync.Pool
}

type decoder struct {
	plain interface {
		io.Reader
		Reset(io.Reader) error
	}
	input bufio.Reader // gzip has a fast path for this type, and none for gRPC's reader
}

var codecs = map[string]*codec{
	"gzip": {name: "gzip", decoders: sync.Pool{New: func() any { return &decoder{plain: new(gzip.Reader)} }}},
	"zstd": {name: "zstd", decoders: sync.Pool{New: func() any {
		plain, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // fails only on a bad option
		return &decoder{plain: plain}
	}}},
}

func init() {
	for _, c := range codecs {
		encoding.RegisterCompressor(c)
	}
}

func (c *codec) Name() string { return c.name }

// Compress completes gRPC's interface. Replies are empty, and gRPC does not compress an empty message.
func (c *codec) Compress(w io.Writer) (io.WriteCloser, error) {
	if c.name == "zstd" {
		return zstd.NewWriter(w)
	}
	return gzip.NewWriter(w), nil
}

func (c *codec) Decompress(compressed io.Reader) (io.Reader, error) {
	d := c.decoders.Get().(*decoder)
	d.input.Reset(compressed)
	if err := d.plain.Reset(&d.input); err != nil {
		return nil, err
	}
	return &stream{d, &c.decoders}, nil
}

// A stream returns its decoder to the pool at the end of the data.
type stream struct {
	decoder *decoder
	pool    *sync.Pool
}

func (s *stream) Read(buffer []byte) (int, error) {
	if s.decoder == nil {
		return 0, io.EOF
	}
	n, err := s.decoder.plain.Read(buffer)
	if errors.Is(err, io.EOF) {
		s.pool.Put(s.decoder)
		s.decoder = nil
	}
	return n, err
}
