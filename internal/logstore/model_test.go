package logstore

import (
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// state is that of an item in the model.
type state uint8

const (
	unread state = iota
	taken
	done
)

type modelItem struct {
	item
	segment uint64
	state   state
}

// model is a log as a plain list of items, beside the real one.
type model struct {
	t           *testing.T
	rng         *rand.Rand
	disk        *memfs.FS
	log         *Log
	segmentSize int64
	items       []modelItem
	held        []Entry
	next        int
	sampled     Entry
	faulty      bool // the step's disk may fail
}

func (m *model) move(e Entry, to state) {
	for i, it := range m.items {
		if it.id == int(e.Oldest) && e.Lo <= it.index && it.index < e.Hi {
			m.items[i].state = to
		}
	}
}

func (m *model) in(wanted state) (items []item) {
	for _, it := range m.items {
		if it.state == wanted {
			items = append(items, it.item)
		}
	}
	return items
}

func (m *model) failed(err error) bool {
	require.True(m.t, err == nil || m.faulty && errors.Is(err, syscall.EIO), "%v", err)
	return err != nil
}

func (m *model) append() {
	var batches []Batch
	cost, before := int64(0), m.log.Usage().Disk
	for range 1 + m.rng.IntN(4) {
		m.next++
		batches = append(batches, batch(m.next, m.rng.IntN(1<<m.rng.IntN(14))))
		cost += batches[len(batches)-1].Cost()
	}
	entries, err := m.log.Append(batches)
	require.Equal(m.t, m.failed(err), len(entries) < len(batches))
	require.LessOrEqual(m.t, m.log.Usage().Disk, max(before, Overhead)+cost)
	for i, e := range entries {
		require.Equal(m.t, batches[i].Meta, e.Meta)
		for _, it := range itemsOf(e) {
			m.items = append(m.items, modelItem{it, e.Segment(), unread})
		}
		if m.rng.IntN(3) == 0 {
			m.log.Take(e)
			m.move(e, taken)
			m.held = append(m.held, e)
		}
	}
}

func (m *model) take() {
	e, err := m.log.Next()
	waiting := m.in(unread)
	if len(waiting) == 0 {
		require.ErrorIs(m.t, err, io.EOF)
		return
	}
	if m.failed(err) {
		return
	}
	n := 1
	for n < len(waiting) && waiting[n] == (item{waiting[0].id, waiting[0].index + n}) {
		n++
	}
	require.Equal(m.t, waiting[:n], itemsOf(e))
	m.failed(read(m.disk, e))
	m.move(e, taken)
	m.held = append(m.held, e)
}

// sample takes the newest item, or the batch behind the last sample's.
func (m *model) sample() {
	r := m.log.Reader()
	defer r.Close()
	take, waiting := r.Newest, m.in(unread)
	newest := m.rng.IntN(3) == 0
	if newest {
		slices.Reverse(waiting)
	} else {
		take = func() (Entry, error) { return r.After(m.sampled) }
		waiting = slices.DeleteFunc(waiting, func(it item) bool {
			return it.id < int(m.sampled.Oldest) || it.id == int(m.sampled.Oldest) && it.index < m.sampled.Hi
		})
	}
	e, err := take()
	if len(waiting) == 0 {
		require.ErrorIs(m.t, err, io.EOF)
		m.sampled = Entry{}
		return
	}
	if m.failed(err) {
		return
	}
	n := 1
	for !newest && n < len(waiting) && waiting[n] == (item{waiting[0].id, waiting[0].index + n}) {
		n++
	}
	require.Equal(m.t, waiting[:n], itemsOf(e))
	if !newest {
		m.sampled = e
	}
	m.move(e, taken)
	m.held = append(m.held, e)
}

// settle acknowledges, or puts back, any part of any entry in hand.
func (m *model) settle(to state) {
	if len(m.held) == 0 {
		return
	}
	i := m.rng.IntN(len(m.held))
	e := m.held[i]
	m.held = slices.Delete(m.held, i, i+1)
	if rest, cut := e, e.Lo+m.rng.IntN(e.Hi-e.Lo); cut > e.Lo && m.rng.IntN(2) == 0 {
		if e.Hi, rest.Lo = cut, cut; m.rng.IntN(2) == 0 {
			e, rest = rest, e
		}
		m.held = append(m.held, rest)
	}
	if m.move(e, to); to == unread {
		m.log.PutBack(e)
	} else {
		m.log.Ack(e)
	}
}

func (m *model) evict() {
	number, count, err := m.log.Evict()
	if m.failed(err) {
		return
	}
	m.items = slices.DeleteFunc(m.items, func(it modelItem) bool {
		require.True(m.t, it.segment >= number || it.state == done, "the oldest goes first")
		if it.segment == number && it.state == unread {
			count--
		}
		return it.segment == number
	})
	require.Zero(m.t, count)
}

// reopen is a clean restart.
func (m *model) reopen() {
	require.NoError(m.t, m.log.Flush())
	m.disk, m.held, m.sampled = m.disk.Kill(), nil, Entry{}
	m.items = slices.DeleteFunc(m.items, func(it modelItem) bool { return it.state == done })
	for i := range m.items {
		m.items[i].state = unread
	}
	m.log = open(m.t, m.disk, m.segmentSize)
	damage, err := Verify(m.disk, dir)
	require.NoError(m.t, err)
	require.Empty(m.t, damage)
}

func TestLogFollowsItsModel(t *testing.T) {
	for seed := range uint64(80) {
		m := &model{t: t, rng: newRand(seed), disk: memfs.New(seed)}
		m.segmentSize = 1 << m.rng.IntN(17)
		m.log = open(t, m.disk, m.segmentSize)
		for range 250 {
			step := m.rng.IntN(30)
			if m.faulty = seed%2 == 1 && step > 0 && m.rng.IntN(5) == 0; m.faulty {
				m.disk.SetHook(failFrom(m.rng.IntN(8), 1+m.rng.IntN(2)*100))
			}
			switch {
			case step == 0:
				m.reopen()
			case step == 1:
				m.evict()
			case step < 5:
				m.failed(m.log.Flush())
			case step < 9:
				m.append()
			case step < 16:
				m.take()
			case step < 19:
				m.sample()
			case step < 22:
				m.settle(unread)
			default:
				m.settle(done)
			}
			m.disk.SetHook(nil)
			usage := m.log.Usage()
			require.Equal(t, int64(len(m.in(unread))), usage.Unread, "seed %d", seed)
			require.GreaterOrEqual(t, usage.Disk, m.disk.FootprintOf(dir), "seed %d", seed)
			require.Zero(t, m.disk.Handles())
		}
		m.reopen()
		delivered, damage := replay(t, m.log)
		require.Empty(t, damage)
		require.Equal(t, append([]item{}, m.in(unread)...), itemsOf(delivered...), "seed %d", seed)
		requireDrains(t, m.log, m.disk)
	}
}

// failFrom fails so many operations, beginning with the nth from now.
func failFrom(n, count int) memfs.Hook {
	return func(memfs.Kind, string) error {
		if n--; n < 0 && n >= -count {
			return syscall.EIO
		}
		return nil
	}
}

func TestIntervalsFollowASet(t *testing.T) {
	const size = 40
	rng := newRand(1)
	var set, other intervals
	var want [size]bool
	members := func(s intervals) (in [size]bool) {
		for i, iv := range s {
			require.True(t, iv.lo < iv.hi && (i == 0 || s[i-1].hi < iv.lo), "%v", s)
			for n := iv.lo; n < iv.hi; n++ {
				in[n] = true
			}
		}
		return in
	}
	for range 5000 {
		lo := rng.Int64N(size)
		iv, adds := interval{lo, min(lo+rng.Int64N(8), size)}, rng.IntN(2) == 0
		var removed [size]bool
		for n := iv.lo; n < iv.hi; n++ {
			removed[n], want[n] = want[n], adds
		}
		if adds {
			set.add(iv)
		} else {
			require.Equal(t, removed, members(set.remove(iv)))
		}
		require.Equal(t, want, members(set))

		rest := want
		for n, in := range members(other) {
			rest[n] = rest[n] && !in
		}
		require.Equal(t, rest, members(set.without(other)))
		if rng.IntN(50) == 0 {
			other = slices.Clone(set)
		}
	}
}
