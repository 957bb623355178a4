package engine

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/client"
)

// Tenant is one combination of metadata_keys values, in the form that is stored with its
// data. It names its keys, so it outlives a change of the setting. It is empty without metadata.
type Tenant string

// maxTenantSize is twice what common proxies allow for a header.
const maxTenantSize = 16 << 10

// appendTenant encodes the values of keys, which are lower-case and sorted.
func appendTenant(b []byte, keys []string, metadata client.Metadata) []byte {
	text := func(s string) { b = append(binary.AppendUvarint(b, uint64(len(s))), s...) }
	for _, key := range keys {
		values := metadata.Get(key)
		if len(values) == 0 {
			continue
		}
		text(key)
		b = binary.AppendUvarint(b, uint64(len(values)))
		for _, value := range values {
			text(value)
		}
	}
	return b
}

// Metadata returns the tenant's values by key.
func (t Tenant) Metadata() map[string][]string {
	if t == "" {
		return nil
	}
	rest := []byte(t)
	// No length or count can exceed the bytes that are left, whatever the bytes say.
	number := func() int {
		v, n := binary.Uvarint(rest)
		rest = rest[min(max(n, 1), len(rest)):]
		return int(min(v, uint64(len(rest))))
	}
	text := func() string {
		n := number()
		s := string(rest[:n])
		rest = rest[n:]
		return s
	}
	metadata := map[string][]string{}
	for len(rest) > 0 {
		key := text()
		for range number() {
			metadata[key] = append(metadata[key], text())
		}
	}
	return metadata
}

// String returns `key=value` pairs that are safe for a log or a terminal: all but plain words are quoted.
func (t Tenant) String() string {
	quote := func(s string) string {
		if quoted := strconv.Quote(s); s == "" || len(quoted) != len(s)+2 || strings.ContainsAny(s, " ,=") {
			return quoted
		}
		return s
	}
	var pairs []string
	metadata := t.Metadata()
	for _, key := range slices.Sorted(maps.Keys(metadata)) {
		for _, value := range metadata[key] {
			pairs = append(pairs, quote(key)+"="+quote(value))
		}
	}
	return strings.Join(pairs, ",")
}

// folder names the directory of the tenant's log. None of the tenant's own text reaches a path.
func (t Tenant) folder() string {
	sum := sha256.Sum256([]byte(t))
	return hex.EncodeToString(sum[:folderBytes])
}

const folderBytes = 16
