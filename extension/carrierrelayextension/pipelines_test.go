package carrierrelayextension

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/confmap"
)

func parse(t *testing.T, text string) *confmap.Conf {
	t.Helper()
	retrieved, err := confmap.NewRetrievedFromYAML([]byte(text))
	require.NoError(t, err)
	conf, err := retrieved.AsConf()
	require.NoError(t, err)
	return conf
}

func TestNoComponentIsSkippedInSilence(t *testing.T) {
	for pipelines, want := range map[string]string{
		"logs: {receivers: [nop], exporters: [carrier]}":                                         "",
		"logs: {receivers: [otlp], processors: [memory_limiter/a], exporters: [carrier, debug]}": "",
		"logs: {receivers: [nop], processors: [redaction], exporters: [carrier/other, debug]}":   "",
		"logs: {receivers: [nop], processors: [memory_limiter, batch], exporters: [carrier]}":    "processor batch, which the pipeline logs",
		"logs: {receivers: [nop, nop/2], exporters: [carrier, debug]}":                           "debug in the pipeline logs would get nothing",

		"logs: {receivers: [nop], exporters: [carrier]}, " +
			"traces/b: {receivers: [otlp], processors: [redaction], exporters: [carrier]}": "processor redaction, which the pipeline traces/b",
		"logs/in: {receivers: [nop], processors: [redaction], exporters: [forward]}, " +
			"logs/out: {receivers: [forward], exporters: [carrier]}": "processor redaction, which the pipeline logs/in",
		"logs/in: {receivers: [nop], exporters: [forward]}, logs/out: {receivers: [forward], exporters: [carrier, debug]}":  "forward in the pipeline logs/in",
		"logs/in: {receivers: [otlp], exporters: [forward]}, logs/out: {receivers: [forward], exporters: [carrier, debug]}": "",
		// A receiver and an exporter of the same name are not connected.
		"logs/in: {receivers: [otlp], processors: [redaction], exporters: [kafka]}, logs/out: {receivers: [kafka], exporters: [carrier]}": "",
	} {
		conf := parse(t, "{connectors: {forward: , count: {spans: {}}}, service: {pipelines: {"+pipelines+"}}}")
		err := checkPipelines(conf, component.MustNewID("carrier"))
		if want == "" {
			assert.NoError(t, err, pipelines)
		} else {
			assert.ErrorContains(t, err, want, pipelines)
			assert.ErrorContains(t, err, "give the relay an exporter of its own", pipelines)
		}
	}
}
