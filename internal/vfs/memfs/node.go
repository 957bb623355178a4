package memfs

import (
	"io/fs"
	"iter"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/otelcarrier/carrier/internal/vfs"
)

// node is a directory or a file.
type node struct {
	entries map[string]*node
	earlier map[string][]*node // what each name has meant since the last SyncDir; nil for nothing

	pages            []page
	size, syncedSize int64
	handles          int
	locked, unlinked bool
}

func newDir() *node { return &node{entries: map[string]*node{}, earlier: map[string][]*node{}} }

func (n *node) isDir() bool { return n.entries != nil }

func (n *node) describe(path string) vfs.Info {
	return vfs.Info{Name: filepath.Base(path), Size: n.size, Dir: n.isDir()}
}

func (n *node) setEntry(name string, child *node) {
	n.earlier[name] = append(n.earlier[name], n.entries[name])
	if n.entries[name] = child; child == nil {
		delete(n.entries, name)
	}
}

// footprint is the space that a node and all below it take. A directory takes one block.
func (n *node) footprint() int64 {
	if !n.isDir() {
		return vfs.Footprint(n.size)
	}
	total := int64(vfs.BlockSize)
	for _, child := range n.entries {
		total += child.footprint()
	}
	return total
}

func (d *disk) charge(bytes int64) {
	d.used += bytes
	d.peak = max(d.peak, d.used)
}

// unlink gives back the space of a tree, except for that of files that are still open.
func (d *disk) unlink(n *node) {
	for name, child := range n.entries {
		d.unlink(child)
		delete(n.entries, name)
	}
	if n.unlinked = true; n.handles == 0 {
		d.charge(-n.footprint())
	}
}

func elements(path string) iter.Seq[string] {
	return func(yield func(string) bool) {
		for name := range strings.SplitSeq(filepath.ToSlash(filepath.Clean(path)), "/") {
			if name != "" && name != "." && !yield(name) {
				return
			}
		}
	}
}

func (d *disk) find(path string) (*node, error) {
	n := d.root
	for name := range elements(path) {
		if !n.isDir() {
			return nil, syscall.ENOTDIR
		}
		if n = n.entries[name]; n == nil {
			return nil, fs.ErrNotExist
		}
	}
	return n, nil
}

func (d *disk) findDir(path string) (*node, error) {
	n, err := d.find(path)
	if err == nil && !n.isDir() {
		return nil, syscall.ENOTDIR
	}
	return n, err
}

func (d *disk) findParent(path string) (dir *node, name string, err error) {
	path = filepath.Clean(path)
	dir, err = d.findDir(filepath.Dir(path))
	return dir, filepath.Base(path), err
}

func (d *disk) findFile(path string, create bool) (*node, error) {
	dir, name, err := d.findParent(path)
	if err != nil {
		return nil, err
	}
	if create && dir.entries[name] == nil {
		dir.setEntry(name, &node{})
	}
	switch n := dir.entries[name]; {
	case n == nil:
		return nil, fs.ErrNotExist
	case n.isDir():
		return nil, syscall.EISDIR
	default:
		return n, nil
	}
}
