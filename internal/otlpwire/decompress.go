package otlpwire

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
)

// MaxSize is the most bytes that Decompress returns.
const MaxSize = 1 << 30

// The most bytes that one byte of each format can stand for.
const (
	maxGzipRatio = 258 * 4       // the longest match, in two bits
	maxZstdRatio = 128 << 10 / 4 // the largest block, as a header and one repeated byte
)

var errOtherSize = errors.New("it holds another size")

// Decompress undoes Compress, returning exactly rawSize bytes or an error. It
// allocates them only if body could expand to that size and states no other.
// For None it returns body itself.
func Decompress(codec Codec, body []byte, rawSize int) (raw []byte, err error) {
	switch {
	case rawSize < 0 || rawSize > MaxSize:
		err = fmt.Errorf("the size must be from 0 to %d", MaxSize)
	case codec == None:
		raw = body
	case codec == Gzip:
		raw, err = gunzip(body, rawSize)
	case codec == Zstd:
		raw, err = unzstd(body, rawSize)
	default:
		err = fmt.Errorf("no codec has the number %d", codec)
	}
	if err == nil && len(raw) != rawSize {
		err = errOtherSize
	}
	if err != nil {
		return nil, fmt.Errorf("decompress a body of %d bytes (%s) to %d: %w", len(body), codec, rawSize, err)
	}
	return raw, nil
}

type gzipReader struct {
	gzip.Reader
	source bytes.Reader
}

var gzipReaders = sync.Pool{New: func() any { return new(gzipReader) }}

func gunzip(body []byte, rawSize int) ([]byte, error) {
	if GuessSize(Gzip, body) != rawSize {
		return nil, errOtherSize
	}
	raw, _, err := inflateGzip(body, make([]byte, rawSize))
	if errors.Is(err, io.ErrShortBuffer) {
		err = errOtherSize
	}
	return raw, err
}

// zstdDecoder serves as many callers at once as there are processors, and DecodeAll starts no goroutine.
var zstdDecoder = must(zstd.NewReader(nil,
	zstd.WithDecoderConcurrency(0), zstd.WithDecodeAllCapLimit(true), zstd.WithDecoderMaxMemory(MaxSize)))

func unzstd(body []byte, rawSize int) ([]byte, error) {
	var header zstd.Header
	if err := header.Decode(body); err != nil {
		return nil, err
	}
	if header.HasFCS && header.FrameContentSize != uint64(rawSize) || rawSize/maxZstdRatio > len(body) {
		return nil, errOtherSize
	}
	return zstdDecoder.DecodeAll(body, make([]byte, 0, rawSize))
}
