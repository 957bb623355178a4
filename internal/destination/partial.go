package destination

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// maxReplySize bounds a reply's body after decompression. It is gRPC's default, used for HTTP too.
const maxReplySize = 4 << 20

// partialSuccess is all that an export response holds. The zero value is a full delivery.
type partialSuccess struct {
	rejected int64
	message  string
}

// parseProtoResponse reads the response of any signal: they differ only in the names of their fields.
func parseProtoResponse(body []byte) (partialSuccess, error) {
	if len(body) == 0 {
		return partialSuccess{}, nil
	}
	response := ptraceotlp.NewExportResponse()
	if err := response.UnmarshalProto(body); err != nil {
		return partialSuccess{}, err
	}
	return partialSuccess{response.PartialSuccess().RejectedSpans(), response.PartialSuccess().ErrorMessage()}, nil
}

// parseJSONResponse reads the response of any signal, in either spelling that protobuf's JSON allows.
// Whatever else a backend puts in its JSON says nothing of rejected items, and is passed over.
func parseJSONResponse(body []byte) partialSuccess {
	var response struct {
		Camel map[string]json.RawMessage `json:"partialSuccess"`
		Snake map[string]json.RawMessage `json:"partial_success"`
	}
	_ = json.Unmarshal(body, &response)
	if response.Camel == nil {
		response.Camel = response.Snake
	}
	var partial partialSuccess
	for name, value := range response.Camel {
		switch {
		case strings.HasPrefix(name, "rejected"):
			var count json.Number // quoted or not
			_ = json.Unmarshal(value, &count)
			n, _ := count.Int64()
			partial.rejected = cmp.Or(n, partial.rejected)
		case name == "errorMessage", name == "error_message":
			_ = json.Unmarshal(value, &partial.message)
		}
	}
	return partial
}

func (p partialSuccess) outcome(hidden secrets) reply.Outcome {
	switch {
	case p.rejected > 0:
		return reply.Outcome{
			Rejected: int(min(p.rejected, math.MaxInt32)),
			Reason:   hidden.reason(fmt.Sprintf("partial success, %d rejected", p.rejected), p.message),
		}
	case p.message != "":
		return reply.Outcome{Reason: hidden.reason("delivered with a warning", p.message)}
	default:
		return reply.Outcome{}
	}
}

// rejectedSamples converts a count of rejected profiles to samples, which are the items of that signal.
// A reply does not say which profiles it means, so the result is an estimate unless it means them all.
func rejectedSamples(codec otlpwire.Codec, body []byte, rejectedProfiles int) int {
	// The backend has just read this body. If it cannot be read here, it counts as one sample for each profile.
	switch codec {
	case otlpwire.Gzip:
		if r, err := gzip.NewReader(bytes.NewReader(body)); err == nil {
			body, _ = io.ReadAll(r)
		}
	case otlpwire.Zstd:
		body, _ = zstd.DecodeTo(nil, body)
	default:
	}
	sent, err := new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(body)
	if err != nil {
		return rejectedProfiles
	}
	profiles := max(sent.ProfileCount(), rejectedProfiles)
	return max(1, int(int64(sent.SampleCount())*int64(rejectedProfiles)/int64(profiles)))
}
