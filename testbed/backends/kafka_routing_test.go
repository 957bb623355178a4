package backends

import (
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/otelcarrier/carrier/testbed/collector"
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
