package ringqueue

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

const dir = "/q"

// noise is what payloads are cut from.
var noise = func() []byte {
	b := make([]byte, 1<<17)
	_, _ = rand.NewChaCha8([32]byte{}).Read(b)
	return b
}()

func newRand(seed uint64) *rand.Rand { return rand.New(rand.NewPCG(seed, 1)) }

func itemsOf(id int) int { return 1 + id%7 }

// entry returns an entry whose every field follows from its id and the length of its payload.
func entry(id, length int) *Entry {
	e := &Entry{Key: strings.Repeat("k", id%4*11), Payload: noise[id%65521:][:length], Items: itemsOf(id), Time: int64(id)}
	if id%3 == 2 {
		e.Codec, e.RawSize, e.Note = uint8(1+id%2), id+length, noise[id%101:][:id%5*3]
	}
	return e
}

// sized returns an entry that fills so many cells exactly, at least two.
func sized(id, cells int) *Entry {
	return entry(id, cells*cellSize-headerSize-trailerSize-len(entry(id, 0).Key)-entry(id, 0).prefaceLen())
}

// identify returns a record's id, and panics unless the record is all that entry made it.
func identify(r Record) int {
	id := int(r.Time())
	want := entry(id, r.Len())
	if string(r.Key()) != want.Key || r.Items() != want.Items || !bytes.Equal(r.Payload(), want.Payload) ||
		r.Codec() != want.Codec || !bytes.Equal(r.Note(), want.Note) || r.RawSize() != cmp.Or(want.RawSize, r.Len()) {
		panic(fmt.Sprintf("record %d at position %d is not what was put", id, r.position))
	}
	return id
}

func ids(records []Record) []int {
	found := []int{}
	for _, r := range records {
		found = append(found, identify(r))
	}
	return found
}

func lostItems(damage []format.Damage) (n int) {
	for _, d := range damage {
		n += d.Items
	}
	return n
}

// rig is a ring with what its owner and its checkpointer need.
type rig struct {
	*Ring
	t      testing.TB
	disk   *memfs.FS
	wake   chan struct{}
	damage []format.Damage
}

func tryOpen(t testing.TB, disk *memfs.FS, set Settings) (g *rig, err error) {
	g = &rig{t: t, disk: disk, wake: make(chan struct{}, 1)}
	if set.Wake = g.wake; disk != nil {
		set.FS, set.Dir = disk, dir
	}
	g.Ring, g.damage, err = Open(set)
	return g, err
}

// open opens a ring and creates its mirrors, or keeps it in memory if disk is nil.
func open(t testing.TB, disk *memfs.FS, set Settings) *rig {
	g, err := tryOpen(t, disk, set)
	require.NoError(t, err)
	g.repair()
	return g
}

func oneShard(cells int) Settings { return Settings{Shards: 1, ShardSize: cells * cellSize} }

// sometimesDisk returns a disk for every other seed.
func sometimesDisk(seed uint64) *memfs.FS {
	if seed%2 == 0 {
		return nil
	}
	return memfs.New(seed)
}

// nearWraparound moves an empty ring to just short of a lap's end, or of 2³².
func (g *rig) nearWraparound(rng *rand.Rand) *rig {
	for _, s := range g.shards {
		start := [...]uint64{s.capacity(), 1 << 32, s.capacity() << 40}[rng.IntN(3)] - cellSize*(1+rng.Uint64N(2))
		s.reset(start, start)
	}
	return g
}

func (g *rig) repair() (lost bool) {
	lost, err := g.Repair(math.MaxInt64)
	require.NoError(g.t, err)
	return lost
}

func (g *rig) put(entries ...*Entry) {
	for _, e := range entries {
		require.NoError(g.t, g.TryPut(0, e))
	}
}

// begin is a producer that pauses after its claim.
func (g *rig) begin(e *Entry) (finish func()) {
	record, err := g.claim(0, e.size())
	require.NoError(g.t, err)
	return func() { require.NoError(g.t, g.complete(record, e)) }
}

func (g *rig) drain() (records []Record) {
	g.Drain(func(r Record) { records = append(records, r) })
	return records
}

func (g *rig) woken() bool {
	select {
	case <-g.wake:
		return true
	default:
		return false
	}
}

func (g *rig) kill() *rig      { return open(g.t, g.disk.Kill(), g.set) }
func (g *rig) powerLoss() *rig { return open(g.t, g.disk.PowerLoss(), g.set) }

func (g *rig) mirror() *mirror { return g.shards[0].mirror.Load() }

// goPut puts from another goroutine.
func (g *rig) goPut(e *Entry) <-chan error {
	result := make(chan error, 1)
	go func() { result <- g.Put(g.t.Context(), 0, e) }()
	return result
}
