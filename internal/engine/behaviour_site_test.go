package engine

import (
	"bytes"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.opentelemetry.io/collector/component"
	"google.golang.org/protobuf/encoding/protowire"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

const (
	// Items, batches and the ring are all an eighth of their usual size.
	siteItemSize  = 32
	siteBatchSize = 128 * kib
	siteRingSize  = 2 * mib

	// promptly is the longest that an item may take and still count as keeping up.
	promptly = 10 * time.Second

	// After the load, fillerSource sends a little that nothing is wrong with and that no figure counts.
	// An exporter can tell bad data from a bad backend only while other data passes.
	fillerSource = -1
)

// load is what the clients send, and how far away the backend is.
type load struct {
	signal    otlpwire.Signal
	sources   int
	partItems int // in each resource's part of a request
	parts     int // in each request
	interval  time.Duration
	lasts     time.Duration
	burst     int  // requests that come at once when the load ends
	tenants   bool // each source is a tenant
	// sourceOf names the source of the nth part. If it is nil, the sources take turns.
	sourceOf func(n int, at time.Duration) int
	// heavySource, if not 0, has a resource that outweighs its items.
	heavySource int

	roundTrip time.Duration
	bandwidth int // bytes a second that requests share; 0: no limit
}

// site is the clients and the backend of one exporter, with a ledger that is cheap enough for millions of items.
// Ids count up from 0, so each belongs to part id/partItems.
type site struct {
	component.StartFunc
	component.ShutdownFunc
	load
	t     *testing.T
	bad   func(*site, int) bool // the items that the backend will never take
	start time.Time

	unanswered atomic.Int32 // requests that are stored, and whose reply is on its way

	mu       sync.Mutex
	rule     rule
	dice     *rand.Rand
	sent     []sentPart
	writes   []uint16 // by id
	bySource map[int]*sourceState
	inFlight []*call
	figures
}

type sentPart struct {
	*sourceState
	due time.Duration
}

type sourceState struct {
	source int
	newest int // the highest id stored
}

// call is a request as the backend sees it.
type call struct {
	ids       []int
	sources   []int // of each part
	size      int
	heavySize int // of the heavy source's parts
}

// figures leave the filler out. A good item is one that the backend has nothing against.
type figures struct {
	good, arrived, prompt int // good items: sent, stored, and stored promptly
	turnedAway            int // good items whose client got an error
	written               int // good items stored, with repeats
	offered, carried      int // bytes from the clients, and to the backend
	heavyOffered          int
	heavyCarried          int
	lastArrival           time.Duration
	longestWait           time.Duration // of any source but the odd one
	reordered             int           // items first stored after a later one of their source
	reorderedInLane       int           // the same, of any source
	newestInLane          int
	sideBySide            int           // requests that shared a source with one in flight
	widestSpan            time.Duration // of the times at which requests in flight together were accepted
	largestOfBurst        int           // among the first requests after the burst
}

func newSite(t *testing.T, l load, b backendCase, seed uint64) *site {
	return &site{
		load: l, t: t, bad: b.bad, rule: b.rule, start: time.Now(), dice: rand.New(rand.NewPCG(seed, 4)),
		bySource: map[int]*sourceState{},
	}
}

func (s *site) now() time.Duration     { return time.Since(s.start) }
func (s *site) partOf(id int) sentPart { return s.sent[id/s.partItems] }
func (s *site) isFiller(id int) bool   { return s.partOf(id).source == fillerSource }
func (s *site) isBad(id int) bool      { return s.bad != nil && s.bad(s, id) && !s.isFiller(id) }

func (s *site) snapshot() figures {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.figures
}

// send gives an exporter the clients' next request.
func (s *site) send(accept func(*call, []byte) bool, due time.Duration, filler bool) {
	s.mu.Lock()
	c, good := &call{ids: make([]int, 0, s.parts*s.partItems)}, 0
	payload := make([]byte, 0, s.parts*(s.partItems*siteItemSize+128))
	for range s.parts {
		n, source := len(s.sent), fillerSource
		if !filler && s.sourceOf != nil {
			source = s.sourceOf(n, due)
		} else if !filler {
			source = n % s.sources
		}
		if s.bySource[source] == nil {
			s.bySource[source] = &sourceState{source: source}
		}
		s.sent, s.writes = append(s.sent, sentPart{s.bySource[source], due}), append(s.writes, make([]uint16, s.partItems)...)
		before := len(payload)
		payload = s.appendPart(payload, source, n*s.partItems)
		s.addPart(c, source, len(payload)-before)
		for id := n * s.partItems; id < len(s.writes); id++ {
			if c.ids = append(c.ids, id); !filler && !s.isBad(id) {
				good++
			}
		}
	}
	s.good, s.offered, s.heavyOffered = s.good+good, s.offered+c.size, s.heavyOffered+c.heavySize
	s.mu.Unlock()

	if !accept(c, payload) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.turnedAway += good
	}
}

