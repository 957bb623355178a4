package delivery

import (
	"slices"
	"time"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

const (
	// leafSize is where bisection stops, and so how much one bad item can take with it.
	leafSize = 64 << 10
	// A refusal that does not name the data as its cause must come this often, this far apart.
	strikesToGiveUp = 10
	strikeInterval  = 7 * time.Second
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
func (w *Window[B]) Finish(p *Piece[B], size int, out reply.Outcome, now time.Time) Result {
	w.sending--
	p.sending, p.Size = false, size
	if out.Verdict == reply.Delivered {
		w.succeed(p, now)
		return Result{Delivered: []otlpwire.Range{p.Range}}
	}

	var result Result
	remaining, delivered := divide(p.Range, out.Remaining)
	if len(delivered) > 0 {
		w.bearWitness(p)
	}
	backendsFault := out.Verdict == reply.Unreachable || out.Verdict == reply.Unavailable || out.Verdict == reply.TimedOut
	if backendsFault || out.RetryAfter > 0 {
		w.pause(p, out.RetryAfter, now)
	} else {
		w.pauses.Reset() // the backend is up, and rounds set the pace
	}
	again := p.failed
	p.failed, p.halves = true, nil
	switch {
	case len(delivered) > 0:
		w.replace(p, remaining...)
		result.Delivered = delivered
	case !backendsFault:
		result.GivenUp = w.refuse(p, out.Verdict, again, now)
	case out.Verdict == reply.TimedOut && again && p.Size > leafSize && w.divisible(p):
		w.bisect(p)
	}
	return result
}

func (w *Window[B]) succeed(p *Piece[B], now time.Time) {
	w.bearWitness(p)
	if p.refused {
		for _, q := range w.pieces[slices.Index(w.pieces, p):] {
			if q.parked {
				q.standing = standing{}
			}
			q.strikes, q.witnessed = 0, false
		}
		if !p.scout {
			w.overtookAt = 0
		}
	}
	if h := p.halves; h != nil {
		if h.passed, h.largest = h.passed+1, max(h.largest, p.Size); h.passed == 2 {
			w.size.learn(h.largest, now)
		}
	}
	w.size.succeed(now, w.set.BatchSize)
	w.replace(p)
}

// bearWitness notes that data got through. An attempt that was already
// under way when the lane last failed says nothing about the backend since.
func (w *Window[B]) bearWitness(p *Piece[B]) {
	if p.started <= w.failedAt {
		return
	}
	w.witness, w.down = max(w.witness, p.started), false
	w.startOver()
	w.pauses.Reset()
	w.concurrency.succeed()
	if p.scout && !w.overtaking() {
		w.overtookAt = w.tick
	}
}

// fail notes that the lane can no longer count on the backend, which voids every witness so far.
func (w *Window[B]) fail() {
	if w.flowing() {
		w.startOver()
	}
	w.failedAt = w.tick
}

// pause holds the whole lane. Attempts that were under way together lengthen the backoff once.
func (w *Window[B]) pause(p *Piece[B], asked time.Duration, now time.Time) {
	wait := min(asked, longestPause)
	if p.started > w.failedAt {
		w.fail()
		// A backend that was taking data a moment ago knows best when it can take more.
		if next := nextInterval(&w.pauses); wait <= 0 || w.down {
			wait = max(wait, next)
		}
		w.down, w.throttled = true, asked > 0
		w.concurrency.fail()
	}
	if until := now.Add(wait); until.After(w.pausedUntil) {
		w.pausedUntil = until
	}
}

// refuse handles a reply that may be about the piece itself, and reports whether it is given up.
func (w *Window[B]) refuse(p *Piece[B], verdict reply.Verdict, again bool, now time.Time) bool {
	if p.strikes == 0 {
		w.fail()
		p.strikes = 1
	}
	witnessed, tooLarge := p.witnessed, verdict == reply.TooLarge
	if !witnessed {
		p.refusedAt = w.tick
	}
	blamesData := tooLarge || verdict == reply.Invalid
	patient := !blamesData && w.patient()

	switch divisible := w.divisible(p) && (tooLarge || p.Size > leafSize); {
	case divisible && (witnessed || (again || verdict != reply.Failed) && w.worthHalving(p, tooLarge)):
		if patient {
			p.strikes = 0 // or one half would be the other's witness, and end its patience
		}
		w.bisect(p)
		return false
	case witnessed:
		if p.strikes++; blamesData || p.strikes >= strikesToGiveUp {
			w.replace(p)
			return true
		}
		p.refusedAt, p.notBefore = w.tick, now.Add(strikeInterval)
	default:
		if w.round.refusals++; w.round.refusals >= w.round.length(blamesData, patient) {
			w.endRound(now)
		}
	}
	p.refused, p.parked, p.witnessed = true, true, false
	return false
}

// patient reports whether later data should wait while an unexplained refusal is repeated.
// That would stall a lane which is known to get such refusals for its data.
func (w *Window[B]) patient() bool {
	return w.set.Strict && !w.overtaking() && w.first((*Piece[B]).suspect) == nil
}

// worthHalving reports whether to bisect a piece that has no witness. Most scouts
// are tried whole, or a long search would take many times the requests.
func (w *Window[B]) worthHalving(p *Piece[B], tooLarge bool) bool {
	if p.scout {
		return w.round.refusals < firstRound || tooLarge && p.Size > leafSize
	}
	return !w.full()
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
