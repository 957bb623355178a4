package otlpwire

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/pmetric"
)

func TestPartsEqualTheWhole(t *testing.T) {
	for _, s := range divisible {
		for seed := range 200 {
			r := newGenerator(seed).request(s)
			if r.Items == 0 {
				require.Empty(t, must(Parts(s, r.Bytes)))
				continue
			}
			var got []string
			for _, part := range must(Parts(s, r.Bytes)) {
				described, items := leaves(t, s, r.Bytes[part.Start:part.End])
				require.Equal(t, items, part.Items, "%s, seed %d", s, seed)
				got = append(got, described...)
			}
			want, _ := leaves(t, s, r.Bytes)
			require.Equal(t, want, got, "%s, seed %d", s, seed)
		}
	}
}

// assertPartsCover checks the parts of a request that holds n items.
func assertPartsCover(t *testing.T, s Signal, payload []byte, n int) {
	t.Helper()
	items, end := 0, 0
	for _, part := range must(Parts(s, payload)) {
		require.Equal(t, end, part.Start)
		require.Positive(t, part.Items)
		require.NotZero(t, part.Source)
		require.Equal(t, part.Items, must(Count(s, payload[part.Start:part.End])))
		items, end = items+part.Items, part.End
	}
	require.Equal(t, n, items)
	if n > 0 {
		require.Equal(t, len(payload), end)
	}
}

func TestEntriesWithoutItemsJoinANeighbor(t *testing.T) {
	const unknown = "\xf8\x01\x07"
	empty, one, two := nested(1, nested(2)), nested(1, nested(2, nested(2))), nested(1, nested(2, nested(2), nested(2)))
	want := []string{unknown + empty + one, empty + two + unknown + empty}
	payload := strings.Join(want, "")

	var got []string
	for _, part := range must(Parts(Logs, []byte(payload))) {
		got = append(got, payload[part.Start:part.End])
	}
	assert.Equal(t, want, got)
}

func TestProfilesAreOnePart(t *testing.T) {
	entry := nested(1, nested(2, nested(2, nested(2), nested(2))))
	payload := []byte(entry + entry + nested(2, "dictionary"))
	assert.Len(t, must(Parts(Profiles, payload)), 1)
	assertPartsCover(t, Profiles, payload, 4)
}

func TestSources(t *testing.T) {
	resource := func(pairs ...string) string {
		var attributes []string
		for _, pair := range pairs {
			key, value, _ := strings.Cut(pair, "=")
			attributes = append(attributes, nested(1, nested(1, key), nested(2, nested(1, value))))
		}
		return nested(1, attributes...)
	}
	const name, space, id = "service.name=api", "service.namespace=shop", "service.instance.id=1"
	long := "command=" + strings.Repeat("x", 300)

	// Each row is one source, and differs from every other row.
	seen := map[uint64]int{}
	for row, envelopes := range [][]string{
		{"", resource(), nested(3, "schema url"), nested(1, "\x10\x01")},
		{resource(name, id), resource(id, name), resource(name, "host=a", id), resource(long, name, id), resource(name) + resource(id)},
		{resource(name, "service.instance.id=2")},
		{resource("service.name=db", id)},
		{resource(name, space, id), resource(id, "host=b", space, name)},
		{resource("service.name=shop", "service.namespace=api", id)},
		{resource(id), resource(id, "host=a")},
		{resource(name), nested(1, nested(1, nested(2, nested(1, "api")), nested(1, "service.name")))},
		{resource(name, "host=a"), resource("host=a", name)},
		{resource(name, "host=b")},
		{resource("a=1", "b=2"), resource("b=2", "a=1")},
		{resource("a=2", "b=1")},
		{resource("a=1", "a=1")},
		{resource(long)},
		{resource(long + "y")},
		{nested(1, "\xff")},
		{nested(1, "\x0a\x7fcut short")},
		{nested(1, nested(1, "\x0a\x7fone"))},
		{nested(1, nested(1, "\x0a\x7fanother"))},
	} {
		sources := map[uint64]bool{}
		for _, envelope := range envelopes {
			scope := nested(2, nested(2))
			for _, part := range must(Parts(Logs, []byte(nested(1, envelope, scope)+nested(1, scope, envelope)))) {
				sources[part.Source] = true
			}
		}
		require.Len(t, sources, 1, "row %d", row)
		for source := range sources {
			require.NotContains(t, seen, source, "row %d", row)
			seen[source] = row
		}
	}
}

// BenchmarkParts has 40 resources of 12 attributes, with 100 points each.
func BenchmarkParts(b *testing.B) {
	md := pmetric.NewMetrics()
	for i := range 40 {
		entry := md.ResourceMetrics().AppendEmpty()
		for j := range 12 {
			entry.Resource().Attributes().PutStr(fmt.Sprint("k8s.attribute.", j), fmt.Sprint("checkout-7d9f8b6c5-", i))
		}
		metrics := entry.ScopeMetrics().AppendEmpty().Metrics()
		for range 20 {
			points := metrics.AppendEmpty().SetEmptyGauge().DataPoints()
			for range 5 {
				points.AppendEmpty().Attributes().PutStr("state", "idle")
			}
		}
	}
	payload := EncodeMetrics(md).Bytes
	b.Run("Parts", func(b *testing.B) {
		for b.Loop() {
			must(Parts(Metrics, payload))
		}
	})
	b.Run("Count", func(b *testing.B) {
		for b.Loop() {
			must(Count(Metrics, payload))
		}
	})
}
