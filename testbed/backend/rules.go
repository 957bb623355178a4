package backend

import (
	"context"
	"net/http"
	"slices"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"

	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// Refusal is a failure in the terms of both protocols.
type Refusal struct {
	Code       codes.Code
	Status     int
	Message    string
	RetryAfter time.Duration // if set, sent as RetryInfo or Retry-After
}

// Common refusals.
var (
	Unavailable     = Refusal{Code: codes.Unavailable, Status: http.StatusServiceUnavailable, Message: "try again later"}
	Throttled       = Refusal{Code: codes.ResourceExhausted, Status: http.StatusTooManyRequests, Message: "slow down", RetryAfter: time.Second}
	TooLarge        = Refusal{Code: codes.ResourceExhausted, Status: http.StatusRequestEntityTooLarge, Message: "request too large"}
	BadRequest      = Refusal{Code: codes.InvalidArgument, Status: http.StatusBadRequest, Message: "bad request"}
	Unauthenticated = Refusal{Code: codes.Unauthenticated, Status: http.StatusUnauthorized, Message: "token expired"}
	Internal        = Refusal{Code: codes.Internal, Status: http.StatusInternalServerError, Message: "internal error"}
)

// Saying returns the refusal with another message.
func (r Refusal) Saying(message string) *Refusal {
	r.Message = message
	return &r
}

// A Rule may delay a request, and refuses it or returns nil. The context ends when the client goes away.
type Rule func(context.Context, Request) *Refusal

func apply(ctx context.Context, rules []Rule, request Request) *Refusal {
	for _, rule := range rules {
		if refusal := rule(ctx, request); refusal != nil {
			return refusal
		}
	}
	return nil
}

// Refuse refuses every request.
func Refuse(refusal Refusal) Rule {
	return func(context.Context, Request) *Refusal { return &refusal }
}

// Slow delays each request. One whose client leaves meanwhile is not delivered.
func Slow(delay time.Duration) Rule {
	return func(ctx context.Context, _ Request) *Refusal { return await(ctx, time.After(delay)) }
}

// Hold keeps requests waiting until release is closed.
func Hold(release <-chan struct{}) Rule {
	return func(ctx context.Context, _ Request) *Refusal { return await(ctx, release) }
}

// Hang never answers.
func Hang() Rule { return Hold(nil) }

func await[T time.Time | struct{}](ctx context.Context, event <-chan T) *Refusal {
	select {
	case <-event:
		return nil
	case <-ctx.Done():
		return &Unavailable
	}
}

// Capacity takes so many items a second, first come first served, and keeps the rest waiting.
func Capacity(itemsPerSecond int) Rule {
	limiter := rate.NewLimiter(rate.Limit(itemsPerSecond), max(1, itemsPerSecond/20))
	return func(ctx context.Context, request Request) *Refusal {
		// A reservation cannot exceed the burst, so a large request makes several at once.
		var wait time.Duration
		for left := len(request.IDs); left > 0; left -= limiter.Burst() {
			wait = limiter.ReserveN(time.Now(), min(left, limiter.Burst())).Delay()
		}
		return await(ctx, time.After(wait))
	}
}

// Throttle answers [Throttled] above so many requests a second.
func Throttle(requestsPerSecond int) Rule {
	limiter := rate.NewLimiter(rate.Limit(requestsPerSecond), requestsPerSecond)
	return When(func(Request) bool { return !limiter.Allow() }, Refuse(Throttled))
}

// When applies rules to the requests that match.
func When(match func(Request) bool, rules ...Rule) Rule {
	return func(ctx context.Context, request Request) *Refusal {
		if !match(request) {
			return nil
		}
		return apply(ctx, rules, request)
	}
}

// LargerThan matches requests of more than size bytes after decompression.
func LargerThan(size int) func(Request) bool {
	return func(r Request) bool { return r.Size > size }
}

// Holding matches requests that hold an item.
func Holding(id telemetry.ID) func(Request) bool {
	return func(r Request) bool { return slices.Contains(r.IDs, id) }
}

// WithHeader matches requests by a header, such as a tenant's.
func WithHeader(key, value string) func(Request) bool {
	return func(r Request) bool { return r.Header.Get(key) == value }
}
