package destination

import (
	"context"
	"crypto/sha256"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/config/configopaque"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"golang.org/x/net/http/httpguts"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// maxHeaderSize bounds one key's values. nginx, and gRPC servers in Java and C++, refuse
	// headers from 8 KiB on, and would do so on every attempt.
	maxHeaderSize = 7 << 10
	// escapeMark starts a percent-encoded value, as in RFC 8187.
	escapeMark = "UTF-8''"
)

// protocolHeaders belong to HTTP, gRPC or OTLP, as do all that start with "grpc-".
var protocolHeaders = []string{
	"accept-encoding", "connection", "content-encoding", "content-length", "content-type", "expect", "host",
	"keep-alive", "proxy-authorization", "proxy-connection", "te", "trailer", "transfer-encoding", "upgrade",
	"user-agent", strings.ToLower(pprofileotlp.DevelopmentVersionHeader),
}

// ValidateMetadataKey says why key, in any letter case, cannot be sent on as a header.
func ValidateMetadataKey(key string) error {
	lower := strings.ToLower(key)
	if !grpcSyntax.legalKey(lower) {
		return fmt.Errorf("%q is not a header name: use letters, digits, '-', '_' and '.'", key)
	}
	if isProtocolHeader(lower) {
		return fmt.Errorf("%q is a header that the protocol sets: use a key of your own, such as x-scope-orgid", key)
	}
	return nil
}

func isProtocolHeader(lowerKey string) bool {
	return strings.HasPrefix(lowerKey, "grpc-") || slices.Contains(protocolHeaders, lowerKey)
}

// headerSyntax says which headers a transport can carry. Keys are in lower case.
type headerSyntax struct {
	legalKey   func(key string) bool
	legalValue func(key, value string) bool
}

var (
	grpcSyntax = headerSyntax{
		legalKey: func(key string) bool {
			return key != "" && strings.Trim(key, "abcdefghijklmnopqrstuvwxyz0123456789-_.") == ""
		},
		legalValue: func(key, value string) bool {
			return strings.HasSuffix(key, "-bin") || !strings.ContainsFunc(value, func(r rune) bool { return r < ' ' || r > '~' })
		},
	}
	httpSyntax = headerSyntax{
		legalKey:   httpguts.ValidHeaderFieldName,
		legalValue: func(_, value string) bool { return httpguts.ValidHeaderFieldValue(value) },
	}
)

// headers returns what req adds to the configured headers, by lower-case key.
func (s headerSyntax) headers(req Request, configured configopaque.MapList) map[string][]string {
	if len(req.Metadata) == 0 && req.Signal != otlpwire.Profiles {
		return nil
	}
	headers := make(map[string][]string, len(req.Metadata))
	for key, values := range req.Metadata {
		isConfigured := slices.ContainsFunc(configured, func(h configopaque.Pair) bool { return strings.EqualFold(h.Name, key) })
		if !isConfigured && ValidateMetadataKey(key) == nil {
			headers[key] = s.escape(key, values)
		}
	}
	if req.Signal == otlpwire.Profiles {
		headers[strings.ToLower(pprofileotlp.DevelopmentVersionHeader)] = []string{profilesVersion}
	}
	return headers
}

// escape makes values fit for a header, and keeps distinct ones distinct. A value that would arrive
// intact is left alone, any other is percent-encoded, and values too long are replaced by their digest.
func (s headerSyntax) escape(key string, values []string) []string {
	escaped := make([]string, len(values))
	size := 0
	for i, value := range values {
		trimmedOnTheWay := !strings.HasSuffix(key, "-bin") && strings.Trim(value, " \t") != value
		if !s.legalValue(key, value) || trimmedOnTheWay || strings.HasPrefix(value, escapeMark) {
			value = escapeMark + strings.ReplaceAll(url.QueryEscape(value), "+", "%20")
		}
		escaped[i] = value
		size += len(key) + len(value)
	}
	if size > maxHeaderSize {
		// No percent-encoded value holds a colon.
		return []string{fmt.Sprintf("%ssha256:%x", escapeMark, sha256.Sum256(fmt.Appendf(nil, "%q", values)))}
	}
	return escaped
}

// withClientInfo shows the lane's metadata to extensions and exporters, as a receiver would.
func withClientInfo(ctx context.Context, metadata map[string][]string) context.Context {
	if len(metadata) == 0 {
		return ctx
	}
	return client.NewContext(ctx, client.Info{Metadata: client.NewMetadata(metadata)})
}
