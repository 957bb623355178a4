package backends

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const brokerProperties = `
node.id=%d
process.roles=broker,controller
listeners=PLAINTEXT://%s,CONTROLLER://%s
controller.listener.names=CONTROLLER
controller.quorum.voters=%s
log.dirs=data
num.partitions=3
default.replication.factor=3
min.insync.replicas=2
offsets.topic.num.partitions=1
group.initial.rebalance.delay.ms=0
log.cleaner.dedupe.buffer.size=2097152
`

// cluster is three brokers of Apache Kafka, each also a controller. A broker's index is its id.
type cluster struct {
	t         *testing.T
	brokers   []*program
	addresses []string
}

func newCluster(t *testing.T) *cluster {
	t.Helper()
	java, err := exec.LookPath("java")
	if err != nil {
		t.Skip("Apache Kafka needs Java 17 or later, and there is no java on PATH")
	}
	jars, err := filepath.Abs(filepath.Join(*programs, "kafka"))
	require.NoError(t, err)
	if _, err := os.Stat(jars); err != nil {
		t.Skip("Apache Kafka is not fetched: `make test-backends` does that with Maven, and runs this test")
	}
	options := []string{"-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1", "-XX:-UsePerfData", "-cp", filepath.Join(jars, "*")}

	c := &cluster{t: t}
	var controllers, voters []string
	for id := range 3 {
		c.addresses, controllers = append(c.addresses, reserve(t).String()), append(controllers, reserve(t).String())
		voters = append(voters, fmt.Sprintf("%d@%s", id, controllers[id]))
	}
	for id, address := range c.addresses {
		b := newProcess(t, java)
		properties := fmt.Appendf(nil, brokerProperties, id, address, controllers[id], strings.Join(voters, ","))
		require.NoError(t, os.WriteFile(filepath.Join(b.dir, "server.properties"), properties, 0o600))
		format := exec.CommandContext(t.Context(), java,
			slices.Concat(options, strings.Fields("kafka.tools.StorageTool format -t Y2Fycmllci10ZXN0LTAwMQ -c server.properties"))...)
		format.Dir = b.dir
		out, err := format.CombinedOutput()
		require.NoError(t, err, "%s", out)
		b.args = slices.Concat(options, []string{"kafka.Kafka", "server.properties"})
		c.brokers = append(c.brokers, b)
	}
	return c
}

// list is the value of a brokers key.
func (c *cluster) list() string {
	text, err := json.Marshal(c.addresses)
	require.NoError(c.t, err)
	return string(text)
}

// metadata is empty if no broker answers.
func (c *cluster) metadata() *kmsg.MetadataResponse {
	client, err := kgo.NewClient(kgo.SeedBrokers(c.addresses...))
	require.NoError(c.t, err)
	defer client.Close()
	ctx, cancel := context.WithTimeout(c.t.Context(), 5*time.Second)
	defer cancel()
	if metadata, err := kmsg.NewPtrMetadataRequest().RequestWith(ctx, client); err == nil {
		return metadata
	}
	return new(kmsg.MetadataResponse)
}

// up starts the brokers that are down, and waits until every replica is in sync.
func (c *cluster) up() {
	c.t.Helper()
	for _, b := range c.brokers {
		if b.cmd == nil || b.ended() {
			b.launch()
		}
	}
	await(c.t, "all brokers are in sync", func() bool {
		require.False(c.t, slices.ContainsFunc(c.brokers, (*program).ended), "a broker has ended")
		metadata := c.metadata()
		for _, topic := range metadata.Topics {
			if slices.ContainsFunc(topic.Partitions, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) < len(c.brokers) }) {
				return false
			}
		}
		return len(metadata.Brokers) == len(c.brokers)
	})
	for _, b := range c.brokers {
		b.requireLoopbackOnly()
	}
}

// leader returns the broker that leads the first partition of the metrics, or -1.
func (c *cluster) leader() int32 {
	for _, topic := range c.metadata().Topics {
		for _, partition := range topic.Partitions {
			if *topic.Topic == "otlp_metrics" && partition.Partition == 0 {
				return partition.Leader
			}
		}
	}
	return -1
}

// Prometheus has no out-of-order window here, so it holds every sample only if each series kept its order.
func TestApacheKafkaBetweenTwoTiers(t *testing.T) {
	kafka, prometheus, victoria := newCluster(t), newPrometheus(t), newVictoriaLogs(t)
	producer := newProducer(t, kafka.list())
	consumer := newConsumer(t, kafka.list(), settings{
		"http::endpoint":         strconv.Quote(victoria.url + victoriaOTLP),
		"http::metrics_endpoint": strconv.Quote(prometheus.url + prometheusOTLP + telemetry.Metrics.HTTPPath()),
	})
	samples, lines := items{}, items{}
	generator := telemetry.Generator{Seed: 1, Start: time.Now().Add(-30 * time.Minute), ScrapeInterval: time.Second}
	source := telemetry.Interleave(
		tap(generator.Source(telemetry.Metrics), func(body []byte) { addSamples(t, samples, body) }),
		tap(generator.Source(telemetry.Logs).Cut(50), func(body []byte) { addLines(t, lines, body) }))

	awaitMore := func(r *rig, metric string) {
		goal := r.metric(metric) + 3000
		await(t, metric+" rises", func() bool { return r.metric(metric) >= goal })
	}
	// underLoad has data flow through both tiers before a fault and after it.
	underLoad := func(what string, fault func()) {
		began := time.Now()
		stop := load.Sender{Endpoint: producer.Endpoint(), Ledger: producer.ledger, ItemsPerSecond: 1000}.Start(t.Context(), source)
		awaitMore(consumer, "delivered_items")
		fault()
		awaitMore(producer, "delivered_items")
		awaitMore(consumer, "delivered_items")
		receipts, err := stop()
		require.NoError(t, err)
		require.NoError(t, receipts.Err())
		t.Logf("%s: %d items in %v", what, len(receipts.IDs()), time.Since(began).Round(time.Second))
	}

	prometheus.up()
	victoria.up()
	kafka.up()
	producer.start()
	producer.send(source.Items(1000)) // which makes the topics
	producer.deliver()
	consumer.start()

	underLoad("a leader is killed", func() {
		killed := kafka.leader()
		require.NotEqualValues(t, -1, killed)
		kafka.brokers[killed].kill()
		await(t, "another broker leads", func() bool { return !slices.Contains([]int32{-1, killed}, kafka.leader()) })
	})
	kafka.up()
	underLoad("all brokers are killed", func() {
		for _, b := range kafka.brokers {
			b.kill()
		}
		awaitMore(producer, "spilled_items")
		kafka.up()
	})
	underLoad("the consumer is killed", func() {
		consumer.kill()
		consumer.start()
	})
	producer.send(source.Items(20_000))
	producer.kill()
	producer.start()
	require.Positive(t, producer.metric("recovered_items"), "the producer held nothing when it was killed")
	producer.send(source.Items(3000))
	producer.deliver()

	// A wait that runs out leaves the report to requireSame.
	for deadline, poll := time.Now().Add(patience), time.Tick(2*time.Second); time.Now().Before(deadline); <-poll {
		victoria.get("/internal/force_flush", nil)
		if len(storedSamples(prometheus)) >= len(samples) && len(storedLines(victoria, "0")) >= len(lines) {
			break
		}
	}
	t.Logf("the consumer has %d dead letters, which repeats can cause", consumer.metric("dead_lettered_items"))
	requireSame(t, lines, storedLines(victoria, "0"))
	requireSame(t, samples, storedSamples(prometheus))
}
