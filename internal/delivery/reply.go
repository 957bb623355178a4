package delivery

import (
	"time"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// leafSize is where bisection stops, and so how much one bad item can take with it.
	leafSize = 64 << 10
	// A refusal that does not name the data as its cause needs this many witnesses, this far apart.
	strikesToGiveUp = 10
	strikeInterval  = 7 * time.Second
	// strictPatience is how long a strict lane repeats such a refusal before it lets later data
	// pass, and strictRound how much then may in a round: the backend could recover in between.
	strictPatience = 30 * time.Second
	strictRound    = 2
	// longestPause bounds what a backend can ask for.
	longestPause = 10 * time.Minute
	// mostRemainders bounds the pieces that a partial failure turns into. Past it, all is retried.
	mostRemainders = 256
)

// Result is what an attempt settled. The rest of its piece stays in the window.
type Result struct {
	Delivered []otlpwire.Range
	// GivenUp means that the backend refuses the whole piece for good.
	GivenUp bool
}

// Finish ends an attempt whose request had the given size before compression.
func (w *Window[B]) Finish(p *Piece[B], size int, out destination.Outcome, now time.Time) Result {
	w.sending--
	p.sending, p.Size = false, size
	if out.Verdict == destination.Delivered {
		w.succeed(p, now)
		w.replace(p)
		return Result{Delivered: []otlpwire.Range{p.Range}}
	}

	p.failures++
	p.halves = nil
	large := p.Size > leafSize && w.divisible(p)
	backendsFault := out.Verdict == destination.Unavailable || out.Verdict == destination.TimedOut ||
		out.Verdict == destination.Exhausted && p.Size <= leafSize
	if backendsFault {
		w.pause(p, out.RetryAfter, now)
	}
	if remaining, delivered := divide(p.Range, out.Remaining); len(delivered) > 0 {
		w.replace(p, remaining...)
		return Result{Delivered: delivered}
	}
	if !backendsFault {
		return w.refuse(p, out, now)
	}
	if out.Verdict == destination.TimedOut && p.failures > 1 && large && !w.full() {
		w.bisect(p)
	}
	return Result{}
}

func (w *Window[B]) succeed(p *Piece[B], now time.Time) {
	w.witness = max(w.witness, p.started)
	w.justRefused = false
	w.trusted = w.trusted || p.refusedAt == 0
	w.round = round{length: firstRound, credit: firstRound}
	if p.started > w.pausedAt {
		w.down = false
		w.backoff.Reset()
		w.concurrency.succeed()
	}
	if h := p.halves; h != nil {
		if h.passed, h.largest = h.passed+1, max(h.largest, p.Size); h.passed == 2 {
			w.size.learn(h.largest, now)
		}
	}
	w.size.succeed(now, w.set.BatchSize)
}

// pause holds the whole lane. Attempts that were under way together lengthen the backoff once.
func (w *Window[B]) pause(p *Piece[B], asked time.Duration, now time.Time) {
	wait := min(asked, longestPause)
	if p.started > w.pausedAt {
		// A backend that was taking data a moment ago knows best when it can take more.
		if next := w.backoff.NextBackOff(); wait <= 0 || w.down {
			wait = max(wait, next)
		}
		w.down, w.throttled, w.pausedAt = true, asked > 0, w.tick
		w.concurrency.fail()
	}
	if until := now.Add(wait); until.After(w.pausedUntil) {
		w.pausedUntil = until
	}
}

// refuse handles a reply that may be about the piece itself.
func (w *Window[B]) refuse(p *Piece[B], out destination.Outcome, now time.Time) Result {
	w.justRefused = true
	if p.refusedAt == 0 {
		w.trusted, p.firstRefused = false, now
	}
	if !p.witnessed {
		p.refusedAt = w.tick
	}
	if out.RetryAfter > 0 {
		w.pause(p, out.RetryAfter, now)
	}
	blamesData := out.Verdict == destination.Invalid || out.Verdict == destination.TooLarge
	patient := w.set.Strict && !blamesData && now.Sub(p.firstRefused) < strictPatience

	tooLarge := out.Verdict == destination.TooLarge
	if w.divisible(p) && (tooLarge || p.Size > leafSize) {
		worthIt := out.Verdict != destination.Failed || p.failures > 1
		if worthIt && (p.witnessed || !w.full() && !p.scout) {
			w.bisect(p)
			return Result{}
		}
	} else if p.witnessed && !patient {
		if p.strikes++; blamesData || p.strikes >= strikesToGiveUp {
			w.replace(p)
			return Result{GivenUp: true}
		}
		p.notBefore = now.Add(strikeInterval)
	}

	p.refusedAt = w.tick
	if patient {
		w.pause(p, 0, now)
		return Result{}
	}
	p.parked = true
	if p.witnessed {
		return Result{}
	}
	if w.set.Strict && !blamesData {
		w.round.credit = min(w.round.credit, strictRound+1)
	}
	if w.round.credit--; w.round.credit <= 0 {
		w.endRound(now)
	}
	return Result{}
}

func (w *Window[B]) bisect(p *Piece[B]) {
	first, second := w.halve(p)
	first.halves = new(halves)
	second.halves = first.halves
}

// divide splits a piece's range by what a partial failure left, which counts from its start.
// It returns nothing if that is unknown or makes no sense.
func divide(whole otlpwire.Range, left []otlpwire.Range) (remaining, delivered []otlpwire.Range) {
	if len(left) == 0 || len(left) > mostRemainders {
		return nil, nil
	}
	at := whole.Lo
	for _, r := range left {
		r.Lo, r.Hi = whole.Lo+r.Lo, whole.Lo+r.Hi
		if r.Lo < at || r.Hi <= r.Lo || r.Hi > whole.Hi {
			return nil, nil
		}
		if at < r.Lo {
			delivered = append(delivered, otlpwire.Range{Lo: at, Hi: r.Lo})
		}
		remaining, at = append(remaining, r), r.Hi
	}
	if at < whole.Hi {
		delivered = append(delivered, otlpwire.Range{Lo: at, Hi: whole.Hi})
	}
	return remaining, delivered
}
