package e2e

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// noise yields log records that do not compress, so that a byte sent is about a byte stored.
func (r *rig) noise() telemetry.Source {
	r.seeds++
	random := rand.NewChaCha8([32]byte{byte(*seed), byte(r.seeds)})
	return func() (telemetry.Request, bool) {
		data := plog.NewLogs()
		records := data.ResourceLogs().AppendEmpty().ScopeLogs().AppendEmpty().LogRecords()
		line := make([]byte, 2*kiB)
		for range 10 {
			_, _ = random.Read(line)
			records.AppendEmpty().Body().SetEmptyBytes().FromRaw(line)
		}
		body, err := new(plog.ProtoMarshaler).MarshalLogs(data)
		assert.NoError(r.t, err)
		request, err := telemetry.Scan(telemetry.Logs, body)
		return request, assert.NoError(r.t, err)
	}
}

// newCappedRig holds about capacity bytes of noise.
func newCappedRig(t *testing.T, carrier settings) (r *rig, capacity int64) {
	t.Helper()
	capacity = sized(6*miB, 128*miB)
	return newRig(t, setup{
		signals: only(telemetry.Logs),
		backend: backend.Config{Cheap: true},
		carrier: carrier.With(settings{
			"queue::max_disk_size": exactly(capacity),
			"queue::ring_size":     exactly(capacity / 8),
			"batch::max_size":      exactly(capacity / 128),
		}),
	}), capacity
}

func TestOverwriteKeepsTheNewest(t *testing.T) {
	parallel(t)
	r, capacity := newCappedRig(t, settings{"queue::policy": "overwrite"})
	r.start()
	peakDisk := r.watchDisk()
	ids := r.send(load.Sender{}, r.noise().Bytes(3*capacity)).IDs()
	r.up()
	report := r.drain()
	t.Logf("%d of %d items were overwritten; at most %s on disk", report.Missing, len(ids), bytes(peakDisk()))

	assert.Equal(t, report.Missing, r.metric("dropped_items", "reason", "overwritten"))
	assert.Equal(t, report.Missing, r.metric("dropped_items"))
	assert.Zero(t, report.Duplicates)
	assert.LessOrEqual(t, peakDisk(), capacity)

	fits := len(ids) / 3
	newest, oldest := ids[len(ids)-fits/2:], ids[:len(ids)-fits*3/2]
	lost := len(r.ledger.Absent(newest))
	assert.Zero(t, lost, "lost out of the newest half of the capacity")
	// Eviction does not wait for a sender, so a batch that was being tried may outlive its turn.
	assert.LessOrEqual(t, len(oldest)-len(r.ledger.Absent(oldest)), fits/64, "old items survived")
}

func TestFullQueueRefusesAndLosesNothing(t *testing.T) {
	parallel(t)
	for policy, blockTimeout := range map[string]time.Duration{"blocking": 2 * time.Second, "reject": 40 * time.Second} {
		t.Run(policy, func(t *testing.T) {
			parallel(t)
			r, capacity := newCappedRig(t, settings{"queue::policy": policy, "queue::block_timeout": blockTimeout.String()})
			r.start()
			peakDisk := r.watchDisk()
			logs := r.noise()
			sent := r.offer(load.Sender{Callers: 4, StopAtError: true}, logs.Bytes(3*capacity))
			require.Error(t, sent.Err(), "three times the capacity was acknowledged")
			assert.Greater(t, sent.Acknowledged().Size(), capacity/2, "refused long before it was full")

			for _, refusal := range slices.DeleteFunc(sent, func(r load.Receipt) bool { return r.Err == nil }) {
				assert.Equal(t, codes.Unavailable, status.Code(refusal.Err), "a refusal is retryable: %v", refusal.Err)
				waited := refusal.Answered.Sub(refusal.Sent)
				assert.Equal(t, policy == "blocking", waited >= blockTimeout, "refused after %v", waited)
			}

			r.up()
			r.finish()
			r.send(load.Sender{}, logs.Bytes(capacity/4))
			report := r.finish()
			assert.Equal(t, report.Acknowledged, report.Arrived, "a refused item is not delivered, and none twice")
			assert.Zero(t, r.metric("dropped_items"))
			assert.LessOrEqual(t, peakDisk(), capacity)
		})
	}
}
