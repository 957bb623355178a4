package backends

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.opentelemetry.io/collector/pdata/plog"

	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// plainProducer returns a first tier with the given keys of the Kafka exporter, and none of the example's.
func plainProducer(t *testing.T, keys settings) (*broker, *rig) {
	t.Helper()
	kafka := newBroker(t, nil)
	kafka.up()
	return kafka, newRig(t, collector.Config{ExporterSettings: keys.With(settings{"brokers": kafka.list}).Under("exporter::kafka")})
}

func TestKafkaWaitsForAllReplicasUnlessToldOtherwise(t *testing.T) {
	t.Parallel()
	for want, keys := range map[int32]settings{-1: {"producer": "null"}, 1: {"producer::required_acks": "1"}} {
		kafka, r := plainProducer(t, keys)
		var acks atomic.Int32
		kafka.cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
			acks.Store(int32(request.(*kmsg.ProduceRequest).Acks))
			return nil, nil, false
		})
		r.start()
		r.send(everySignal(10).Items(10))
		r.deliver()
		assert.Equal(t, want, acks.Load())
	}
}

func TestKafkaMissingTopicHoldsOnlyItsOwnRecord(t *testing.T) {
	t.Parallel()
	kafka, r := plainProducer(t, settings{"topic_from_attribute": "topic", "producer::allow_auto_topic_creation": "false"})
	source := telemetry.Generator{Seed: 1}.Source(telemetry.Logs)
	stray, _ := source.Cut(1)()
	logs, err := new(plog.ProtoUnmarshaler).UnmarshalLogs(stray.Body)
	require.NoError(t, err)
	logs.ResourceLogs().At(0).Resource().Attributes().PutStr("topic", "missing")
	stray.Body, err = new(plog.ProtoMarshaler).MarshalLogs(logs)
	require.NoError(t, err)

	good := telemetry.Generator{Seed: 2}.Source(telemetry.Logs).Cut(100)
	r.start()
	r.send(telemetry.Once(append(good.Items(100).Collect(), stray)...))
	await(t, "the request has failed", func() bool { return r.metric("retries") > 0 })
	r.send(good.Items(500))
	await(t, "all other records are delivered", func() bool { return r.metric("delivered_items") == 600 })
	assert.Equal(t, 1, r.metric("queued_items"))

	admin, err := kgo.NewClient(kgo.SeedBrokers(kafka.cluster.ListenAddrs()...))
	require.NoError(t, err)
	defer admin.Close()
	create := kmsg.NewPtrCreateTopicsRequest()
	create.Topics = []kmsg.CreateTopicsRequestTopic{{Topic: "missing", NumPartitions: 1, ReplicationFactor: 1}}
	_, err = create.RequestWith(t.Context(), admin)
	require.NoError(t, err)
	r.deliver()
}
