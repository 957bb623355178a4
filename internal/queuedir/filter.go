package queuedir

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// Filter is an operator's choice of batches. A batch must match each field that is set.
type Filter struct {
	Signals     []otlpwire.Signal
	Tenants     []string  // as an operator may name them; see Tenant.isCalled
	Before      time.Time // the batch's newest item was accepted before then
	DeadLetters bool      // the dead letters, instead of the queued data
}

// HasSignal reports whether batches of a signal can match.
func (f Filter) HasSignal(signal otlpwire.Signal) bool {
	return len(f.Signals) == 0 || slices.Contains(f.Signals, signal)
}

// HasTenant reports whether batches of a tenant can match.
func (f Filter) HasTenant(tenant Tenant) bool {
	return len(f.Tenants) == 0 || slices.ContainsFunc(f.Tenants, tenant.isCalled)
}

// Matches reports whether a batch is chosen.
func (f Filter) Matches(b logstore.Meta) bool {
	return f.HasSignal(otlpwire.Signal(b.Signal)) && f.HasTenant(Tenant(b.Key)) && (f.Before.IsZero() || time.Unix(0, b.Newest).Before(f.Before))
}

// noTenant is the label of data that came with none of the metadata_keys.
const noTenant = "(none)"

// Label is String, but never empty.
func (t Tenant) Label() string { return cmp.Or(t.String(), noTenant) }

// isCalled reports whether name is one of a tenant's values, as it was sent or as it is shown,
// with or without its key, or the tenant's label.
func (t Tenant) isCalled(name string) bool {
	if name == noTenant { // a client can send this as a value, which then needs its key
		return t.Label() == noTenant
	}
	namedKey, namedValue, paired := strings.Cut(name, "=")
	for key, values := range t.Metadata() {
		for _, value := range values {
			forms := []string{value, ShownValue(key, value)}
			if slices.Contains(forms, name) || paired && strings.EqualFold(namedKey, key) && slices.Contains(forms, namedValue) {
				return true
			}
		}
	}
	return name == t.Label()
}
