package engine

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/client"
	"go.opentelemetry.io/collector/config/configretry"
	"go.uber.org/goleak"
	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"
	"google.golang.org/grpc/peer"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	kib = 1 << 10
	mib = 1 << 20

	testFolder = "/queue/carrier"
	tenantKey  = "x-tenant"

	laneLimit = 4096 // of each signal, as the docs state
)

func skipUnderRace(t *testing.T) {
	t.Helper()
	if raceDetector {
		t.Skip("too slow with the race detector: make test runs it without")
	}
}

// rig is an engine on a fake clock and a fake disk, with a ledger of every item.
type rig struct {
	*testing.T
	*backend
	fs   *memfs.FS
	set  Settings
	e    *Engine
	logs *observer.ObservedLogs
	link *link
	// clients is how requests have been compressed when they are put, as through the relay.
	clients otlpwire.Compression
	// destination, if set, takes the place of the backend and its ledger.
	destination  destination.Destination
	sources      int           // if set, a request has up to three parts, from so many resources
	lineInterval time.Duration // between the timestamps of log records; 0: they have none
	limits       limits
	past         Totals // of the engines before this one
	puts         sync.WaitGroup
}

// item is a ledger line. Its id is its index.
type item struct {
	lane                     laneID
	request                  int // the id of its first item
	source                   int
	size                     int
	failures                 int       // requests with it that got a retryable error; each may have had it deferred
	scouted                  bool      // it first arrived in a request of its own
	ackedAt                  time.Time // zero unless acknowledged
	nextID                   int       // of the first item that was put after the acknowledgement
	arrivedAt, lastArrivedAt time.Time
	delivered                int
	mayRepeat                int // how many deliveries beyond the first the promises excuse
}

type laneID struct {
	signal otlpwire.Signal
	tenant string
}

var logsLane = laneID{signal: otlpwire.Logs}

// run calls a test in a bubble, with an engine on the defaults at a small scale, changed by the options.
func run(t *testing.T, test func(*rig), options ...func(*rig)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		core, logs := observer.New(zap.InfoLevel)
		r := &rig{T: t, backend: &backend{t: t}, fs: memfs.New(1), logs: logs, limits: defaultLimits}
		r.set = Settings{
			Signals: map[otlpwire.Signal]Order{otlpwire.Logs: OldestFirst},
			Timeout: 30 * time.Second,
			Retry: configretry.BackOffConfig{
				InitialInterval: time.Second, MaxInterval: 30 * time.Second, Multiplier: 1.5, RandomizationFactor: 0.5,
			},
			BatchSize: 16 * kib, FlushTimeout: 200 * time.Millisecond,
			Directory: testFolder, BlockTimeout: 3 * time.Second, RingSize: 256 * kib, Shards: 2,
			MaxDiskSize: 64 * mib, Senders: 8, DrainTimeout: 5 * time.Second,
			Logger: zap.New(core),
		}
		for _, option := range options {
			option(r)
		}
		defer func() {
			if r.e != nil {
				r.crash(r.fs.Kill)
			}
		}()
		r.open()
		test(r)
	})
}

func withOrder(order Order) func(*rig) {
	return func(r *rig) { r.set.Signals = map[otlpwire.Signal]Order{otlpwire.Logs: order} }
}
func withPolicy(policy Policy) func(*rig)     { return func(r *rig) { r.set.Policy = policy } }
func withDurability(d Durability) func(*rig)  { return func(r *rig) { r.set.Durability = d } }
func withDisk(size int64) func(*rig)          { return func(r *rig) { r.set.MaxDiskSize = size } }
func withMaxAge(age time.Duration) func(*rig) { return func(r *rig) { r.set.MaxAge = age } }
func withTenants(r *rig)                      { r.set.MetadataKeys = []string{"X-Tenant"} }
func withBackendDown(r *rig)                  { r.answer(down) }

func withFullBatches(r *rig) { r.set.BatchSize, r.set.RingSize = mib, 8*mib }

func (r *rig) tryOpen() (err error) {
	r.link = &link{backend: r.backend, wire: r.wire, stored: r.stored}
	r.set.FS, r.set.Destination = r.fs, r.link
	if r.destination != nil {
		r.set.Destination = r.destination
	}
	if r.e, err = Open(r.set); err == nil && r.limits != defaultLimits {
		e := r.e.loop
		e.mail.call(func() {
			e.limits = r.limits
			e.touchAll()
		})
	}
	return err
}

func (r *rig) open() {
	r.Helper()
	require.NoError(r, r.tryOpen())
}

