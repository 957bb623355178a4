package backends

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// Prometheus is set up as each example's comment says, and then takes a backlog of two hours after newer data.
func TestPrometheusExamples(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"prometheus.yaml", "prometheus-remote-write.yaml"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			text, err := os.ReadFile(filepath.Join("..", "..", "examples", name))
			require.NoError(t, err)
			prometheus := newPrometheus(t)
			config := filepath.Join(prometheus.dir, "prometheus.yaml")
			require.NoError(t, os.WriteFile(config, regexp.MustCompile(`storage: .*`).Find(text), 0o600))
			prometheus.args[slices.Index(prometheus.args, "--config.file")+1] = config
			if flag := regexp.MustCompile(`--web[\w.-]+\w`).FindString(string(text)); !slices.Contains(prometheus.args, flag) {
				prometheus.args = append(prometheus.args, flag)
			}

			r := newRig(t, collector.Config{
				Flags:   []string{"--config", "yaml:" + strings.ReplaceAll(string(text), "http://prometheus.example.com:9090", prometheus.url)},
				Signals: []telemetry.Signal{},
				Extra:   settings{"receivers::otlp::protocols::http::endpoint": "127.0.0.1:0"},
			})
			sent, now := items{}, time.Now()
			r.start()
			r.send(telemetry.Once(scrapes(t, sent, now.Add(-2*time.Hour))...))
			r.kill()

			prometheus.up()
			writeSample(t, prometheus, now)
			r.start()
			r.deliver()
			// The examples translate names in Prometheus's usual way, so samples are matched by time and value.
			requireSame(t, withoutNames(sent), withoutNames(storedSamples(prometheus)))
		})
	}
}

// withoutNames describes samples by their time, their value and how many others have both.
func withoutNames(samples items) items {
	described, seen := items{}, map[string]int{}
	for sample := range samples {
		words := strings.Fields(sample)
		key := words[0] + " " + words[len(words)-1]
		seen[key]++
		described[key+" #"+strconv.Itoa(seen[key])] = true
	}
	return described
}
