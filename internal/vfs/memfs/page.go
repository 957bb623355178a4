package memfs

import (
	"bytes"

	"github.com/otelcarrier/carrier/internal/vfs"
)

const (
	pageSize   = vfs.BlockSize
	sectorSize = 512
)

// block is a page's bytes. Nil stands for zeros, which makes a preallocated file cheap.
type block = *[pageSize]byte

var zeros [pageSize]byte

func view(b block) []byte {
	if b == nil {
		return zeros[:]
	}
	return b[:]
}

func clone(b block) block {
	c := new([pageSize]byte)
	copy(c[:], view(b))
	return c
}

// page is one block of a file. Only cached is ever written to, and only when it is not shared.
type page struct {
	cached  block // what a read sees
	synced  block // what the device is sure to hold
	between block // if not nil, an unsynced state that the kernel may have written back
	dirty   bool
}

func (d *disk) resize(n *node, size int64) {
	d.charge(vfs.Footprint(size) - vfs.Footprint(n.size))
	n.resize(size)
}

func (n *node) resize(size int64) {
	count := int(vfs.Footprint(size) / pageSize)
	n.pages = append(n.pages[:min(count, len(n.pages))], make([]page, max(count-len(n.pages), 0))...)
	if size < n.size && size%pageSize > 0 {
		n.pages[count-1].edit(func(b []byte) { clear(b[size%pageSize:]) })
	}
	n.size, n.syncedSize = size, min(n.syncedSize, size)
}

// edit changes a page in the cache and on the device alike.
func (p *page) edit(change func([]byte)) {
	p.cached, p.synced, p.between = clone(p.cached), clone(p.synced), nil
	change(p.cached[:])
	change(p.synced[:])
}

func (n *node) read(b []byte, offset int64) (done int) {
	b = b[:min(int64(len(b)), max(n.size-offset, 0))]
	for done < len(b) {
		at := offset + int64(done)
		done += copy(b[done:], view(n.pages[at/pageSize].cached)[at%pageSize:])
	}
	return done
}

// write stores as much as there is room for.
func (d *disk) write(n *node, b []byte, offset int64) (done int) {
	free := max(d.capacity-d.used, 0) / pageSize * pageSize
	if short := offset + int64(len(b)) - vfs.Footprint(n.size) - free; short > 0 {
		b = b[:max(int64(len(b))-short, 0)]
	}
	if end := offset + int64(len(b)); len(b) > 0 && end > n.size {
		d.resize(n, end)
	}
	for done < len(b) {
		at := offset + int64(done)
		p, part := &n.pages[at/pageSize], b[done:][:min(len(b)-done, int(pageSize-at%pageSize))]
		done += len(part)
		if p.cached == nil && p.synced == nil && bytes.Equal(part, zeros[:len(part)]) {
			continue
		}
		if p.dirty && p.between == nil && d.rng.IntN(4) == 0 {
			p.between = p.cached
		}
		if p.cached == nil || p.cached == p.synced || p.cached == p.between {
			p.cached = clone(p.cached)
		}
		p.dirty = true
		copy(p.cached[at%pageSize:], part)
	}
	return done
}

// sync marks the pages clean whether or not they reached the device, as Linux does.
// After a failure they can still be read until they leave the cache.
func (n *node) sync(succeeded bool) {
	for i := range n.pages {
		if p := &n.pages[i]; p.dirty {
			if p.dirty, p.between = false, nil; succeeded {
				p.synced = p.cached
			}
		}
	}
	if succeeded {
		n.syncedSize = n.size
	}
}

// uncache drops the clean pages from an offset on.
func (n *node) uncache(offset int64) {
	for i := vfs.Footprint(offset) / pageSize; i < int64(len(n.pages)); i++ {
		if p := &n.pages[i]; !p.dirty {
			p.cached = p.synced
		}
	}
}