func (s *site) isHeavy(source int) bool { return source != 0 && source == s.heavySource }

func (s *site) addPart(c *call, source, size int) {
	if c.sources, c.size = append(c.sources, source), c.size+size; s.isHeavy(source) {
		c.heavySize += size
	}
}

// sendLoad runs the load to its end. It calls each, if there is one, before every request.
func (s *site) sendLoad(accept func(*call, []byte) bool, each func(due time.Duration)) {
	for due := time.Duration(0); due < s.lasts; due += s.interval {
		time.Sleep(due - s.now())
		if each != nil {
			each(due)
		}
		s.send(accept, due, false)
	}
	time.Sleep(s.lasts - s.now())
	for range s.burst {
		s.send(accept, s.lasts, false)
	}
}

// Compression implements destination.Destination.
func (*site) Compression() (wire, stored otlpwire.Compression) { return wire, stored }

// Send implements destination.Destination.
func (s *site) Send(ctx context.Context, req destination.Request) reply.Outcome {
	c := &call{ids: make([]int, 0, len(req.Body)/siteItemSize)}
	for rest := req.Body; len(rest) > 0; {
		part, n := protowire.ConsumeBytes(rest[1:])
		resource, m := protowire.ConsumeBytes(part[1:])
		source, first := sourceIn(resource), len(c.ids)
		c.ids = appendIDs(c.ids, part[1+m:], len(nesting(s.signal))-1)
		s.addPart(c, source, 1+n)
		rest = rest[1+n:]

		s.mu.Lock()
		misplaced := s.partOf(c.ids[first]).source != source || s.partOf(c.ids[len(c.ids)-1]).source != source
		s.mu.Unlock()
		if misplaced || s.tenants && strings.Join(req.Metadata[tenantKey], ",") != strconv.Itoa(source) {
			s.t.Errorf("item %d arrived under source %d and metadata %v", c.ids[first], source, req.Metadata)
		}
	}
	return s.serve(ctx, c)
}

// serve carries a request to the backend and its reply back. The way there takes a random part
// of the round trip, so requests in flight together can pass each other.
func (s *site) serve(ctx context.Context, c *call) reply.Outcome {
	timedOut := reply.Outcome{Verdict: reply.TimedOut, Reason: "timed out"}
	there := s.depart(c)
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.inFlight = slices.DeleteFunc(s.inFlight, func(other *call) bool { return other == c })
	}()
	if !s.upload(ctx, c) || !sleepUnlessDone(ctx, there) {
		return timedOut
	}

	s.mu.Lock()
	var out reply.Outcome
	if s.rule != nil {
		out = s.rule(s, c)
	}
	if out.Verdict == reply.Delivered {
		s.store(c.ids)
		s.unanswered.Add(1)
		defer s.unanswered.Add(-1)
	}
	if out.Verdict != reply.Unreachable {
		s.carried, s.heavyCarried = s.carried+c.size, s.heavyCarried+c.heavySize
	}
	s.mu.Unlock()

	if out.Verdict == reply.TimedOut {
		<-ctx.Done()
	}
	if !sleepUnlessDone(ctx, s.roundTrip-there) {
		return timedOut
	}
	return out
}

// depart notes what a request shares the link with, and returns how long it takes to the backend.
func (s *site) depart(c *call) time.Duration {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, other := range s.inFlight {
		if slices.ContainsFunc(c.sources, func(source int) bool { return source != fillerSource && slices.Contains(other.sources, source) }) {
			s.sideBySide++
			oldest, newest := min(c.ids[0], other.ids[0]), max(c.ids[len(c.ids)-1], other.ids[len(other.ids)-1])
			s.widestSpan = max(s.widestSpan, s.partOf(newest).due-s.partOf(oldest).due)
		}
	}
	s.inFlight = append(s.inFlight, c)
	if since := s.now() - s.lasts; since >= 0 && since <= 3*s.roundTrip {
		s.largestOfBurst = max(s.largestOfBurst, c.size)
	}
	return s.roundTrip/4 + time.Duration(s.dice.Int64N(int64(s.roundTrip/2)))
}

