package engine

import (
	"maps"
	"time"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

const (
	// A class of trouble gets lines for linesPerClass causes at a time. It remembers up to mostCauses, to count each once.
	linesPerClass = 10
	mostCauses    = 2 * maxLanes
	// causeMemory is how long a failure must stay away to be news again.
	causeMemory = time.Minute
)

// class is a sort of trouble. Its fields are Carrier's own words and status codes, so there are few classes.
type class struct {
	signal        otlpwire.Signal
	message, sort string
}

// cause is what a log line tells. Its text may be a backend's, and differ every time.
type cause struct {
	tenant queuedir.Tenant
	text   string
}

// causes decides which trouble gets a log line. Each class has lines of its own, so that
// thousands of throttled tenants cannot hide an expired token.
type causes struct {
	known   map[class]map[cause]time.Time // until when
	leftOut int64
}

// admit reports whether a cause gets a line: it is new, and its class has lines left.
func (c *causes) admit(of class, news cause, until time.Time) bool {
	if c.known == nil {
		c.known = map[class]map[cause]time.Time{}
	}
	if c.known[of] == nil {
		c.known[of] = map[cause]time.Time{}
	}
	known := c.known[of]
	_, old := known[news]
	if old || len(known) < mostCauses {
		known[news] = until
	}
	if !old && len(known) > linesPerClass {
		c.leftOut++
	}
	return !old && len(known) <= linesPerClass
}

// forget drops the causes that have stayed away, and all those of a signal's message, if one is given.
func (c *causes) forget(now time.Time, signal otlpwire.Signal, message string) {
	maps.DeleteFunc(c.known, func(of class, known map[cause]time.Time) bool {
		maps.DeleteFunc(known, func(_ cause, until time.Time) bool { return until.Before(now) })
		return len(known) == 0 || of.signal == signal && of.message == message
	})
}
