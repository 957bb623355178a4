package otlpwire

import (
	"bytes"
	"compress/gzip"
	"io"
	"slices"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func gzipNamed(name string, raw []byte) []byte {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	w.Name = name
	must(w.Write(raw))
	return must(&out, w.Close()).Bytes()
}

// zstdStream writes a frame that does not state its size.
func zstdStream(raw []byte, options ...zstd.EOption) []byte {
	var out bytes.Buffer
	w := must(zstd.NewWriter(&out, append(options, zstd.WithEncoderConcurrency(1))...))
	must(w.Write(raw))
	must(0, w.Flush())
	return must(&out, w.Close()).Bytes()
}

func TestInflate(t *testing.T) {
	raw := slices.Concat(EncodeLogs(newGenerator(1).serviceLogs(2000)).Bytes, make([]byte, 300<<10))
	head, tail := raw[:1000], raw[1000:]
	for name, c := range map[string]struct {
		codec    Codec
		body     []byte
		portable bool
	}{
		"one member":        {Gzip, gzipNamed("", raw), true},
		"a named member":    {Gzip, gzipNamed("logs.pb", raw), false},
		"two members":       {Gzip, append(gzipNamed("", head), gzipNamed("", tail)...), false},
		"an empty member":   {Gzip, append(gzipNamed("", raw), gzipNamed("", nil)...), false},
		"a sized frame":     {Zstd, Compression{Codec: Zstd}.Compress(Logs, raw), true},
		"a streamed frame":  {Zstd, zstdStream(raw), true},
		"no checksum":       {Zstd, zstdStream(raw, zstd.WithEncoderCRC(false)), true},
		"a wide window":     {Zstd, zstdStream(raw, zstd.WithWindowSize(16<<20)), false},
		"two frames":        {Zstd, append(zstdStream(head), zstdStream(tail)...), false},
		"a skippable frame": {Zstd, zstdStream(raw, zstd.WithEncoderPadding(4096)), false},
	} {
		t.Run(name, func(t *testing.T) {
			for _, room := range []int{len(raw), 2 * len(raw)} {
				got, portable, err := Inflate(c.codec, c.body, make([]byte, room))
				require.NoError(t, err)
				assert.True(t, bytes.Equal(raw, got))
				assert.Equal(t, c.portable, portable)
			}
			if c.portable {
				assert.True(t, bytes.Equal(raw, must(Decompress(c.codec, c.body, len(raw)))))
			}
			for _, room := range []int{0, 999, 1000, 1001, len(raw) / 3, len(raw) - 1} {
				_, _, err := Inflate(c.codec, c.body, make([]byte, room))
				assert.ErrorIs(t, err, io.ErrShortBuffer, room)
			}
			for _, damaged := range [][]byte{c.body[:len(c.body)-1], c.body[:len(c.body)/2], append(c.body, "junk"...)} {
				_, _, err := Inflate(c.codec, damaged, make([]byte, len(raw)))
				assert.Error(t, err)
			}
		})
	}
}

// FuzzInflate requires that what Inflate calls portable can be opened again from the queue.
func FuzzInflate(f *testing.F) {
	raw := EncodeLogs(newGenerator(1).serviceLogs(3)).Bytes
	f.Add(true, gzipNamed("", raw))
	f.Add(false, zstdStream(raw, zstd.WithEncoderCRC(false)))
	f.Fuzz(func(t *testing.T, isGzip bool, body []byte) {
		codec := Zstd
		if isGzip {
			codec = Gzip
		}
		if raw, portable, err := Inflate(codec, body, make([]byte, 4096)); err == nil && portable {
			again, err := Decompress(codec, body, len(raw))
			require.NoError(t, err)
			require.True(t, bytes.Equal(raw, again))
		}
	})
}
