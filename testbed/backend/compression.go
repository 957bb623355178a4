package backend

import (
	"errors"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"google.golang.org/grpc/encoding"
)

// codec serves both protocols. Its readers are pooled, because the backend shares its cores with what it measures.
type codec struct {
	name    string
	readers sync.Pool
}

type reader interface {
	io.Reader
	Reset(io.Reader) error
}

var codecs = map[string]*codec{
	"gzip": {name: "gzip", readers: sync.Pool{New: func() any { return new(gzip.Reader) }}},
	"zstd": {name: "zstd", readers: sync.Pool{New: func() any {
		decoder, _ := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1)) // fails only on a bad option
		return decoder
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
	r := c.readers.Get().(reader)
	if err := r.Reset(compressed); err != nil {
		return nil, err
	}
	return &pooledReader{r, &c.readers}, nil
}

// pooledReader returns to its pool at the end of the stream.
type pooledReader struct {
	reader reader
	pool   *sync.Pool
}

func (p *pooledReader) Read(buffer []byte) (int, error) {
	if p.reader == nil {
		return 0, io.EOF
	}
	n, err := p.reader.Read(buffer)
	if errors.Is(err, io.EOF) {
		p.pool.Put(p.reader)
		p.reader = nil
	}
	return n, err
}