// close shuts the engine down cleanly, and checks that it leaves nothing open.
func (r *rig) close() {
	r.Helper()
	require.NoError(r, r.e.Close(context.Background()))
	require.Zero(r, r.fs.Handles(), "files left open")
	r.retire()
}

func (r *rig) restart() {
	r.Helper()
	r.close()
	r.open()
}

// crash cuts the engine off from the disk and the backend, and clears away what is left of it.
func (r *rig) crash(how func() *memfs.FS) {
	r.mu.Lock()
	r.link.cut = true
	r.fs = how()
	r.mu.Unlock()
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	_ = r.e.Close(ctx)
	r.retire()
}

func (r *rig) retire() {
	r.puts.Wait()
	r.past, r.e = r.totals(), nil
}

// put sends a request of new items, each of the given size, and enters them in the ledger.
func (r *rig) put(lane laneID, items, size int) error {
	return r.putWith(context.Background(), r.e, lane, items, size)
}

func (r *rig) putWith(ctx context.Context, e *Engine, lane laneID, items, size int) error {
	r.mu.Lock()
	first, link := len(r.items), r.link
	r.items = append(r.items, slices.Repeat([]item{{lane: lane, request: first, size: size}}, items)...)
	partItems := (items + 2) / 3
	for i := 0; i < items && r.sources > 0; i++ {
		r.items[first+i].source = (first + i/partItems) % r.sources
	}
	r.mu.Unlock()

	bodies := make([][]byte, items)
	for i := range bodies {
		bodies[i] = itemBody(first+i, size)
		if r.lineInterval > 0 {
			written := time.Duration(1+first+i) * r.lineInterval
			bodies[i] = append(binary.LittleEndian.AppendUint64([]byte{lineTimeTag}, uint64(written)), bodies[i]...)
		}
	}
	if lane.tenant != "" {
		metadata := client.NewMetadata(map[string][]string{tenantKey: {lane.tenant}, "authorization": {"marker-token"}})
		ctx = client.NewContext(ctx, client.Info{Metadata: metadata})
	}
	ctx = peer.NewContext(ctx, &peer.Peer{}) // a client on the network, which can try again
	var payload []byte
	if r.sources == 0 {
		payload = encode(lane.signal, bodies)
	}
	for i := 0; i < items && r.sources > 0; i += partItems {
		payload = appendPart(payload, (first+i/partItems)%r.sources, encode(lane.signal, bodies[i:min(i+partItems, items)]))
	}
	req := otlpwire.Request{Signal: lane.signal, Bytes: payload, Items: items}
	if r.clients.Codec != otlpwire.None {
		req.Codec, req.Compressed = r.clients.Codec, r.clients.Compress(lane.signal, payload)
	}
	err := e.Put(ctx, req)
	clear(payload) // the engine must not have kept them
	clear(req.Compressed)

	r.mu.Lock()
	defer r.mu.Unlock()
	for i := first; err == nil && !link.cut && i < first+items; i++ {
		r.items[i].ackedAt, r.items[i].nextID = time.Now(), len(r.items)
	}
	return err
}

// itemBody is an id and then noise, which does not compress, so that sizes on disk are predictable.
// No message starts with a zero, so compression leaves these bytes in order.
func itemBody(id, size int) []byte {
	var noise rand.PCG
	noise.Seed(uint64(id), 0)
	b := binary.BigEndian.AppendUint64(make([]byte, 0, size+8), uint64(id))
	for len(b) < size {
		b = binary.LittleEndian.AppendUint64(b, noise.Uint64())
	}
	return b
}

// fill puts about the given bytes in requests of 4 KiB, all of which must be accepted.
func (r *rig) fill(lane laneID, bytes int) {
	r.Helper()
	for range bytes / (4 * kib) {
		require.NoError(r, r.put(lane, 8, 500))
	}
}

// fillUp puts requests until one is refused, and returns how long that one took.
func (r *rig) fillUp(lane laneID) time.Duration {
	r.Helper()
	for range 100_000 {
		start := time.Now()
		if err := r.put(lane, 8, 500); err != nil {
			require.ErrorIs(r, err, ErrFull)
			return time.Since(start)
		}
	}
	require.FailNow(r, "the queue never filled")
	return 0
}

