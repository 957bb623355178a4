package otlpwire

import (
	"bytes"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func split(t *testing.T, s Signal, payload []byte, maxSize int) []Chunk {
	t.Helper()
	var chunks []Chunk
	for chunk, err := range Split(s, payload, maxSize) {
		require.NoError(t, err)
		require.Positive(t, chunk.Items)
		require.Equal(t, chunk.Items, must(Count(s, chunk.Bytes)))
		chunks = append(chunks, Chunk{bytes.Clone(chunk.Bytes), chunk.Items})
	}
	return chunks
}

func TestSlicesOfAPartitionEqualTheWhole(t *testing.T) {
	for _, s := range divisible {
		for seed := range 200 {
			g := newGenerator(seed)
			r := g.request(s)
			cuts := []int{0, r.Items}
			for range g.IntN(r.Items + 1) {
				cuts = append(cuts, g.IntN(r.Items+1)) // a repeat makes an empty range
			}
			slices.Sort(cuts)

			var got []string
			for i, hi := range cuts[1:] {
				part, err := Slice(s, r.Bytes, Range{cuts[i], hi})
				require.NoError(t, err)
				described, items := leaves(t, s, part)
				require.Equal(t, hi-cuts[i], items, "%s, seed %d", s, seed)
				got = append(got, described...)
			}
			want, _ := leaves(t, s, r.Bytes)
			require.Equal(t, want, got, "%s, seed %d", s, seed)
		}
	}
}

func TestChunksEqualTheWhole(t *testing.T) {
	// Above this no generated envelope takes four fifths of a chunk.
	const roomy = 1200
	for _, s := range divisible {
		for seed := range 300 {
			g := newGenerator(seed)
			r := g.request(s)
			maxSize := g.IntN(3 * roomy)
			chunks := split(t, s, r.Bytes, maxSize)
			if r.Items == 0 {
				require.Empty(t, chunks)
				continue
			}
			var got []string
			for _, chunk := range chunks {
				if chunk.Items > 1 {
					require.LessOrEqual(t, len(chunk.Bytes), max(maxSize, roomy), "%s, seed %d", s, seed)
				}
				described, _ := leaves(t, s, chunk.Bytes)
				got = append(got, described...)
			}
			want, _ := leaves(t, s, r.Bytes)
			require.Equal(t, want, got, "%s, seed %d", s, seed)
		}
	}
}

func TestCutsKeepUnknownFieldsInAnyOrder(t *testing.T) {
	const varint, fixed32, group = "\xf8\x01\x07", "\xfd\x01abcd", "\xfb\x01\x08\x01\xfc\x01"
	a, b := nested(2, strings.Repeat("a", 50)), nested(2, strings.Repeat("b", 50))
	payload := []byte(nested(1, nested(3, "url"), nested(2, a, fixed32, b, nested(1, "scope")), group) + varint)

	for i, item := range []string{a, b} {
		got := string(must(Slice(Logs, payload, Range{i, i + 1})))
		scope := nested(2, item, fixed32, nested(1, "scope"))
		if i == 1 {
			scope = nested(2, fixed32, item, nested(1, "scope"))
		}
		assert.Equal(t, nested(1, nested(3, "url"), scope, group)+varint, got)

		want := varint + nested(1, nested(3, "url"), group, nested(2, fixed32, nested(1, "scope"), item))
		assert.Equal(t, want, string(split(t, Logs, payload, len(payload)-1)[i].Bytes))
	}
}

func TestSliceRefusesBadRanges(t *testing.T) {
	payload := EncodeLogs(newGenerator(0).serviceLogs(3)).Bytes
	for _, r := range []Range{{-1, 2}, {2, 1}, {0, 4}, {4, 4}} {
		_, err := Slice(Logs, payload, r)
		assert.ErrorContains(t, err, "no items", "%v", r)
	}
}

func TestProfilesStayWhole(t *testing.T) {
	payload := []byte(nested(1, nested(2, nested(2, nested(2), nested(2)))) + nested(2, "dictionary"))
	assert.Equal(t, []Chunk{{payload, 2}}, split(t, Profiles, payload, 1))
	assert.Equal(t, payload, must(Slice(Profiles, payload, Range{0, 2})))
	_, err := Slice(Profiles, payload, Range{0, 1})
	assert.ErrorContains(t, err, "cannot be cut")
}

func TestSplitFillsChunks(t *testing.T) {
	const maxSize = 16 << 10
	g := newGenerator(0)
	var payload []byte
	for range 20 {
		payload = append(payload, EncodeLogs(g.serviceLogs(g.IntN(300))).Bytes...)
	}
	chunks := split(t, Logs, payload, maxSize)
	require.Greater(t, len(chunks), 10)
	for _, chunk := range chunks[:len(chunks)-1] {
		assert.LessOrEqual(t, len(chunk.Bytes), maxSize)
		assert.Greater(t, len(chunk.Bytes), maxSize-400)
	}
}

func TestSplitSendsOversizeItemAlone(t *testing.T) {
	small := strings.Repeat(nested(2, "small"), 5)
	payload := []byte(nested(1, nested(2, small, nested(2, strings.Repeat("x", 5000)), small)))
	var items []int
	for _, chunk := range split(t, Logs, payload, 1000) {
		items = append(items, chunk.Items)
	}
	assert.Equal(t, []int{5, 1, 5}, items)
}

func TestSplitDoesNotMultiplyHugeEnvelope(t *testing.T) {
	const maxSize = 10_000
	for _, envelope := range []int{7_900, 8_100, 9_990, 50_000} {
		payload := []byte(nested(1, nested(2, strings.Repeat(nested(2), 50_000)), nested(1, strings.Repeat("x", envelope))))
		total := 0
		for _, chunk := range split(t, Logs, payload, maxSize) {
			assert.LessOrEqual(t, len(chunk.Bytes), max(maxSize, (envelope+20)*5/4))
			total += len(chunk.Bytes)
		}
		assert.Less(t, total, 6*len(payload), "envelope of %d", envelope)
	}
}

func TestSplitStopsWhenTheCallerDoes(t *testing.T) {
	payload := EncodeLogs(newGenerator(0).serviceLogs(100)).Bytes
	calls := 0
	Split(Logs, payload, 1000)(func(Chunk, error) bool {
		calls++
		return calls < 2
	})
	assert.Equal(t, 2, calls)
}

var malformed = map[string]string{
	"cut tag":           "\x80",
	"field zero":        "\x00\x00",
	"cut child":         nested(1, "\x12\x05ab"),
	"cut envelope":      nested(1, "\x0a\x05ab"),
	"huge length":       "\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01",
	"child is a number": "\x08\x01",
	"stray group end":   "\x1c",
	"endless groups":    strings.Repeat("\x1b", 20_000),
}

func TestMalformedRequests(t *testing.T) {
	for name, payload := range malformed {
		for _, s := range Signals {
			_, err := Count(s, []byte(payload))
			require.ErrorContains(t, err, "malformed "+s.String(), name)
			assertCutsAgreeWithCount(t, s, []byte(payload), 0)
		}
	}
	_, err := Count(Profiles+1, nil)
	assert.ErrorContains(t, err, "unknown signal 4")
}

func FuzzCut(f *testing.F) {
	for _, s := range Signals {
		for seed := range 4 {
			f.Add(uint8(s), newGenerator(seed).request(s).Bytes, uint16(300*seed))
		}
		f.Add(uint8(s), []byte(malformed["cut child"]), uint16(1))
	}
	f.Fuzz(func(t *testing.T, signal uint8, payload []byte, at uint16) {
		assertCutsAgreeWithCount(t, Signal(signal%5), payload, int(at))
	})
}

// assertCutsAgreeWithCount uses at both as a size and as an item's position.
func assertCutsAgreeWithCount(t *testing.T, s Signal, payload []byte, at int) {
	t.Helper()
	n, err := Count(s, payload)
	if err != nil {
		_, err = Slice(s, payload, Range{0, at})
		require.Error(t, err)
		_, partsErr := Parts(s, payload)
		require.Equal(t, err, partsErr)
		var errs []error
		for _, err := range Split(s, payload, at) {
			errs = append(errs, err)
		}
		require.Equal(t, []error{err}, errs)
		return
	}
	assertPartsCover(t, s, payload, n)
	items, size := 0, 0
	for _, chunk := range split(t, s, payload, at) {
		items += chunk.Items
		size += len(chunk.Bytes)
	}
	require.Equal(t, n, items)
	require.LessOrEqual(t, size, 12*len(payload))
	if s.Divisible() {
		for _, r := range []Range{{0, at % (n + 1)}, {at % (n + 1), n}} {
			require.Equal(t, r.Hi-r.Lo, must(Count(s, must(Slice(s, payload, r)))))
		}
	}
}

func BenchmarkCut(b *testing.B) {
	r := EncodeLogs(newGenerator(0).serviceLogs(150_000)) // about 24 MB in one resource
	run := func(name string, f func()) {
		b.Run(name, func(b *testing.B) {
			b.SetBytes(int64(len(r.Bytes)))
			b.ReportAllocs()
			for b.Loop() {
				f()
			}
		})
	}
	run("Count", func() { must(Count(Logs, r.Bytes)) })
	run("Slice", func() { must(Slice(Logs, r.Bytes, Range{r.Items / 2, r.Items})) })
	run("Split", func() {
		for chunk, err := range Split(Logs, r.Bytes, 1<<20) {
			must(chunk, err)
		}
	})
}
