package destination

import (
	"cmp"
	"context"
	"net/http"
	"regexp"
	"strconv"
	"time"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/internal/reply"
)

// maxRetryAfter caps the pause that a backend can ask for, so that one wild reply cannot park a lane.
const maxRetryAfter = 10 * time.Minute

// sizeError matches how servers say that a whole request is too large. It leaves out a bare
// "too large", which is also said of headers, timestamps and traces, where splitting does not help.
var sizeError = regexp.MustCompile(`(?i)` +
	`message (after decompression )?larger than max` + // gRPC in Go and C++
	`|message exceeds (the )?maximum` + // gRPC in Java and .NET
	`|(message|message length|request|body|entity|payload|content|record.list)( is| was)?.too.(large|big)` + // Rust, HTTP, Kafka
	`|(decompressed|decoded|window) size exceed` + // zstd and snappy in the Collector
	`|too big (data size|(un)?packed request|request)`, // VictoriaMetrics
)

// quotedHTTPStatus finds an HTTP status in the text of an error.
var quotedHTTPStatus = regexp.MustCompile(`(?:` +
	`HTTP status code received from server:` + // a proxy that answered in place of a gRPC server
	`|responded with HTTP Status Code` + // the otlp_http exporter
	`|\(http status` + // prometheus_remote_write
	`|HTTP "[^"]*"` + // splunk_hec
	`) (\d{3})`)

func isSizeError(message string) bool { return sizeError.MatchString(clip(message)) }

// httpVerdict judges an HTTP reply that is not a delivery.
func httpVerdict(code int, message string) reply.Verdict {
	switch code {
	case http.StatusUnauthorized, http.StatusNotFound, http.StatusMethodNotAllowed, http.StatusProxyAuthRequired,
		http.StatusUnsupportedMediaType, http.StatusTooManyRequests:
		return reply.Unavailable
	}
	switch {
	case code < http.StatusBadRequest:
		return reply.Unavailable
	case code == http.StatusRequestEntityTooLarge, isSizeError(message):
		return reply.TooLarge
	case code == http.StatusBadGateway, code == http.StatusServiceUnavailable, code == http.StatusGatewayTimeout:
		return reply.Unavailable
	case code == http.StatusRequestTimeout:
		return reply.TimedOut
	case code == http.StatusBadRequest:
		return reply.Invalid
	default:
		return reply.Failed
	}
}

// quotedStatus returns the HTTP status that a gRPC status quotes, or 0.
func quotedStatus(st *status.Status) (code int) {
	if match := quotedHTTPStatus.FindStringSubmatch(clip(st.Message())); match != nil {
		code, _ = strconv.Atoi(match[1])
	}
	return code
}

// statusOfCode has the gRPC codes that reply.Kind tells apart.
var statusOfCode = map[codes.Code]int{
	codes.Unauthenticated: http.StatusUnauthorized, codes.PermissionDenied: http.StatusForbidden, codes.ResourceExhausted: http.StatusTooManyRequests,
}

func httpStatus(st *status.Status) int { return cmp.Or(quotedStatus(st), statusOfCode[st.Code()]) }

// grpcVerdict judges a gRPC status other than OK.
func grpcVerdict(st *status.Status) reply.Verdict {
	if code := quotedStatus(st); code != 0 {
		return httpVerdict(code, st.Message())
	}
	if isSizeError(st.Message()) {
		return reply.TooLarge
	}
	switch st.Code() {
	case codes.Canceled, codes.DeadlineExceeded, codes.Aborted, codes.OutOfRange, codes.Unavailable, codes.DataLoss,
		codes.ResourceExhausted, codes.Unauthenticated, codes.Unimplemented, codes.NotFound:
		return reply.Unavailable
	case codes.InvalidArgument:
		return reply.Invalid
	default:
		return reply.Failed
	}
}

// retryDelay returns the pause that st asks for, or 0.
func retryDelay(st *status.Status) time.Duration {
	for _, detail := range st.Details() {
		if info, ok := detail.(*errdetails.RetryInfo); ok {
			return boundedPause(info.GetRetryDelay().AsDuration())
		}
	}
	return 0
}

func boundedPause(pause time.Duration) time.Duration { return min(max(pause, 0), maxRetryAfter) }

// pastDeadline asks the clock, because a peer that knows the deadline can act on it before ctx does.
func pastDeadline(ctx context.Context) bool {
	deadline, ok := ctx.Deadline()
	return ok && !time.Now().Before(deadline)
}
