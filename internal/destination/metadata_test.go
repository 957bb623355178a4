package destination

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestValidateMetadataKey(t *testing.T) {
	for _, key := range []string{"X-Scope-OrgID", "tenant_id", "a.b", "authorization", "trace-bin"} {
		require.NoError(t, ValidateMetadataKey(key))
	}
	for _, key := range []string{"", "a b", "a\nb", ":path", "é", "Content-Type", "content-encoding", "Host", "grpc-timeout", "te"} {
		assert.Error(t, ValidateMetadataKey(key), key)
	}
}

func TestEscapedValuesAreLegalAndDistinct(t *testing.T) {
	huge := strings.Repeat("é", 4096)
	values := []string{
		"", "a", " a", "a ", "a\t", "a\n", "a%0A", "UTF-8''a%0A", "a+b\n", "a b\n", "é", "\x00", "\xff", "50%",
		strings.Repeat("t", 4096), strings.Repeat("\n", 4096), huge + "1", huge + "2",
	}
	for _, syntax := range []headerSyntax{grpcSyntax, httpSyntax} {
		seen := map[string]bool{}
		for _, value := range values {
			escaped := syntax.escape("tenant", []string{value})[0]
			assert.True(t, syntax.legalValue("tenant", escaped), "%q", escaped)
			assert.Equal(t, strings.TrimSpace(escaped), escaped)
			assert.Less(t, len(escaped), maxHeaderSize)
			assert.False(t, seen[escaped], "%q", escaped)
			seen[escaped] = true
		}
		assert.True(t, seen["50%"], "a legal value is left alone")
	}
}