func (r *rig) pass(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

// stats returns a snapshot, once it has checked the accounting promise on it.
func (r *rig) stats() Stats {
	stats := r.e.Stats()
	for signal, s := range stats.Signals {
		out := s.Delivered + s.Ring.Items + s.Log.Items + s.DeadLettered + s.Lost()
		if s.Accepted+s.Recovered != out || min(s.Ring.Items, s.Ring.Bytes, s.Log.Items) < 0 {
			r.Fatalf("the books of %s do not add up: %+v", signal, s)
		}
	}
	return stats
}

// totals adds up all signals, over all engines so far.
func (r *rig) totals() Totals {
	r.Helper()
	t := r.past
	for _, s := range r.stats().Signals {
		t.Accepted += s.Accepted
		t.Delivered += s.Delivered
		t.DeadLettered += s.DeadLettered
		t.Spilled += s.Spilled
		for reason, items := range s.Dropped {
			t.Dropped[reason] += items
		}
	}
	return t
}

func (r *rig) queued() (items int64) {
	for _, s := range r.stats().Signals {
		items += s.Ring.Items + s.Log.Items
	}
	return items
}

// await lets time pass until a condition holds, for at most an hour, and returns how long that took.
func (r *rig) await(what string, done func() bool) time.Duration {
	r.Helper()
	start := time.Now()
	for synctest.Wait(); !done(); r.pass(max(time.Since(start)/8, 10*time.Millisecond)) {
		if time.Since(start) > time.Hour {
			require.FailNow(r, "waited in vain for "+what, "%+v", r.stats())
		}
	}
	return time.Since(start)
}

func (r *rig) awaitEmpty() time.Duration {
	r.Helper()
	return r.await("the queue to drain", func() bool { return r.queued() == 0 })
}

// missing returns the ids that were acknowledged and have not arrived.
func (r *rig) missing() (ids []int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for id, it := range r.items {
		if !it.ackedAt.IsZero() && it.delivered == 0 {
			ids = append(ids, id)
		}
	}
	return ids
}

func (r *rig) duplicates() (n int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, it := range r.items {
		n += max(it.delivered-1, 0)
	}
	return n
}

// requireAllArrive heals the backend, and checks that all that was acknowledged reaches it.
func (r *rig) requireAllArrive() {
	r.Helper()
	r.answer(nil)
	r.awaitEmpty()
	require.Empty(r, r.missing())
}

// requireInOrder checks that no item first arrived behind one of its lane that was put after its acknowledgement,
// or that followed it in the same request. Under PerSource it compares only the items of one source.
func (r *rig) requireInOrder() {
	r.Helper()
	r.requireInOrderUnless(func(_, _ item) bool { return false })
}

func (r *rig) requireInOrderUnless(excused func(behind, ahead item) bool) {
	r.Helper()
	r.mu.Lock()
	defer r.mu.Unlock()
	type stream struct {
		laneID
		source int
	}
	arrived := map[stream][]int{} // in rising order
	for _, id := range r.arrivals {
		it := r.items[id]
		if it.ackedAt.IsZero() {
			continue
		}
		s := stream{laneID: it.lane}
		if r.set.Signals[it.lane.signal] == PerSource {
			s.source = it.source
		}
		place, _ := slices.BinarySearch(arrived[s], id)
		for _, ahead := range arrived[s][place:] {
			if (ahead >= it.nextID || r.items[ahead].request == it.request) && !excused(it, r.items[ahead]) {
				require.FailNow(r, "out of order", "item %d came after %d: %+v, %+v", id, ahead, it, r.items[ahead])
			}
		}
		arrived[s] = slices.Insert(arrived[s], place, id)
	}
}

func (r *rig) files(suffix string) []string {
	return slices.DeleteFunc(r.fs.Files(testFolder), func(path string) bool { return !strings.HasSuffix(path, suffix) })
}

// deadLetters returns the reason for each dead-lettered id.
func (r *rig) deadLetters() map[int]string {
	r.Helper()
	log, err := logstore.Open(r.fs, queuedir.DeadLetterDir(testFolder), 0)
	require.NoError(r, err)
	reasons := map[int]string{}
	for {
		entry, err := log.Next()
		if errors.Is(err, io.EOF) {
			return reasons
		}
		if err != nil {
			continue // an unfinished write, whose items were still queued
		}
		body, err := logstore.Read(r.fs, entry)
		if err != nil {
			continue
		}
		body, err = queuedir.Unpack(entry, body)
		require.NoError(r, err)
		for _, id := range decode(otlpwire.Signal(entry.Signal), body) {
			reasons[id] = entry.Note
		}
	}
}

func (r *rig) logged(snippet string) int { return r.logs.FilterMessageSnippet(snippet).Len() }
