package destination

import (
	"cmp"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/config/configopaque"
)

const (
	// maxMessageSize is how much of a backend's message is looked at.
	maxMessageSize = 16 << 10
	// maxReasonSize is how much of it, once escaped, is kept.
	maxReasonSize = 512
	// A secret shorter than this is hidden only where it is a whole word, or a tenant "a" would garble the text.
	shortSecret = 8

	redacted = "[REDACTED]"
)

var (
	urlCredentials = regexp.MustCompile(`://[^\s/"]*@`)
	urlQuery       = regexp.MustCompile(`(/[^\s"?]*\?)[^\s"]+`)
	bearerToken    = regexp.MustCompile(`\b(Bearer) [\w.~+/=-]{16,}`)
)

// secrets are the strings to keep out of a Reason: backends quote the credentials that they refuse.
// The methods that add to a list leave it unchanged, so concurrent sends can share one.
type secrets []string

func headerSecrets(headers configopaque.MapList) secrets {
	var s secrets
	for _, value := range headers.Iter {
		s = append(s, string(value))
	}
	return s
}

func (s secrets) with(values ...string) secrets { return append(slices.Clip(s), values...) }

func (s secrets) withHeaders(headers map[string][]string) secrets {
	for key, values := range headers {
		if !isProtocolHeader(strings.ToLower(key)) {
			s = s.with(values...)
		}
	}
	return s
}

func (s secrets) withURL(u *url.URL) secrets {
	password, _ := u.User.Password()
	return s.with(u.User.Username(), password, u.RawQuery).withHeaders(u.Query())
}

// reason joins our own summary and someone else's message into a line that is safe to log.
func (s secrets) reason(summary, message string) string {
	message = strings.Join(strings.Fields(s.hide(clip(message))), " ")
	if message == "" {
		return summary
	}
	var line strings.Builder
	for _, r := range message {
		if line.Len() >= maxReasonSize {
			line.WriteString("...")
			break
		}
		if strconv.IsPrint(r) {
			line.WriteRune(r)
		} else {
			line.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		}
	}
	return summary + ": " + line.String()
}

func (s secrets) hide(text string) string {
	var forms []string
	for _, secret := range s {
		secret = strings.TrimSpace(secret)
		quoted := strconv.Quote(secret)
		// The token of "Bearer token" is a secret without its scheme too.
		_, token, _ := strings.Cut(secret, " ")
		forms = append(forms, secret, quoted[1:len(quoted)-1], token)
	}
	// Longest first, so that a secret inside another does not leave the rest of that one showing.
	slices.SortFunc(forms, func(a, b string) int { return cmp.Or(len(b)-len(a), cmp.Compare(a, b)) })
	for _, form := range slices.Compact(forms) {
		if len(form) >= shortSecret {
			text = strings.ReplaceAll(text, form, redacted)
		} else if form != "" {
			text = hideWord(text, form)
		}
	}
	text = urlCredentials.ReplaceAllString(text, "://")
	text = urlQuery.ReplaceAllString(text, "${1}"+redacted)
	return bearerToken.ReplaceAllString(text, "${1} "+redacted)
}

// hideWord hides word wherever no letter or digit touches it.
func hideWord(text, word string) string {
	alphanumeric := func(i int) bool {
		if i < 0 || i >= len(text) {
			return false
		}
		c := text[i]
		return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' || 'A' <= c && c <= 'Z'
	}
	var out strings.Builder
	for i := 0; i < len(text); {
		if strings.HasPrefix(text[i:], word) && !alphanumeric(i-1) && !alphanumeric(i+len(word)) {
			out.WriteString(redacted)
			i += len(word)
		} else {
			out.WriteByte(text[i])
			i++
		}
	}
	return out.String()
}

func clip(message string) string { return message[:min(len(message), maxMessageSize)] }
