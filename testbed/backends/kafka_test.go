package backends

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kfake"
	"go.yaml.in/yaml/v3"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// broker is kfake, which speaks Kafka's protocol from inside the test.
type broker struct {
	t       *testing.T
	list    string // the value of a brokers key
	options []kfake.Opt
	cluster *kfake.Cluster // nil while it is down
}

func newBroker(t *testing.T, config map[string]string) *broker {
	t.Helper()
	address := reserve(t)
	b := &broker{t: t, list: fmt.Sprintf("[%q]", address), options: []kfake.Opt{
		kfake.Ports(address.Port()),
		kfake.DataDir(t.TempDir()),
		kfake.SeedTopics(3, "otlp_spans", "otlp_metrics", "otlp_logs"),
		kfake.BrokerConfigs(config),
	}}
	t.Cleanup(b.down)
	return b
}

func (b *broker) up() {
	b.t.Helper()
	var err error
	b.cluster, err = kfake.NewCluster(b.options...)
	require.NoError(b.t, err)
}

func (b *broker) down() {
	if b.cluster != nil {
		b.cluster.Close()
		b.cluster = nil
	}
}

// newProducer returns the first tier, as the example configures it.
func newProducer(t *testing.T, brokers string) *rig {
	t.Helper()
	carrier := example(t, "kafka-producer.yaml", "exporters", "carrier")
	return newRig(t, collector.Config{ExporterSettings: carrier.With(settings{"exporter::kafka::brokers": brokers})})
}

// newConsumer returns the second tier, with the example's receiver and queue.
func newConsumer(t *testing.T, brokers string, destination settings) *rig {
	t.Helper()
	carrier := example(t, "kafka-consumer.yaml", "exporters", "carrier")
	delete(carrier, "grpc::endpoint")
	extra := example(t, "kafka-consumer.yaml", "receivers", "kafka").With(settings{"brokers": brokers}).Under("receivers::kafka")
	for _, signal := range telemetry.Signals {
		extra["service::pipelines::"+string(signal)+"/kafka"] = "{receivers: [kafka], exporters: [carrier]}"
	}
	return newRig(t, collector.Config{ExporterSettings: carrier.With(destination), Extra: extra})
}

func (b *broker) producer() *rig { return newProducer(b.t, b.list) }

// consume runs the second tier until it has read back all that r acknowledged, and returns its backend.
func (b *broker) consume(r *rig) *backend.Backend {
	b.t.Helper()
	sink := newSink(b.t, r.ledger)
	newConsumer(b.t, b.list, collector.Client(sink).Under("grpc")).start()
	r.settle()
	return sink
}

// example returns the keys of one component of an example config.
func example(t *testing.T, file, kind, id string) settings {
	t.Helper()
	text, err := os.ReadFile(filepath.Join("..", "..", "examples", file))
	require.NoError(t, err)
	var config map[string]map[string]any
	require.NoError(t, yaml.Unmarshal(text, &config))
	require.IsType(t, map[string]any{}, config[kind][id], "%s: %s::%s", file, kind, id)
	return flatten(t, config[kind][id].(map[string]any))
}

func flatten(t *testing.T, section map[string]any) settings {
	t.Helper()
	flat := settings{}
	for key, value := range section {
		if inner, ok := value.(map[string]any); ok {
			flat = flat.With(flatten(t, inner).Under(key))
			continue
		}
		text, err := json.Marshal(value)
		require.NoError(t, err)
		flat[key] = string(text)
	}
	return flat
}

func TestKafka(t *testing.T) {
	t.Parallel()
	kafka := newBroker(t, nil)
	r, source := kafka.producer(), everySignal(50)
	r.survive(kafka, func() { r.send(source.Items(6000)) })
	kafka.consume(r)
}

func TestKafkaKeepsTheOrderOfEachSource(t *testing.T) {
	t.Parallel()
	kafka := newBroker(t, nil)
	kafka.up()
	r := kafka.producer()
	r.ExporterSettings["batch::flush_timeout"] = "1ms"
	r.start()
	requests := scrapes(t, items{}, time.Now().Add(-10*time.Minute))
	for scrape := range slices.Chunk(requests, requestsPerScrape) {
		r.send(telemetry.Once(scrape...))
		r.deliver() // each in a batch of its own
	}

	var arrivals []telemetry.ID
	for _, delivery := range kafka.consume(r).Deliveries() {
		arrivals = append(arrivals, delivery.IDs...)
	}
	for i := requestsPerScrape; i < len(requests); i++ {
		earlier, later := requests[i-requestsPerScrape].IDs[0], requests[i].IDs[0]
		require.Less(t, slices.Index(arrivals, earlier), slices.Index(arrivals, later), "scrape %d overtook the one before", i/requestsPerScrape)
	}
}

// join makes one request of all that a source yields.
func join(source telemetry.Source) (whole telemetry.Request) {
	for _, request := range source.Collect() {
		whole.Signal = request.Signal
		whole.Body = append(whole.Body, request.Body...)
		whole.IDs = append(whole.IDs, request.IDs...)
	}
	return whole
}

func TestKafkaSizeLimit(t *testing.T) {
	t.Parallel()
	const (
		aboveDefaultLimit = 1_000_001 // and still within 1 MiB, so that the request is one batch
		aboveLowLimit     = 100_000
	)
	for name, c := range map[string]struct {
		carrier     settings
		broker      map[string]string
		requestSize int64
		refused     bool
	}{
		"the example's batches fit": {requestSize: aboveDefaultLimit},
		"default batches do not":    {carrier: settings{"batch::max_size": "1MiB"}, requestSize: aboveDefaultLimit, refused: true},
		// Bisection for bad data stops at 64 KiB, so these two pass only if the error is known to be about size.
		"a low limit in the exporter": {
			carrier:     settings{"exporter::kafka::producer::max_message_bytes": "16000"},
			requestSize: aboveLowLimit, refused: true,
		},
		"a low limit in the broker": {
			carrier:     settings{"exporter::kafka::producer::compression": "none"},
			broker:      map[string]string{"message.max.bytes": "16000"},
			requestSize: aboveLowLimit, refused: true,
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			kafka := newBroker(t, c.broker)
			r := kafka.producer()
			r.ExporterSettings = r.ExporterSettings.With(c.carrier)
			r.start()
			for _, signal := range telemetry.Signals {
				source := telemetry.Generator{Seed: 1}.Source(signal).Cut(25)
				r.send(telemetry.Once(join(source.Bytes(c.requestSize)), join(source.Bytes(c.requestSize))))
			}
			r.kill()

			kafka.up()
			r.start()
			r.deliver()
			assert.Equal(t, c.refused, strings.Contains(r.Log(), "MESSAGE_TOO_LARGE"), "whether a message was refused")
			kafka.consume(r)
		})
	}
}
