package main

import (
	"errors"
	"io"
	"math/rand/v2"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

func TestItemsCarryTheirNumbers(t *testing.T) {
	for _, signal := range telemetry.Signals {
		request, err := workload{signal: signal, sources: 2, perRequest: 3}.numberedRequest(4, 0, rand.New(rand.NewPCG(1, 1)))
		require.NoError(t, err)
		assert.Equal(t, []int{12, 13, 14}, numbersIn(request.Body), signal)
	}
}

func TestTally(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		// Two sources send requests of two items in turn. Item 1 is bad, and the last request is turned away.
		s := newStore(workload{sources: 2, perRequest: 2, itemsPerSecond: 2, fault: &fault{
			bad: func(_ *store, item int) bool { return item == 1 }, judge: refuseItems((*store).isBad, &backend.BadRequest),
		}}, time.Minute, 8, 1)
		sent := load.Receipt{Size: 100, Sent: time.Now()}
		receipts := load.Receipts{sent, sent, sent, {Size: 100, Sent: time.Now(), Err: errors.New("full")}}

		time.Sleep(time.Second)
		require.Nil(t, s.take(call{items: []int{4, 5}, size: 100}))
		time.Sleep(time.Second)
		require.NotNil(t, s.take(call{items: []int{0, 1, 2}, size: 150}))
		require.NotNil(t, s.take(call{items: []int{0, 1, 2}, size: 200}))

		assert.Equal(t, goodput{
			good: 5, delivered: 4, turnedAway: 2, accepted: 6, medianDelay: 2 * time.Second, worstDelay: 2 * time.Second,
			bytes: 1.5, writes: 1.5, reordered: 1, badCalls: 2,
		}, s.tally(receipts))
	})
}

func TestCarrierIsHeldToTheStockExporter(t *testing.T) {
	misses := func(own, stock goodput) []string {
		return outcome{
			workload: workload{fault: &fault{must: bounds{bytes: 1.6}}},
			samples:  []sample{{contender: carrier, goodput: own}, {contender: memoryQueue[0], goodput: stock}},
		}.misses()
	}
	all := goodput{good: 10, delivered: 10, bytes: 1}
	assert.Empty(t, misses(all, all))
	assert.Equal(t, []string{"delivers 90%, under 100%", "falls behind", "sends over 1.6 times the bytes"},
		misses(goodput{good: 10, delivered: 9, behind: time.Minute, bytes: 2}, all))
}

func TestRunFault(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("the benchmark needs Linux")
	}
	var report strings.Builder
	require.NoError(t, run(t.Context(), []string{
		"-collector", "../../../bin/otelcol-carrier", "-dir", t.TempDir(), "-suites", "faults", "-cases", "^healthy", "-scale", "0.05",
	}, &report, io.Discard))
	assert.Contains(t, report.String(), "| memory | 100% |")
	assert.Contains(t, report.String(), "| carrier | 100% |")
}
