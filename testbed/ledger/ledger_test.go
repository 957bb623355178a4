package ledger

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/telemetry"
)

type ids = []telemetry.ID

func TestEachFateIsCountedApart(t *testing.T) {
	var l Ledger
	acknowledge := l.Offer(ids{1, 2, 3})
	l.Arrive(ids{1}) // before its acknowledgement
	acknowledge()
	l.Offer(ids{4, 5}) // refused: they may arrive or not
	l.Arrive(ids{2, 2, 4, 9})

	assert.Equal(t, Report{Offered: 5, Acknowledged: 3, Arrived: 5, Missing: 1, Duplicates: 1, Unknown: 1}, l.Report())
	assert.Equal(t, ids{3, 5}, l.Absent(ids{1, 2, 3, 4, 5}))
	assert.ErrorContains(t, l.Settle(t.Context(), time.Hour), "differ")
}

func TestRepeatedItemIsOwedEachTime(t *testing.T) {
	var l Ledger
	l.Offer(ids{1, 1})()
	l.Offer(ids{1})()
	l.Arrive(ids{1, 1})
	assert.Equal(t, Report{Offered: 3, Acknowledged: 3, Arrived: 2, Missing: 1}, l.Report())
}

func TestSettleWaitsAsLongAsItemsArrive(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var l Ledger
		l.Offer(ids{1, 2, 3})()
		time.AfterFunc(800*time.Millisecond, func() { l.Arrive(ids{1}) })
		time.AfterFunc(1600*time.Millisecond, func() { l.Arrive(ids{2}) })
		require.ErrorContains(t, l.Settle(t.Context(), time.Second), "1 acknowledged items are missing")

		l.Arrive(ids{3})
		require.NoError(t, l.Settle(t.Context(), time.Second))
	})
}
