package otlpwire

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"fmt"
	"io"
	"slices"
	"sync"
	"testing"
	"testing/synctest"

	"github.com/klauspost/compress/zstd"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var codecs = []Codec{None, Gzip, Zstd}

// logBytes returns size bytes of encoded log lines.
func logBytes(size int) []byte {
	return EncodeLogs(newGenerator(0).serviceLogs(1 + size/100)).Bytes[:size]
}

func compressed(codec Codec, raw []byte) []byte {
	return Compression{Codec: codec}.Compress(Logs, raw)
}

func TestCodecNames(t *testing.T) {
	for number, name := range []string{"none", "gzip", "zstd", "unknown"} {
		assert.Equal(t, name, Codec(number).String())
	}
}

func TestCompressRoundTrip(t *testing.T) {
	all := logBytes(1<<20 + 1)
	var wg sync.WaitGroup
	for _, codec := range codecs {
		for _, size := range []int{0, 1, 1000, 200_000, len(all)} {
			wg.Go(func() {
				raw := all[:size]
				parts := append(slices.Collect(slices.Chunk(raw, 1000)), nil)
				body := Compression{Codec: codec}.Compress(Logs, parts...)
				assert.Equal(t, len(body), cap(body))
				compressed(codec, []byte("must not overwrite body"))

				got, err := Decompress(codec, body, size)
				assert.NoError(t, err)
				assert.True(t, bytes.Equal(raw, got), "%s, %d bytes", codec, size)
			})
		}
	}
	wg.Wait()
}

func TestPlainCopyIsFresh(t *testing.T) {
	raw := []byte("ring")
	body := compressed(None, raw)
	clear(raw)
	assert.Equal(t, "ring", string(body))
}

func TestCompressMakesOneMemberOrFrame(t *testing.T) {
	raw := logBytes(300_000)
	parts := slices.Collect(slices.Chunk(raw, 70_000))

	body := bytes.NewReader(Compression{Codec: Gzip}.Compress(Logs, parts...))
	member := must(gzip.NewReader(body))
	member.Multistream(false)
	assert.True(t, bytes.Equal(raw, must(io.ReadAll(member))))
	assert.Zero(t, body.Len())

	var frame zstd.Header
	require.NoError(t, frame.Decode(Compression{Codec: Zstd}.Compress(Logs, parts...)))
	assert.EqualValues(t, len(raw), frame.FrameContentSize)
}

func TestLevels(t *testing.T) {
	raw := logBytes(100_000)
	size := func(codec Codec, level int) int {
		body := Compression{Codec: codec, Level: level}.Compress(Logs, raw)
		require.True(t, bytes.Equal(raw, must(Decompress(codec, body, len(raw)))), "%s, level %d", codec, level)
		return len(body)
	}
	assert.Greater(t, size(Gzip, -2), size(Gzip, 1))
	assert.Greater(t, size(Gzip, 1), size(Gzip, -1))
	assert.Greater(t, size(Gzip, -1), size(Gzip, 9))
	assert.Equal(t, size(Gzip, 0), size(Gzip, -1))
	assert.Equal(t, size(Gzip, -2), size(Gzip, -100))
	assert.Equal(t, size(Gzip, 9), size(Gzip, 100))
	assert.Greater(t, size(Zstd, -100), size(Zstd, 11))
	assert.Greater(t, size(Zstd, 1), size(Zstd, 100))
}

func TestBacklogIsPackedTighterUnlessALevelIsSet(t *testing.T) {
	raw := EncodeTraces(newGenerator(0).serviceTraces(2000)).Bytes
	size := func(level int, backlog bool) int {
		return len(Compression{Codec: Gzip, Level: level, Backlog: backlog}.Compress(Traces, raw))
	}
	assert.Less(t, size(0, true), size(0, false))
	assert.Equal(t, size(1, true), size(1, false))
}

// Pooled state that held a channel or a goroutine could not pass between bubbles.
func TestCodecsAreNotTiedToACaller(t *testing.T) {
	raw := logBytes(300_000)
	for range 3 {
		synctest.Test(t, func(t *testing.T) {
			for _, codec := range codecs {
				_, err := Decompress(codec, compressed(codec, raw), len(raw))
				require.NoError(t, err)
			}
		})
	}
}

