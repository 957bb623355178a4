package budget

import (
	"maps"
	"math"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcarrier/carrier/internal/logstore"
)

const (
	// limit leaves 10,000 bytes to the dead letters.
	limit    = 1_000_000
	capacity = 900_000
	mirrors  = limit - limit/100 - folderOverhead - capacity
)

func newBudget(sharing Sharing, lanes int, logs int64) *Budget {
	return &Budget{Limit: limit, Sharing: sharing, Lanes: lanes, Logs: logs, Mirrors: mirrors}
}

func TestCapacityIsWhatTheOtherFilesLeave(t *testing.T) {
	for name, c := range map[string]struct {
		change     func(*Budget)
		want, used int64 // beside those of a new budget
	}{
		"logs":                             {func(b *Budget) { b.Logs = 5000 }, 0, 5000},
		"a mirror":                         {func(b *Budget) { b.Mirrors += 5000 }, -5000, 5000},
		"a mirror that is missing":         {func(b *Budget) { b.Missing = 5000 }, -5000, 0},
		"another signal":                   {func(b *Budget) { b.Unserved = 5000 }, -5000, 5000},
		"dead letters within their own":    {func(b *Budget) { b.DeadLetters = 10_000 }, 0, 10_000},
		"dead letters beyond it":           {func(b *Budget) { b.DeadLetters = 15_000 }, -5000, 15_000},
		"more than the limit leaves: none": {func(b *Budget) { b.Unserved = limit }, -capacity, limit},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBudget(AtSpill, 1, 0)
			c.change(b)
			assert.Equal(t, capacity+c.want, b.Capacity())
			assert.Equal(t, folderOverhead+mirrors+c.used, b.Used())
		})
	}
}

func TestRoomAndAdmission(t *testing.T) {
	const all = math.MaxInt64
	for name, c := range map[string]struct {
		sharing         Sharing
		lanes           int
		logs, has       int64
		room, admission int64
	}{
		"one lane may have all":                  {AtSpill, 1, 100_000, 100_000, 800_000, all},
		"one of several leaves a tenth":          {AtSpill, 3, 100_000, 100_000, 710_000, all},
		"a large lane stops at that tenth":       {AtSpill, 3, 810_000, 810_000, 0, all},
		"a small lane may use it":                {AtSpill, 3, 810_000, 0, 90_000, all},
		"up to its equal share":                  {AtSpill, 3, 810_000, 280_000, 20_000, all},
		"a backlog above a lowered limit":        {AtSpill, 1, 950_000, 950_000, -50_000, all},
		"eviction needs no shares":               {ByEviction, 3, 810_000, 810_000, 90_000, all},
		"one tenant leaves room for the next":    {AtGate, 1, 800_000, 800_000, 55_000, 10_000},
		"a burst past a shut gate may have half": {AtGate, 2, 820_000, 820_000, 35_000, -10_000},
		"a small tenant's gate stays open":       {AtGate, 2, 855_000, 0, 45_000, 300_000},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBudget(c.sharing, c.lanes, c.logs)
			assert.Equal(t, c.room, b.Room(c.has), "room")
			assert.Equal(t, c.admission, b.Admission(c.has), "admission")
		})
	}
}

func TestHolds(t *testing.T) {
	const ring = 7000
	assert.EqualValues(t, ring+capacity, newBudget(AtSpill, 1, 100_000).Holds(ring, 100_000))
	assert.EqualValues(t, ring+950_000, newBudget(AtSpill, 1, 950_000).Holds(ring, 950_000), "never less than it has")
	assert.EqualValues(t, 810_000, newBudget(AtGate, 1, 100_000).Holds(ring, 100_000), "the gate counts the ring")
}

func TestFullVolumeIsAFullQueue(t *testing.T) {
	for _, sharing := range []Sharing{AtSpill, ByEviction} {
		b := newBudget(sharing, 1, 100_000)
		b.VolumeIsFull()
		assert.Zero(t, b.Room(b.Logs))
		b.Logs -= 30_000
		assert.EqualValues(t, 30_000, b.Room(b.Logs), "what is deleted can be written again")
		b.Logs += 40_000
		b.VolumeIsFull()
		assert.EqualValues(t, 100_000, b.Capacity(), "a failure never raises it")
		b.RetryVolume()
		assert.EqualValues(t, capacity, b.Capacity())
	}
}

func TestDeadLetterRoom(t *testing.T) {
	for name, c := range map[string]struct{ logs, letters, missing, want int64 }{
		"a tenth of the limit":               {0, 0, 0, 100_000},
		"however much of it they have":       {0, 100_000, 0, 100_000},
		"what the logs leave":                {850_000, 20_000, 0, 60_000},
		"less a mirror that is missing":      {850_000, 20_000, 5000, 55_000},
		"a hundredth beside full logs":       {capacity, 0, 0, 10_000},
		"a hundredth beside a lowered limit": {2 * capacity, 0, 0, 10_000},
	} {
		t.Run(name, func(t *testing.T) {
			b := newBudget(AtSpill, 1, c.logs)
			b.DeadLetters, b.Missing = c.letters, c.missing
			assert.Equal(t, c.want, b.DeadLetterRoom())
		})
	}
}

func TestSegmentSize(t *testing.T) {
	assert.EqualValues(t, 1<<20, (&Budget{Limit: 64 << 20}).SegmentSize())
	assert.EqualValues(t, 64<<20, (&Budget{Limit: 1 << 40}).SegmentSize())
}

func TestVictimIsTheLargestLogWithASegment(t *testing.T) {
	for want, sizes := range map[string]map[string]int64{
		"":  {"a": 0, "b": logstore.Overhead},
		"a": {"a": logstore.Overhead + 1},
		"b": {"a": 50_000, "b": 70_000, "c": 60_000},
	} {
		assert.Equal(t, want, Victim(maps.All(sizes)))
	}
}
