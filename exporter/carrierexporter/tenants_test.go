package carrierexporter

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"time"
	"unicode/utf8"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// tenantOf returns the tenant whose key "t" has one value.
func tenantOf(value string) queuedir.Tenant {
	return queuedir.Tenant(append(binary.AppendUvarint([]byte("\x01t\x01"), uint64(len(value))), value...))
}

func byLabel(all []*tenantSeries) map[string]tenantSeries {
	series := map[string]tenantSeries{}
	for _, s := range all {
		series[s.label] = *s
	}
	return series
}

func TestTenantCountersOutliveTheirLane(t *testing.T) {
	ledger := newTenantLedger()
	for _, step := range []struct{ since, lane, total, named, overflow int64 }{
		{lane: 5, total: 5, named: 5},
		{lane: 8, total: 8, named: 8},
		{since: 1, lane: 9, total: 17, named: 17}, // expired and came back between snapshots
		{total: 18, named: 17, overflow: 1},       // took one more, unseen, and expired
		{since: 2, lane: 4, total: 22, named: 21, overflow: 1},
	} {
		stats := engine.SignalStats{Accepted: step.total}
		if step.lane > 0 {
			stats.Lanes = []engine.LaneStats{{Tenant: tenantOf("a"), Since: time.Unix(step.since, 0), Accepted: step.lane}}
		}
		series := byLabel(ledger.update(otlpwire.Logs, stats))
		assert.Equal(t, step.named, series["t=a"].counts[accepted], step)
		assert.Equal(t, step.overflow, series[overflowLabel].counts[accepted], step)
	}
}

func TestTenantSeriesStayBoundedMonotonicAndComplete(t *testing.T) {
	random, ledger := rand.New(rand.NewPCG(1, 2)), newTenantLedger()
	lanes := map[queuedir.Tenant]engine.LaneStats{}
	var totals engine.Totals
	var before map[string]tenantSeries
	for range 100 {
		for range 200 {
			tenant := tenantOf(fmt.Sprint(random.IntN(3 * maxTenantSeries)))
			lane, items := lanes[tenant], random.Int64N(10)
			lane.Tenant, lane.Log.Items, lane.Oldest = tenant, items, time.Unix(1+random.Int64N(1e6), 0)
			if lane.Since.IsZero() {
				lane.Since = time.Unix(1+random.Int64N(1e9), 0)
			}
			lane.Accepted += items
			totals.Accepted += items
			if lanes[tenant] = lane; random.IntN(4) == 0 {
				delete(lanes, tenant)
			}
		}
		stats := engine.SignalStats{Totals: totals, Oldest: time.Now()}
		for _, lane := range lanes {
			stats.Lanes, stats.Log.Items = append(stats.Lanes, lane), stats.Log.Items+lane.Log.Items
			if lane.Oldest.Before(stats.Oldest) {
				stats.Oldest = lane.Oldest
			}
		}

		series := byLabel(ledger.update(otlpwire.Logs, stats))
		require.Len(t, series, maxTenantSeries+1)
		var sum, queued int64
		var hasOldest bool
		for label, s := range series {
			require.GreaterOrEqual(t, s.counts[accepted], before[label].counts[accepted], label)
			sum, queued, hasOldest = sum+s.counts[accepted], queued+s.queued.Items, hasOldest || s.oldest.Equal(stats.Oldest)
		}
		require.Equal(t, totals.Accepted, sum)
		require.Equal(t, stats.Log.Items, queued)
		require.True(t, hasOldest)
		before = series
	}
}

func TestTenantLabelsAreShortAndDistinct(t *testing.T) {
	long := strings.Repeat("€", 1500)
	labels := map[string]bool{overflowLabel: true}
	for _, tenant := range []queuedir.Tenant{"", tenantOf(long + "a"), tenantOf(long + "b"), tenantOf("a\nb\xff"), tenantOf(overflowLabel)} {
		label := tenantLabel(tenant)
		assert.LessOrEqual(t, len(label), maxTenantLabel)
		assert.True(t, utf8.ValidString(label), label)
		assert.NotContains(t, label, "\n")
		assert.NotContains(t, labels, label)
		labels[label] = true
	}
}
