package destination

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"time"

	rpcstatus "google.golang.org/genproto/googleapis/rpc/status"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/otelcarrier/carrier/internal/reply"
)

// maxTerseReply is the longest plain text, such as "OK" or "accepted", that counts as an acknowledgement.
const maxTerseReply = 256

var pageTitle = regexp.MustCompile(`(?is)<title[^>]*>(.*?)</title>`)

// httpBody is a response's body, cut at maxReplySize.
type httpBody struct {
	mediaType string
	data      []byte
	broken    bool // it could not be read to its end
}

func readResponse(response *http.Response, hidden secrets) reply.Outcome {
	var body httpBody
	body.mediaType, _, _ = mime.ParseMediaType(response.Header.Get("Content-Type"))
	// The body of a 101 is the bare connection, and no deadline ends a read from it.
	if response.StatusCode != http.StatusSwitchingProtocols {
		var err error
		body.data, err = io.ReadAll(io.LimitReader(response.Body, maxReplySize))
		body.broken = err != nil
	}

	delivered := response.StatusCode/100 == 2
	var partial partialSuccess
	if delivered {
		if partial, delivered = body.acknowledgement(); delivered && partial == (partialSuccess{}) {
			return reply.Outcome{}
		}
	}
	if response.Request != nil {
		// This is the request as it went out, with the headers of auth extensions.
		hidden = hidden.withHeaders(response.Request.Header)
	}
	if delivered {
		return partial.outcome(hidden)
	}

	summary := strings.TrimSpace(fmt.Sprintf("HTTP %d %s", response.StatusCode, http.StatusText(response.StatusCode)))
	message, pause := body.refusal()
	verdict := httpVerdict(response.StatusCode, message)
	switch response.StatusCode / 100 {
	case 2:
		summary += ", but not an OTLP response"
	case 3:
		summary += ", not followed"
		message = response.Header.Get("Location")
	}
	return reply.Outcome{
		Verdict:    verdict,
		Status:     response.StatusCode,
		Reason:     hidden.reason(summary, message),
		RetryAfter: cmp.Or(retryAfter(response.Header), pause),
	}
}

// acknowledgement reads the body of a 2xx response, and reports whether it can be from an OTLP backend.
// It goes by the content first, because backends are careless with the content type.
func (b httpBody) acknowledgement() (partialSuccess, bool) {
	declared := b.mediaType == contentTypeProto || b.mediaType == contentTypeJSON
	switch {
	case len(b.data) == 0:
		return partialSuccess{}, declared || !b.broken
	case json.Valid(b.data):
		return parseJSONResponse(b.data), true
	case b.isPage():
		return partialSuccess{}, false
	}
	// A response starts with the tag of its only field. Text can parse as unknown fields by chance.
	const partialSuccessTag = 1<<3 | 2
	if partial, err := parseProtoResponse(b.data); err == nil && (declared || b.data[0] == partialSuccessTag) {
		return partial, true
	}
	if len(b.data) <= maxTerseReply && !b.broken {
		return partialSuccess{}, true
	}
	return partialSuccess{message: "the reply is not an OTLP response"}, declared
}

func (b httpBody) isPage() bool {
	if strings.Contains(b.mediaType, "html") && bytes.ContainsRune(b.data, '<') {
		return true
	}
	sniffed := http.DetectContentType(bytes.TrimPrefix(b.data, []byte("\uFEFF")))
	return strings.HasPrefix(sniffed, "text/html") || strings.HasPrefix(sniffed, "text/xml")
}

// refusal returns the message in a failure's body, and the pause that it asks for.
// OTLP prescribes a Status message, but proxies send pages and many backends send text.
func (b httpBody) refusal() (message string, pause time.Duration) {
	if b.isPage() {
		if title := pageTitle.FindSubmatch(b.data[:min(len(b.data), maxMessageSize)]); title != nil {
			return string(title[1]), 0
		}
	}
	var st rpcstatus.Status
	if proto.Unmarshal(b.data, &st) == nil && (st.GetMessage() != "" || len(st.GetDetails()) > 0) {
		return st.GetMessage(), retryDelay(status.FromProto(&st))
	}
	var jsonStatus struct {
		Message string `json:"message"`
	}
	if json.Unmarshal(b.data, &jsonStatus) == nil && jsonStatus.Message != "" {
		return jsonStatus.Message, 0
	}
	return string(b.data), 0
}

// retryAfter reads the Retry-After header: seconds or a date.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return boundedPause(time.Duration(seconds) * time.Second)
	}
	date, err := parseDate(value)
	if err != nil {
		return 0
	}
	// The date is by the backend's clock, which need not agree with ours.
	if now, err := parseDate(header.Get("Date")); err == nil {
		return boundedPause(date.Sub(now))
	}
	return boundedPause(time.Until(date))
}

// parseDate reads an HTTP date, also as written by servers that say UTC for GMT.
func parseDate(text string) (time.Time, error) {
	return http.ParseTime(strings.Replace(text, "UTC", "GMT", 1))
}
