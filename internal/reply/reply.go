// Package reply says what a backend's answer means, whatever protocol carried it.
package reply

import (
	"net/http"
	"time"
)

// Verdict is what a reply says about a request.
type Verdict uint8

// The verdicts.
const (
	// Delivered means that the backend took the request, except for Outcome.Rejected items.
	Delivered Verdict = iota
	// Unreachable means that nothing was sent: there is no connection, no credential or no running exporter.
	Unreachable
	// Unavailable is a reply that OTLP calls retryable, a wrong credential or address, or a
	// connection that broke under the request. It never costs data.
	Unavailable
	// TimedOut means that no reply came in time, perhaps because the request is big for the link.
	TimedOut
	// TooLarge is an explicit size error.
	TooLarge
	// Invalid blames the data: 400 or INVALID_ARGUMENT.
	Invalid
	// Failed is any other refusal, such as 500, INTERNAL or 403. Either side may be at fault.
	Failed
)

// Refusal reports whether the verdict can mean that the backend will never take the data.
func (v Verdict) Refusal() bool { return v == TooLarge || v == Invalid || v == Failed }

// Outcome is the result of one request.
type Outcome struct {
	Verdict Verdict
	// Reason is the reply in one line that is safe to log: bounded, escaped, free of secrets.
	// It is empty for a full delivery without a warning.
	Reason string
	// Status is the HTTP status of a failure, or what stands for its gRPC code, or 0.
	Status int
	// RetryAfter is the pause that the backend asked for, or 0.
	RetryAfter time.Duration
	// Rejected counts the items that a Delivered request lost to a partial success.
	Rejected int
}

// Kind sorts replies for operators. It is the Verdict, but for a few statuses that call for an action of their own.
type Kind uint8

// The kinds that are no Verdict.
const (
	Unauthenticated = Kind(Failed) + 1 + iota
	Forbidden
	Throttled
	Kinds // their number
)

// Kind returns the reply's kind.
func (o Outcome) Kind() Kind {
	switch {
	case o.Verdict == TooLarge: // gRPC says so with the code of a throttle
	case o.Status == http.StatusUnauthorized, o.Status == http.StatusProxyAuthRequired:
		return Unauthenticated
	case o.Status == http.StatusForbidden:
		return Forbidden
	case o.Status == http.StatusTooManyRequests:
		return Throttled
	}
	return Kind(o.Verdict)
}

func (k Kind) String() string {
	return [Kinds]string{"delivered", "unreachable", "unavailable", "timed_out", "too_large", "invalid", "failed", "unauthenticated", "forbidden", "throttled"}[k]
}
