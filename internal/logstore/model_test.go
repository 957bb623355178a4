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

// The states of an item in the model, beside the two piles.
const (
	taken Pile = Aside + 1 + iota
	done
)

type modelItem struct {
	item
	segment uint64
	state   Pile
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
	faulty      bool // the step's disk may fail
}

func (m *model) move(e Entry, to Pile) (found bool) {
	for i, it := range m.items {
		if it.id == int(e.Oldest) && e.Lo <= it.index && it.index < e.Hi {
			m.items[i].state, found = to, true
		}
	}
	return found
}

func (m *model) in(state Pile) (items []item) {
	for _, it := range m.items {
		if it.state == state {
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
			m.items = append(m.items, modelItem{it, e.Segment(), Unread})
		}
		if m.rng.IntN(3) == 0 {
			m.log.Take(e)
			m.move(e, taken)
			m.held = append(m.held, e)
		}
	}
}

func (m *model) take(pile Pile) {
	e, err := m.log.Next(pile)
	waiting := m.in(pile)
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

// settle acknowledges, or sets aside, any part of any entry in hand.
func (m *model) settle(to Pile) {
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
	if stored := m.move(e, to); to == Aside {
		require.Equal(m.t, stored, m.log.SetAside(e))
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
		if it.segment == number && it.state <= Aside {
			count--
		}
		return it.segment == number
	})
	require.Zero(m.t, count)
}

// reopen is a clean restart.
func (m *model) reopen() {
	require.NoError(m.t, m.log.Flush())
	m.disk, m.held = m.disk.Kill(), nil
	m.items = slices.DeleteFunc(m.items, func(it modelItem) bool { return it.state == done })
	for i := range m.items {
		m.items[i].state = Unread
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
				m.take(Unread)
			case step < 19:
				m.take(Aside)
			case step < 22:
				m.settle(Aside)
			default:
				m.settle(done)
			}
			m.disk.SetHook(nil)
			usage := m.log.Usage()
			require.Equal(t, [2]int64{int64(len(m.in(Unread))), int64(len(m.in(Aside)))}, usage.Items, "seed %d", seed)
			require.GreaterOrEqual(t, usage.Disk, m.disk.FootprintOf(dir), "seed %d", seed)
			require.Zero(t, m.disk.Handles())
		}
		m.reopen()
		delivered, damage := replay(t, m.log)
		require.Empty(t, damage)
		require.Equal(t, append([]item{}, m.in(Unread)...), itemsOf(delivered...), "seed %d", seed)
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

func TestSpansFollowASet(t *testing.T) {
	const size = 40
	rng := newRand(1)
	var set, other spans
	var want [size]bool
	members := func(s spans) (in [size]bool) {
		for i, sp := range s {
			require.True(t, sp.lo < sp.hi && (i == 0 || s[i-1].hi < sp.lo), "%v", s)
			for n := sp.lo; n < sp.hi; n++ {
				in[n] = true
			}
		}
		return in
	}
	for range 5000 {
		lo := rng.Int64N(size)
		sp, adds := span{lo, min(lo+rng.Int64N(8), size)}, rng.IntN(2) == 0
		var removed [size]bool
		for n := sp.lo; n < sp.hi; n++ {
			removed[n], want[n] = want[n], adds
		}
		if adds {
			set.add(sp)
		} else {
			require.Equal(t, removed, members(set.remove(sp)))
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
