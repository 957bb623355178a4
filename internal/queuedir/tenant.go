package queuedir

import (
	"crypto/sha256"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"go.opentelemetry.io/collector/client"
)

// Tenant is one combination of metadata_keys values, in the form that is stored with its
// data. It names its keys, so it outlives a change of the setting. It is empty without metadata.
type Tenant string

// MaxTenantSize is twice what common proxies allow for a header.
const MaxTenantSize = 16 << 10

// ErrTenantSize means that a request's tenant is longer than MaxTenantSize.
var ErrTenantSize = fmt.Errorf("the values of metadata_keys are longer than the limit of %d bytes", MaxTenantSize)

// TenantKeys is metadata_keys in lower case and sorted, so that a tenant does not depend on how they are written.
type TenantKeys []string

// NewTenantKeys takes metadata_keys as the config has them.
func NewTenantKeys(configured []string) (keys TenantKeys) {
	for _, key := range configured {
		keys = append(keys, strings.ToLower(key))
	}
	slices.Sort(keys)
	return keys
}

// Encode returns the bytes of a client's Tenant. It reuses buffer, so looking a tenant up need not allocate.
func (keys TenantKeys) Encode(buffer []byte, metadata client.Metadata) ([]byte, error) {
	b := buffer[:0]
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
	if len(b) > MaxTenantSize {
		return nil, ErrTenantSize
	}
	return b, nil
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

// String returns `key=value` pairs that are safe for a log or a terminal: credentials are hashed,
// and all but plain words are quoted.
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
			pairs = append(pairs, quote(key)+"="+quote(ShownValue(key, value)))
		}
	}
	return strings.Join(pairs, ",")
}

// Folder names the directory of the tenant's log. None of the tenant's own text reaches a path.
func (t Tenant) Folder() string { return laneName(string(t)) }

// DeferredFolder names the directory of the tenant's second log, for data that waits while the rest flows.
// No tenant starts with the prefix, which would be a key without values, so no Folder has the same name.
func (t Tenant) DeferredFolder() string { return laneName("\x08deferred\x00" + string(t)) }

// laneNameBytes is how much of a hash names a log.
const laneNameBytes = 16

func laneName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:laneNameBytes])
}

func isLaneName(name string) bool {
	sum, err := hex.DecodeString(name)
	return err == nil && len(sum) == laneNameBytes
}
