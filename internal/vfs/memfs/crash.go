package memfs

import (
	"maps"
	"slices"

	"github.com/otelcarrier/carrier/internal/vfs"
)

// Kill ends the process, unless it has crashed already, and returns the next one. Its handles
// and locks are gone and the page cache stays, perhaps without what a failed Sync gave up on.
func (m *FS) Kill() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last.die()
	if m.rng.IntN(2) == 0 {
		m.root.walk("", func(_ string, n *node) { n.uncache(0) })
	}
	return m.boot()
}

// PowerLoss is Kill, but of all that was not synced, any part may be lost.
func (m *FS) PowerLoss() *FS {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.last.die()
	m.losePower(m.root)
	m.used = 0
	m.charge(m.root.footprint() - vfs.BlockSize)
	return m.boot()
}

// Dead is closed when the process ends, so that a hook that hangs can return.
func (m *FS) Dead() <-chan struct{} { return m.died }

// die cuts each write in progress at a page boundary, as a fatal signal does.
func (m *FS) die() {
	if m.dead {
		return
	}
	for _, w := range m.writing {
		before := w.offset % pageSize
		pages := m.rng.Int64N(vfs.Footprint(before+int64(len(w.data)))/pageSize + 1)
		m.write(w.node, w.data[:min(max(pages*pageSize-before, 0), int64(len(w.data)))], w.offset)
	}
	for f := range m.handles {
		f.release()
	}
	m.dead = true
	close(m.died)
}

func (d *disk) losePower(n *node) {
	n.unlinked = false
	if !n.isDir() {
		d.tear(n)
		return
	}
	for _, name := range slices.Sorted(maps.Keys(n.earlier)) {
		states := slices.Concat(n.earlier[name], []*node{n.entries[name]})
		n.setEntry(name, states[d.rng.IntN(len(states))])
	}
	clear(n.earlier)
	for _, name := range slices.Sorted(maps.Keys(n.entries)) {
		d.losePower(n.entries[name])
	}
}

// tear keeps none of a file's unsynced writes, all of them, or any of their pages or sectors.
// The length reaches the device apart from the bytes, and what is missing below it reads as zeros.
func (d *disk) tear(n *node) {
	mode := d.rng.IntN(4)
	keepNone, keepAll := mode == 0, mode == 1
	unit := [...]int{pageSize, pageSize, pageSize, sectorSize}[mode]
	for i := range n.pages {
		p := &n.pages[i]
		if p.dirty && keepAll {
			p.synced = p.cached
		} else if p.dirty && !keepNone {
			states := []block{p.synced, p.cached}
			if p.between != nil {
				states = append(states, p.between)
			}
			p.synced = clone(nil)
			for at := 0; at < pageSize; at += unit {
				copy(p.synced[at:at+unit], view(states[d.rng.IntN(len(states))])[at:])
			}
		}
		*p = page{cached: p.synced, synced: p.synced}
	}
	between := n.syncedSize + d.rng.Int64N(n.size-n.syncedSize+1)
	n.resize([...]int64{n.syncedSize, n.size, max(between-between%sectorSize, n.syncedSize)}[d.rng.IntN(3)])
	n.syncedSize = n.size
}
