package destination

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestReason(t *testing.T) {
	hidden := secrets{"Token sesame-sesame", "a", "", "line\nbreak", "sesame-sesame-longer"}
	for message, want := range map[string]string{
		"two\r\nlines":                       "two lines",
		"\x1b[2Jclear \u202e é \xff":         `\x1b[2Jclear \u202e é ` + "\uFFFD",
		"key=sesame-sesame!":                 "key=[REDACTED]!",
		"key=sesame-sesame-longer":           "key=[REDACTED]",
		`tenant "a" was banned`:              `tenant "[REDACTED]" was banned`,
		`tenant "line\nbreak"`:               `tenant "[REDACTED]"`,
		`Post "https://me:pw@h/p?k=v": EOF`:  `Post "https://h/p?[REDACTED]": EOF`,
		"refused Bearer 0123456789abcdef.ab": "refused Bearer [REDACTED]",
		strings.Repeat("x", 1<<20):           strings.Repeat("x", maxReasonSize) + "...",
	} {
		assert.Equal(t, "HTTP 400: "+want, hidden.reason("HTTP 400", message))
	}
	assert.Equal(t, "HTTP 400", hidden.reason("HTTP 400", "\n"))
}
