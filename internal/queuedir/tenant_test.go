package queuedir

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
)

func TestTenantEncoding(t *testing.T) {
	t.Parallel()
	keys := NewTenantKeys([]string{"B", "a"})
	seen := map[string]bool{}
	for text, values := range map[string]map[string][]string{
		``:              nil,
		`a=""`:          {"a": {""}},
		`a=x`:           {"a": {"x"}},
		`b=x`:           {"b": {"x"}},
		`a=x,a=y`:       {"a": {"x", "y"}},
		`a=x,b=y`:       {"a": {"x"}, "b": {"y"}},
		`a="x,b=y"`:     {"a": {"x,b=y"}},
		`a="\x1b[2J\n"`: {"a": {"\x1b[2J\n"}},
	} {
		encoded, err := keys.Encode([]byte("stale"), client.NewMetadata(values))
		require.NoError(t, err)
		tenant := Tenant(encoded)
		assert.Equal(t, values, tenant.Metadata())
		assert.Equal(t, text, tenant.String())
		for _, name := range []string{tenant.Folder(), tenant.DeferredFolder()} {
			assert.True(t, isLaneName(name))
			assert.False(t, seen[name])
			seen[name] = true
		}
	}
}

func FuzzTenant(f *testing.F) {
	f.Add("\x01a\x01\x01x")
	f.Add("\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")
	f.Fuzz(func(t *testing.T, stored string) {
		assert.NotRegexp(t, `[\x00-\x1f\x7f]`, Tenant(stored).String())
	})
}

// Stored data is found by these names: the first 16 bytes of a SHA-256.
func TestLaneNamesNeverChange(t *testing.T) {
	t.Parallel()
	assert.Equal(t, "e3b0c44298fc1c149afbf4c8996fb924", Tenant("").Folder())
	assert.Equal(t, "82ffc2b3cdcaf99aa43d3554ebac2d8b", Tenant("").DeferredFolder())
}

func TestLongTenantIsRefused(t *testing.T) {
	t.Parallel()
	_, err := TenantKeys{"a"}.Encode(nil, client.NewMetadata(map[string][]string{"a": {strings.Repeat("x", MaxTenantSize)}}))
	assert.ErrorIs(t, err, ErrTenantSize)
}
