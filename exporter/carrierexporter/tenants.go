package carrierexporter

import (
	"crypto/sha256"
	"fmt"
	"strings"
	"time"

	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/lane"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

const (
	// maxTenantSeries is how many tenants of a signal get series of their own: the first ones seen.
	maxTenantSeries = 100
	maxTenantLabel  = 128 // bytes
	noTenantLabel   = "(none)"
	overflowLabel   = "(other)"
)

// The indexes of tenantCounts.
const (
	accepted = iota
	delivered
	failed
	retries
)

type tenantCounts [retries + 1]int64

func countsOf(t engine.Totals) tenantCounts {
	return tenantCounts{accepted: t.Accepted, delivered: t.Delivered, failed: t.GivenUp(), retries: t.Retries}
}

// tenantSeries holds the figures of one tenant, or of all those that have no series of their own.
type tenantSeries struct {
	label  string
	counts tenantCounts // never go down
	lane   tenantCounts // the live lane's totals at the last update
	since  time.Time    // when that lane began
	queued engine.Tier
	oldest time.Time
}

// tenantLedger turns the totals of lanes, which come and go, into a bounded set of counters.
type tenantLedger [len(otlpwire.Signals)]struct {
	named    map[queuedir.Tenant]*tenantSeries
	overflow tenantSeries
}

func newTenantLedger() *tenantLedger {
	var l tenantLedger
	for i := range l {
		l[i].named = map[queuedir.Tenant]*tenantSeries{}
		l[i].overflow.label = overflowLabel
	}
	return &l
}

// update takes in a signal's next snapshot and returns its series.
//
// The overflow series counts all that the named ones do not, so together they make the signal's
// totals. That includes whatever a lane did between the last snapshot that showed it and its expiry.
func (l *tenantLedger) update(signal otlpwire.Signal, stats engine.SignalStats) []*tenantSeries {
	named, overflow := l[signal].named, &l[signal].overflow
	overflow.oldest = time.Time{}
	live := make(map[queuedir.Tenant]engine.LaneStats, len(named))
	for _, tenant := range stats.Lanes {
		if named[tenant.Tenant] == nil && len(named) < maxTenantSeries {
			named[tenant.Tenant] = &tenantSeries{label: tenantLabel(tenant.Tenant)}
		}
		if named[tenant.Tenant] != nil {
			live[tenant.Tenant] = tenant
		} else {
			overflow.oldest = lane.Earlier(overflow.oldest, tenant.Oldest)
		}
	}

	all := []*tenantSeries{overflow}
	rest := countsOf(stats.Totals)
	overflow.queued = both(stats.Ring, stats.Log)
	for tenant, series := range named {
		series.follow(live[tenant])
		for i, n := range series.counts {
			rest[i] -= n
		}
		overflow.queued.Items -= series.queued.Items
		overflow.queued.Bytes -= series.queued.Bytes
		all = append(all, series)
	}
	for i, n := range rest {
		overflow.counts[i] = max(overflow.counts[i], n)
	}
	return all
}

// follow moves a series to its lane's present state, which is zero if the lane has expired.
func (s *tenantSeries) follow(lane engine.LaneStats) {
	now := countsOf(lane.Totals)
	if !lane.Since.Equal(s.since) { // the lane expired, and any that is there now began at zero
		s.lane, s.since = tenantCounts{}, lane.Since
	}
	for i := range now {
		s.counts[i] += now[i] - s.lane[i]
	}
	s.lane, s.queued, s.oldest = now, both(lane.Ring, lane.Log), lane.Oldest
}

func both(ring, log engine.Tier) engine.Tier {
	return engine.Tier{Items: ring.Items + log.Items, Bytes: ring.Bytes + log.Bytes}
}

// tenantLabel cuts a long name short, with a hash that keeps it apart from others.
func tenantLabel(tenant queuedir.Tenant) string {
	if tenant == "" {
		return noTenantLabel
	}
	label := tenant.String()
	if len(label) <= maxTenantLabel {
		return label
	}
	sum := sha256.Sum256([]byte(tenant))
	suffix := fmt.Sprintf("...%x", sum[:8])
	return strings.ToValidUTF8(label[:maxTenantLabel-len(suffix)], "") + suffix
}
