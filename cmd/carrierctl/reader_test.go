package main

import (
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/reply"
	"github.com/otelcarrier/carrier/internal/vfs"
)

func TestDamageIsNamedAndCostsOnlyItsBatch(t *testing.T) {
	q := newQueue(t)
	q.mirror(otlpwire.Traces, "", 100, 200)
	middle, letter := stored(otlpwire.Logs, "", 10, 20, 0, ""), stored(otlpwire.Logs, "", 300, 303, 0, "bad")
	q.write(q.laneDir(otlpwire.Logs), stored(otlpwire.Logs, "", 0, 10, 0, ""), middle, stored(otlpwire.Logs, "", 20, 30, 0, ""))
	q.deadLetters(letter)
	assert.Equal(t, q.folder+": no damage\n", succeed(t, "verify", q.dir).out)

	places := map[string]string{
		q.corrupt("logs/*/*.seg", middle.Body):            "10 items",
		q.corrupt("traces/*.mirror", []byte("item-120.")): "50 items",
		q.corrupt("dead-letters/*.seg", letter.Body):      "3 items",
		q.corrupt("version", []byte("CARRIER")):           "0 items",
	}
	verified := expect(t, exitIncomplete, "verify", q.dir)
	assert.Contains(t, verified.err, "damaged places: 4")
	for path, items := range places {
		assert.Regexp(t, `\Q`+path+`\E: damaged at offset \d+: `+items, verified.out)
	}

	sound := slices.Concat(span(0, 10), span(20, 30), span(150, 200))
	dumped := expect(t, exitIncomplete, "dump", q.dir)
	assert.ElementsMatch(t, sound, idsIn(dumped.out))
	assert.Contains(t, dumped.err, "damaged places: 2")

	s := newServer(t, nil)
	drained := expect(t, exitIncomplete, "drain", q.dir, "--config", s.config(t, ""))
	assert.Contains(t, drained.out, "70 delivered, 0 dead-lettered, 60 lost, 0 left")
	assert.Contains(t, drained.err, "the lost items cannot be sent again")
	assert.Equal(t, sound, s.taken())
}

// busyFS lets a test act as a collector would, just before a file is opened or a directory listed.
type busyFS struct {
	vfs.OS
	before func(path string)
}

func (b busyFS) Open(path string, mode vfs.Mode) (vfs.File, error) {
	b.before(path)
	return b.OS.Open(path, mode)
}

func (b busyFS) List(dir string) ([]vfs.Info, error) {
	b.before(dir)
	return b.OS.List(dir)
}

// dumpBeside dumps the logs signal, runs an act before the nth use of a file, and expects no damage.
// It reports whether there were that many uses.
func (q queue) dumpBeside(nth int, act func()) (ids []int, acted bool) {
	var mu sync.Mutex
	r := newReader(q.Errorf)
	r.fs = busyFS{before: func(string) {
		mu.Lock()
		defer mu.Unlock()
		if nth--; nth == 0 {
			act()
		}
	}}
	var out strings.Builder
	require.NoError(q, r.dump(q.Context(), &out, []folder{newFolder(q.folder)}, queuedir.Filter{Signals: []otlpwire.Signal{otlpwire.Logs}}))
	return idsIn(out.String()), nth <= 0
}

func TestSpillAtAnyMomentIsNotMissed(t *testing.T) {
	for nth, acted := 1, true; acted; nth++ {
		q := newQueue(t)
		q.mirror(otlpwire.Logs, "", 0, 10)
		var ids []int
		ids, acted = q.dumpBeside(nth, func() { q.spill(otlpwire.Logs, "", 0, 0) })
		assert.Subset(t, ids, span(0, 10), "before use %d", nth)
	}
}

func TestDeletionAtAnyMomentIsNotDamage(t *testing.T) {
	for nth, acted := 1, true; acted; nth++ {
		q := newQueue(t)
		q.write(q.laneDir(otlpwire.Logs), stored(otlpwire.Logs, "", 0, 10, 0, ""), stored(otlpwire.Logs, "", 10, 20, 0, ""))
		var ids []int
		ids, acted = q.dumpBeside(nth, func() { _ = os.RemoveAll(q.laneDir(otlpwire.Logs)) })
		assert.Subset(t, span(0, 20), ids)
	}
}

func TestRecordWrittenDuringAReadIsNotDamage(t *testing.T) {
	q := newQueue(t)
	q.mirror(otlpwire.Logs, "", 0, 10)
	path := q.files("logs/*.mirror")[0]
	whole := must(os.ReadFile(path))
	q.corrupt("logs/*.mirror", []byte("item-5."))

	// The first two uses are the listing and the first read.
	ids, _ := q.dumpBeside(3, func() { require.NoError(t, os.WriteFile(path, whole, 0o600)) })
	assert.Equal(t, span(0, 10), ids)
}

func TestReadingBesideARunningEngine(t *testing.T) {
	for name, verdict := range map[string]reply.Verdict{"replay": reply.Delivered, "outage": reply.Unavailable} {
		t.Run(name, func(t *testing.T) {
			q := newQueue(t)
			q.spill(otlpwire.Logs, "a", 0, 3000)
			e := q.open(verdict, time.Millisecond)
			done := make(chan struct{})
			go func() {
				defer close(done)
				req := request(otlpwire.Logs, 0, 20)
				for range 1000 {
					assert.NoError(t, e.Put(tenantContext("b"), req))
				}
			}()
			for running := true; running; {
				select {
				case <-done:
					running = false
				default:
				}
				for _, args := range readingCommands(q.dir) {
					assert.Empty(t, succeed(t, args...).err)
				}
			}
		})
	}
}
