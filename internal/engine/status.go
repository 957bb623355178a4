package engine

import (
	"cmp"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/otelcarrier/carrier/internal/lane"
)

const (
	// rateTime is the time over which a lane's rates are averaged.
	rateTime = 5 * time.Second
	// failureTime is how long a reply explains a lane's backlog while other data of the lane passes.
	failureTime = 10 * time.Second
)

// LaneStatus tells an operator how a lane that holds data is doing. Its tags are part of carrierctl's output.
type LaneStatus struct {
	Signal string `json:"signal"`
	Tenant string `json:"tenant"`
	// Kind is "queued", "deferred" or "resend".
	Kind  string `json:"kind"`
	Items int64  `json:"items"`
	// Rate is the items delivered a second. EmptyAt is zero unless the lane is shrinking.
	Rate    float64   `json:"items_per_second"`
	EmptyAt time.Time `json:"empty_at,omitzero"`
	// Waits says why data waits, if it does. The times are set for a failure.
	Waits       string    `json:"waits_for,omitempty"`
	Since       time.Time `json:"since,omitzero"`
	NextAttempt time.Time `json:"next_attempt,omitzero"`
}

// Status describes the lanes that hold data.
func (e *Engine) Status() (lanes []LaneStatus) {
	e.mail.call(func() {
		for h := range e.loop.lanes {
			if !h.Empty() {
				lanes = append(lanes, h.status(e.loop.now))
			}
		}
	})
	slices.SortFunc(lanes, func(a, b LaneStatus) int {
		return cmp.Or(cmp.Compare(a.Signal, b.Signal), cmp.Compare(a.Tenant, b.Tenant), cmp.Compare(a.Kind, b.Kind))
	})
	return lanes
}

func (h *handle) status(now time.Time) LaneStatus {
	tenant, _ := h.Tenant()
	stats, trouble := h.Stats(), h.Trouble()
	s := LaneStatus{
		Signal: h.signal.String(), Tenant: tenant.Label(), Kind: "queued", Items: stats.Ring.Items + stats.Log.Items,
		NextAttempt: h.NextAttempt(now),
	}
	if h.forLetters {
		s.Kind = "resend"
	} else if h.Deferred() {
		s.Kind = "deferred"
	}
	if !trouble.Paused {
		s.Rate = math.Round(h.rates.out)
	}
	if shrinks := s.Rate - h.rates.in; shrinks >= 1 && stats.Log.Items > 0 {
		s.EmptyAt = now.Add(time.Duration(float64(s.Items)/shrinks) * time.Second)
	}
	switch {
	case h.Stalled(now):
		s.Waits = errDiskHung.Error()
	case !trouble.Since.IsZero() || !s.NextAttempt.IsZero() || now.Sub(h.failure.at) < failureTime:
		s.Waits, s.Since = h.failure.reason, lane.Earlier(trouble.Since, h.failure.since)
	case h.wants[replayTurn]:
		s.Waits = "replay_rate_limit"
	case h.wants[spareSender] || h.wants[firstProbe]:
		s.Waits = "a free sender"
	case stats.Log.Items > 0:
		s.Waits = "the backend's replies"
	}
	if h.shut || h.room > 0 {
		s.Waits = strings.TrimPrefix(s.Waits+"; it has no more disk space", "; ")
	}
	return s
}

// failure is the latest reply with which a lane's data did not get through, and when replies of its sort began.
type failure struct {
	reason    string
	since, at time.Time
}

func (f *failure) note(reason string, now time.Time) {
	if now.Sub(f.at) >= failureTime || summary(reason) != summary(f.reason) {
		f.since = now
	}
	f.reason, f.at = reason, now
}

// rates is the items a second that enter a lane, and that it delivers, as moving averages.
type rates struct {
	in, out            float64
	entered, delivered int64
	at                 time.Time
}

func (r *rates) update(l *lane.Lane, now time.Time) {
	s := l.Stats()
	s.Totals = l.OwnTotals()
	entered := s.Delivered + s.Ring.Items + s.Log.Items
	if passed := now.Sub(r.at); !r.at.IsZero() && passed > 0 {
		weight := min(float64(passed)/float64(rateTime), 1)
		r.in += weight * (float64(max(entered-r.entered, 0))/passed.Seconds() - r.in)
		r.out += weight * (float64(s.Delivered-r.delivered)/passed.Seconds() - r.out)
	}
	r.entered, r.delivered, r.at = entered, s.Delivered, now
}