func TestDecompressTakesTheHighestRatios(t *testing.T) {
	zeros := make([]byte, 8<<20)
	for _, c := range []Compression{{Codec: Gzip, Level: 9}, {Codec: Zstd}} {
		_, err := Decompress(c.Codec, c.Compress(Logs, zeros), len(zeros))
		assert.NoError(t, err)
	}
}

func TestDecompressRefusesDamage(t *testing.T) {
	raw := logBytes(600)
	for _, codec := range codecs {
		body := compressed(codec, raw)
		for _, size := range []int{-1, 0, len(raw) - 1, len(raw) + 1, MaxSize + 1} {
			_, err := Decompress(codec, body, size)
			require.Error(t, err, "%s as %d bytes", codec, size)
		}
		_, err := Decompress(codec, slices.Concat(body, body), len(raw))
		require.Error(t, err, "%s twice", codec)

		for i := range body {
			_, err := Decompress(codec, body[:i], len(raw))
			require.Error(t, err, "%s cut at %d", codec, i)

			damaged := bytes.Clone(body)
			damaged[i] ^= 0x10
			if got, err := Decompress(codec, damaged, len(raw)); err == nil && codec != None {
				require.Equal(t, raw, got, "%s damaged at %d", codec, i)
			}
		}
	}
	_, err := Decompress(Zstd+1, nil, 0)
	assert.ErrorContains(t, err, "no codec has the number 3")
}

func TestDecompressAllocatesLittleForFalseSizes(t *testing.T) {
	const large = 16 << 20
	gzipLie := compressed(Gzip, []byte("small"))
	binary.LittleEndian.PutUint32(gzipLie[len(gzipLie)-4:], large)
	zstdLie := must((&zstd.Header{WindowSize: 1 << 20, HasFCS: true, FrameContentSize: large}).AppendTo(nil))

	gzipBomb := compressed(Gzip, make([]byte, large))
	binary.LittleEndian.PutUint32(gzipBomb[len(gzipBomb)-4:], 100)
	var zstdBomb bytes.Buffer // as a stream, it does not state its size
	w := must(zstd.NewWriter(&zstdBomb))
	must(w.Write(make([]byte, large)))
	require.NoError(t, w.Close())

	for name, tc := range map[string]struct {
		codec   Codec
		body    []byte
		rawSize int
	}{
		"gzip too short for its size": {Gzip, gzipLie, large},
		"zstd too short for its size": {Zstd, zstdLie, large},
		"gzip of another size":        {Gzip, compressed(Gzip, logBytes(200_000)), large},
		"zstd of another size":        {Zstd, compressed(Zstd, logBytes(200_000)), large},
		"gzip bomb":                   {Gzip, gzipBomb, 100},
		"zstd bomb":                   {Zstd, zstdBomb.Bytes(), 100},
	} {
		var err error
		allocated := bytesAllocated(func() { _, err = Decompress(tc.codec, tc.body, tc.rawSize) })
		require.Error(t, err, name)
		assert.Less(t, allocated, 1<<20, name)
	}
}

func FuzzDecompress(f *testing.F) {
	for _, codec := range codecs {
		for _, size := range []int{0, 10, 2000} {
			f.Add(uint8(codec), compressed(codec, logBytes(size)), size)
		}
	}
	f.Fuzz(func(t *testing.T, codec uint8, body []byte, rawSize int) {
		if raw, err := Decompress(Codec(codec%4), body, rawSize); err == nil {
			require.Len(t, raw, rawSize)
		}
	})
}

func BenchmarkCompress(b *testing.B) {
	for _, codec := range codecs {
		for _, size := range []int{1 << 10, 1 << 20} {
			parts := slices.Collect(slices.Chunk(logBytes(size), 1<<10))
			b.Run(fmt.Sprint(codec, "/", size), func(b *testing.B) {
				b.SetBytes(int64(size))
				b.ReportAllocs()
				var body []byte
				for b.Loop() {
					body = Compression{Codec: codec}.Compress(Logs, parts...)
				}
				b.ReportMetric(float64(size)/float64(len(body)), "ratio")
			})
		}
	}
}

func BenchmarkDecompress(b *testing.B) {
	const size = 1 << 20
	for _, codec := range []Codec{Gzip, Zstd} {
		body := compressed(codec, logBytes(size))
		b.Run(codec.String(), func(b *testing.B) {
			b.SetBytes(size)
			b.ReportAllocs()
			for b.Loop() {
				must(Decompress(codec, body, size))
			}
		})
	}
}
