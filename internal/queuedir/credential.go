package queuedir

import (
	"crypto/sha256"
	"fmt"
	"regexp"
)

// Hiding a harmless value costs little, so these are generous. Honeycomb's API key has a name that gives no hint.
var (
	credentialKey = regexp.MustCompile(
		`(?i)auth|token|secret|key|passw|passphrase|pwd|credential|cookie|session|signature|assertion|jwt|bearer|license|dsn|honeycomb-team`)
	credentialValue = regexp.MustCompile(`(?i)^\s*(bearer|basic|splunk|api-?(key|token)) `)
)

// ShownValue returns what metrics, logs and carrierctl may show of a metadata value: a short hash if it looks like a credential.
func ShownValue(key, value string) string {
	if !credentialKey.MatchString(key) && !credentialValue.MatchString(value) {
		return value
	}
	sum := sha256.Sum256([]byte(value))
	return fmt.Sprintf("sha256:%x", sum[:6])
}
