package otlpwire

import (
	"runtime"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.uber.org/goleak"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func TestEncodeCountsAsCountDoes(t *testing.T) {
	g := newGenerator(0)
	for range 100 {
		for i, r := range []Request{EncodeTraces(g.traces()), EncodeMetrics(g.metrics()), EncodeLogs(g.logs()), must(EncodeProfiles(g.profiles()))} {
			assert.Equal(t, Signals[i], r.Signal)
			assert.Equal(t, r.Items, must(Count(r.Signal, r.Bytes)))
		}
	}
}

func bytesAllocated(f func()) int {
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	f()
	runtime.ReadMemStats(&after)
	return int(after.TotalAlloc - before.TotalAlloc)
}

func TestEncodeProfilesLeavesItsInputAlone(t *testing.T) {
	pd := pprofile.NewProfiles()
	attributes := pd.ResourceProfiles().AppendEmpty().Resource().Attributes()
	attributes.PutStr("key", "value")
	must(EncodeProfiles(pd))
	assert.Equal(t, map[string]any{"key": "value"}, attributes.AsRaw())
	assert.Zero(t, pd.Dictionary().StringTable().Len())
}

func TestEncodeProfilesThatPdataRefuses(t *testing.T) {
	const keyIndex = "\x18\x01"
	ld, err := new(plog.ProtoUnmarshaler).UnmarshalLogs([]byte(nested(1, nested(1, nested(1, nested(1, "both"), keyIndex)))))
	require.NoError(t, err)
	pd := pprofile.NewProfiles()
	resource := pd.ResourceProfiles().AppendEmpty()
	ld.ResourceLogs().At(0).Resource().CopyTo(resource.Resource())
	resource.ScopeProfiles().AppendEmpty().Profiles().AppendEmpty()

	_, err = EncodeProfiles(pd)
	assert.Error(t, err)
}

func TestProfileItems(t *testing.T) {
	pd := pprofile.NewProfiles()
	profiles := pd.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles()
	assertItems := func(want int) {
		t.Helper()
		r := must(EncodeProfiles(pd))
		assert.Equal(t, want, r.Items)
		assert.Equal(t, want, must(Count(Profiles, r.Bytes)))
	}
	assertItems(0)
	profiles.AppendEmpty()
	samples := profiles.AppendEmpty().Samples()
	assertItems(1)
	for range 3 {
		samples.AppendEmpty()
	}
	assertItems(3)
}
