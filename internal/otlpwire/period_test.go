package otlpwire

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

func TestPeriodIsThatOfTheFirstResource(t *testing.T) {
	request := func(host string, written, observed pcommon.Timestamp) []byte {
		ld := plog.NewLogs()
		resource := ld.ResourceLogs().AppendEmpty()
		resource.Resource().Attributes().PutStr("host.name", host)
		line := resource.ScopeLogs().AppendEmpty().LogRecords().AppendEmpty()
		line.SetTimestamp(written)
		line.SetObservedTimestamp(observed)
		line.Body().SetStr("text")
		return bytes.Clone(EncodeLogs(ld).Bytes)
	}
	a, b := SamplePeriod(Logs, request("a", 5, 90)).Resource, SamplePeriod(Logs, request("b", 5, 90)).Resource
	assert.NotEqual(t, a, b)
	assert.Equal(t, Period{a, 5, 8}, SamplePeriod(Logs, request("a", 5, 90), request("a", 6, 90), request("a", 8, 90), request("b", 70, 90)))
	assert.Equal(t, Period{b, 3, 90}, SamplePeriod(Logs, request("b", 0, 90), request("b", 3, 0), request("b", 0, 0)))
	assert.Zero(t, SamplePeriod(Logs, request("a", 0, 0), request("a", 5, 0)))

	whole := request("a", 5, 90)
	for end := range whole {
		assert.Zero(t, SamplePeriod(Logs, whole[:end]), "cut at %d", end)
	}
}
