package queuedir

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestCredentialsAreShownAsHashes(t *testing.T) {
	t.Parallel()
	for _, key := range []string{
		"authorization", "proxy-authorization", "cookie", "x-api-key", "apikey", "dd-api-key", "x-sf-token", "x-honeycomb-team",
		"x-client-secret", "x-password", "uptrace-dsn", "x-goog-iap-jwt-assertion", "x-amz-security-token",
	} {
		assert.Equal(t, "sha256:f52fbd32b2b3", ShownValue(key, "hunter2"), key) // printf hunter2 | sha256sum
	}
	assert.NotContains(t, ShownValue("x-upstream", "Bearer hunter2"), "hunter2")
	for _, key := range []string{"x-scope-orgid", "x-tenant", "accountid", "kafka.topic", "region"} {
		assert.Equal(t, "basic-plan", ShownValue(key, "basic-plan"), key)
	}
}
