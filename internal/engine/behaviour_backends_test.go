package engine

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/reply"
)

// rule is how a backend treats a request. It runs under the site's lock. The site stores a request that is Delivered.
type rule func(*site, *call) reply.Outcome

// The replies. None has a text that says more than its status.
var (
	noConnection = reply.Outcome{Verdict: reply.Unreachable, Reason: "connection refused"}
	noAnswer     = reply.Outcome{Verdict: reply.TimedOut}
	status400    = reply.Outcome{Verdict: reply.Invalid, Reason: "400"}
	status413    = reply.Outcome{Verdict: reply.TooLarge, Reason: "413"}
	status429    = reply.Outcome{Verdict: reply.Unavailable, Reason: "429 with Retry-After", RetryAfter: time.Second}
	status500    = reply.Outcome{Verdict: reply.Failed, Reason: "500"}      // and 403
	status503    = reply.Outcome{Verdict: reply.Unavailable, Reason: "503"} // and 401, and 429 alone
)

func answersIf(out reply.Outcome, match func(*site, *call) bool) rule {
	return func(s *site, c *call) reply.Outcome {
		if match(s, c) {
			return out
		}
		return reply.Outcome{}
	}
}

// firstOf applies rules in turn, until one refuses.
func firstOf(rules ...rule) rule {
	return func(s *site, c *call) (out reply.Outcome) {
		for _, r := range rules {
			if out = r(s, c); out.Verdict != reply.Delivered {
				break
			}
		}
		return out
	}
}

func between(from, until time.Duration, r rule) rule {
	return func(s *site, c *call) reply.Outcome {
		if now := s.now(); now < from || now >= until {
			return reply.Outcome{}
		}
		return r(s, c)
	}
}

func refusesAll(out reply.Outcome) rule { return func(*site, *call) reply.Outcome { return out } }

func awayUntil(t time.Duration) rule { return between(0, t, refusesAll(noConnection)) }

func failsAtRandom(out reply.Outcome, percent int) rule {
	return answersIf(out, func(s *site, _ *call) bool { return s.dice.IntN(100) < percent })
}

func limitsItems(out reply.Outcome, most int) rule {
	return answersIf(out, func(_ *site, c *call) bool { return len(c.ids) > most })
}

func limitsBytes(out reply.Outcome, most int) rule {
	return answersIf(out, func(_ *site, c *call) bool { return c.size > most })
}

// refusesWhole stores nothing of a request with a bad item, as Prometheus does.
func refusesWhole(out reply.Outcome) rule {
	return answersIf(out, func(s *site, c *call) bool { return slices.ContainsFunc(c.ids, s.isBad) })
}

// storesTheGood answers with an error for the bad items and keeps the others, as Loki does.
func storesTheGood(out reply.Outcome) rule {
	return func(s *site, c *call) reply.Outcome { return s.storeAllBut(c, s.isBad, out) }
}

func (s *site) storeAllBut(c *call, refused func(id int) bool, out reply.Outcome) reply.Outcome {
	if !slices.ContainsFunc(c.ids, refused) {
		return reply.Outcome{}
	}
	s.store(slices.DeleteFunc(slices.Clone(c.ids), refused))
	return out
}

// refusesRepeats stores nothing of a request with an item that it has.
func refusesRepeats(s *site, c *call) reply.Outcome {
	if slices.ContainsFunc(c.ids, func(id int) bool { return s.writes[id] > 0 }) {
		return status400
	}
	return reply.Outcome{}
}

// refusesLateLines keeps all but the items that are an hour older than their source's newest.
func refusesLateLines(s *site, c *call) reply.Outcome {
	return s.storeAllBut(c, func(id int) bool {
		part := s.partOf(id)
		return s.partOf(part.newest).due-part.due > time.Hour
	}, status400)
}

// oneIn scatters bad items, the same ones for every exporter.
func oneIn(n uint64) func(*site, int) bool {
	return func(_ *site, id int) bool {
		hash := (uint64(id) + 1) * 0x9e3779b97f4a7c15
		hash = (hash ^ hash>>32) * 0xd6e8feb86659fd93
		return (hash>>32)*n>>32 == 0
	}
}

// oddSource is the source that some cases single out.
const oddSource = 7

// ofOddSource picks that source's items, or if there is only one source, every fortieth part.
func ofOddSource(s *site, id int) bool {
	return s.partOf(id).source == oddSource || s.sources == 1 && id/s.partItems%40 == oddSource
}

// oneItem is in the middle of the odd source's third part.
func oneItem(s *site, id int) bool { return id == (2*s.sources+oddSource)*s.partItems+s.partItems/2 }