// upload takes as long as a request needs with an equal share of the bandwidth.
func (s *site) upload(ctx context.Context, c *call) bool {
	for left := c.size; s.bandwidth > 0 && left > 0; {
		s.mu.Lock()
		share := s.bandwidth / len(s.inFlight)
		s.mu.Unlock()
		step := min(left, share/2)
		if !sleepUnlessDone(ctx, time.Duration(step)*time.Second/time.Duration(share)) {
			return false
		}
		left -= step
	}
	return true
}

func sleepUnlessDone(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}

// store has the backend keep items. The caller holds the lock.
func (s *site) store(ids []int) {
	f, now := s.figures, s.now()
	for _, id := range ids {
		s.writes[id]++
		part := s.partOf(id)
		if part.source == fillerSource || s.isBad(id) {
			continue
		}
		if f.written++; s.writes[id] > 1 {
			continue
		}
		f.arrived, f.lastArrival = f.arrived+1, now
		if now-part.due <= promptly {
			f.prompt++
		}
		if part.source != oddSource {
			f.longestWait = max(f.longestWait, now-part.due)
		}
		if id < part.newest {
			f.reordered++
		}
		if id < f.newestInLane {
			f.reorderedInLane++
		}
		part.newest, f.newestInLane = max(part.newest, id), max(f.newestInLane, id)
	}
	s.figures = f
}

// unstored counts the items, good or bad, that the backend does not have.
func (s *site) unstored() (n int64) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, writes := range s.writes {
		if writes == 0 {
			n++
		}
	}
	return n
}

func appendField(b []byte, number protowire.Number, body []byte) []byte {
	return protowire.AppendBytes(protowire.AppendTag(b, number, protowire.BytesType), body)
}

func appendAttribute(resource []byte, key string, value []byte) []byte {
	return appendField(resource, 1, appendField(appendField(nil, 1, []byte(key)), 2, appendField(nil, 1, value)))
}

// appendPart adds a resource and its items to a request. An item's time_unix_nano is its id.
func (s *site) appendPart(b []byte, source, firstID int) []byte {
	var resource []byte
	if s.isHeavy(source) {
		resource = appendAttribute(resource, "process.command_line", make([]byte, siteBatchSize/4))
	}
	resource = appendAttribute(resource, "service.name", []byte("shop"))
	resource = appendAttribute(resource, "service.instance.id", strconv.AppendInt([]byte("#"), int64(source), 10))
	resource = appendField(nil, 1, resource)

	fields := nesting(s.signal)
	inner := len(fields) - 1
	sizes := make([]int, inner) // of what each enclosing field holds
	sizes[inner-1] = s.partItems * siteItemSize
	for i := inner - 1; i > 0; i-- {
		sizes[i-1] = 1 + protowire.SizeBytes(sizes[i])
	}
	sizes[0] += len(resource)
	for i, size := range sizes {
		if b = protowire.AppendVarint(protowire.AppendTag(b, fields[i], protowire.BytesType), uint64(size)); i == 0 {
			b = append(b, resource...)
		}
	}

	timeField, textField := protowire.Number(1), protowire.Number(3)
	if s.signal == otlpwire.Metrics {
		timeField, textField = 3, 15
	}
	body := protowire.AppendFixed64(protowire.AppendTag(nil, timeField, protowire.Fixed64Type), 0)
	encoded := appendField(nil, fields[inner], appendField(body, textField, make([]byte, siteItemSize-len(body)-4)))
	for id := firstID; id < firstID+s.partItems; id++ {
		binary.LittleEndian.PutUint64(encoded[3:], uint64(id))
		b = append(b, encoded...)
	}
	return b
}

func sourceIn(resource []byte) int {
	source, _ := strconv.Atoi(string(resource[bytes.LastIndexByte(resource, '#')+1:]))
	return source
}

func appendIDs(ids []int, b []byte, depth int) []int {
	for ; depth == 1 && len(b) > 0; b = b[siteItemSize:] {
		ids = append(ids, int(binary.LittleEndian.Uint64(b[3:])))
	}
	for len(b) > 0 {
		inner, n := protowire.ConsumeBytes(b[1:])
		ids, b = appendIDs(ids, inner, depth-1), b[1+n:]
	}
	return ids
}
