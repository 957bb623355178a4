package backends

import (
	"fmt"
	"testing"
	"time"

	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// A Kafka consumer that was killed reads again from its last commit. Prometheus refuses that run of repeats,
// and would refuse the new samples behind it too if any of a later scrape went first.
func TestPrometheusGetsNewSamplesBehindARunOfRepeats(t *testing.T) {
	t.Parallel()
	// Kafka hands over one partition after another, and a partition holds some of the sources.
	for _, c := range []struct{ repeats, partitions int }{{3, 1}, {7, 1}, {12, 1}, {20, 1}, {30, 1}, {7, 3}, {12, 3}, {20, 3}, {12, 8}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			t.Parallel()
			prometheus := newPrometheus(t)
			r := newPrometheusRig(t, prometheus.url)
			sent := items{}
			requests := scrapes(t, sent, time.Now().Add(-20*time.Minute))
			prometheus.up()
			r.start()
			r.send(telemetry.Once(requests[:c.repeats*requestsPerScrape]...))
			r.deliver()

			var again []telemetry.Request
			for partition := range c.partitions {
				for i, request := range requests {
					if i%requestsPerScrape%c.partitions == partition {
						again = append(again, request)
					}
				}
			}
			r.send(telemetry.Once(again...))
			r.drain()
			requireSame(t, sent, storedSamples(prometheus))
		})
	}
}
