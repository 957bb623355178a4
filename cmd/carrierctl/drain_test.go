package main

import (
	"context"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

func TestRescueDeliversEveryItemOnce(t *testing.T) {
	q := newQueue(t).component("carrier/old")
	q.spill(otlpwire.Traces, "a", 0, 3000)
	q.spill(otlpwire.Logs, "b", 3000, 6000)
	q.spill(otlpwire.Profiles, "b", 6000, 6100)
	q.spill(otlpwire.Metrics, "", 6100, 9000)
	q.mirror(otlpwire.Metrics, "", 9000, 9100)
	q.mirror(otlpwire.Traces, "c", 9100, 9200)
	require.EqualValues(t, 9200, q.status().QueuedItems)

	s := newServer(t, nil)
	config := s.config(t, "batch: {max_size: 16KiB}")
	assert.Contains(t, succeed(t, "drain", q.dir, "--config", config).out, "carrier/old: 9,200 delivered, 0 dead-lettered, 0 lost, 0 left")
	assert.Equal(t, span(0, 9200), s.taken())
	assert.Equal(t, span(6100, 9100), s.byTenant[""], "metrics keep their order")
	assert.Equal(t, span(9100, 9200), s.byTenant["c"])
	assert.Len(t, s.byTenant["a"], 3000)

	assert.Zero(t, q.status().QueuedItems)
	assert.Contains(t, succeed(t, "drain", q.dir, "--config", config).out, "nothing to send")
}

func TestDrainOverGRPCInAnotherCodec(t *testing.T) {
	q, s := newQueue(t), newServer(t, nil)
	q.spill(otlpwire.Logs, "a", 0, 100)
	q.deadLetters(stored(otlpwire.Logs, "b", 100, 110, 0, "bad"))
	config := fmt.Sprintf("yaml:exporters::carrier::grpc: {endpoint: %q, compression: zstd, tls: {insecure: true}}", s.serveGRPC(t))

	assert.Contains(t, succeed(t, "drain", q.dir, "--config", config).err, "The dead letters hold 10 items")
	succeed(t, "drain", q.dir, "--config", config, "--dead-letters")
	assert.Equal(t, map[string][]int{"a": span(0, 100), "b": span(100, 110)}, s.byTenant)
}

func TestDrainReadsAConfigAsTheCollectorDoes(t *testing.T) {
	q, s := newQueue(t), newServer(t, nil)
	q.spill(otlpwire.Logs, "", 0, 10)
	t.Setenv("BACKEND", s.url)
	t.Setenv("TOKEN", "0123")
	base := writeConfig(t, "exporters:\r\n  carrier:\r\n    http:\r\n      endpoint: ${env:BACKEND}\r\n      headers:\r\n        token: ${TOKEN}\r\n")

	assert.Contains(t, expect(t, exitFailed, "drain", q.dir, "--config", base+"x").err, "unable to read")
	assert.Contains(t, expect(t, exitFailed, "drain", q.dir, "--config", "yaml:exporters::debug:").err, "no carrier exporter")
	assert.Contains(t, expect(t, exitFailed, "drain", q.dir, "--config", base, "--config", "yaml:exporters::carrier::queue::senders: 0").err, "queue.senders is 0")

	r := succeed(t, "drain", q.dir, "--config", base, "--config", "yaml:exporters::carrier::http::headers::more: ${env:CARRIER_UNSET}")
	assert.Contains(t, r.err, "CARRIER_UNSET")
	assert.Equal(t, "0123", s.header.Get("token"))
	assert.Equal(t, span(0, 10), s.taken())
}

func TestDrainChoosesTheExporter(t *testing.T) {
	one, two := newServer(t, nil), newServer(t, nil)
	config := writeConfig(t, fmt.Sprintf("exporters: {carrier/one: {http: {endpoint: %q}}, carrier/Two: {http: {endpoint: %q}}}", one.url, two.url))
	old := newQueue(t)
	old.spill(otlpwire.Logs, "", 0, 10)
	old.component("carrier/one").spill(otlpwire.Logs, "", 10, 20)
	old.component("carrier/Two").spill(otlpwire.Logs, "", 20, 30)
	drain := func(code int, dir string, flags ...string) string {
		return expect(t, code, append([]string{"drain", dir, "--config", config}, flags...)...).err
	}

	assert.Contains(t, drain(exitFailed, old.dir), "Give one of their folders")
	assert.Contains(t, drain(exitFailed, old.folder), "choose one of carrier/Two, carrier/one with --exporter")
	assert.Contains(t, drain(exitFailed, old.folder, "--exporter", "carrier/three"), "carrier/Two, carrier/one")
	drain(exitOK, old.folder, "--exporter", "carrier/one")
	assert.Contains(t, drain(exitFailed, old.dir, "--exporter", "carrier/one"), "Give one of their folders")
	drain(exitOK, old.dir)
	assert.Equal(t, span(0, 20), one.taken())
	assert.Equal(t, span(20, 30), two.taken())
}

func TestDrainDropsNothingWhateverTheConfigSays(t *testing.T) {
	q := newQueue(t)
	q.write(q.laneDir(otlpwire.Logs), stored(otlpwire.Logs, "", 0, 10, 72*time.Hour, ""), stored(otlpwire.Logs, "", 10, 20, 72*time.Hour, ""))
	// This is more than the tenth of max_disk_size that dead letters may take.
	bulky := stored(otlpwire.Traces, "", 100, 101, 0, "bad")
	bulky.Body = make([]byte, 1<<20)
	q.deadLetters(bulky)

	s := newServer(t, func(_ string, ids []int) int {
		if slices.Contains(ids, 3) {
			return http.StatusBadRequest
		}
		return http.StatusOK
	})
	config := s.config(t, "queue: {durability: memory, policy: overwrite, max_age: 1s, ring_size: 256KiB, max_disk_size: 5MiB}")
	r := expect(t, exitIncomplete, "drain", q.dir, "--config", config)
	assert.Contains(t, r.out, " 0 lost, 0 left")
	assert.Contains(t, r.err, `no \x1b[31mthanks`)

	refused := q.dumped("--dead-letters", "--signal", "logs")
	assert.Contains(t, refused, 3)
	assert.ElementsMatch(t, span(0, 20), append(s.taken(), refused...))
	assert.EqualValues(t, len(refused)+1, q.status().DeadLetterItems)
}

func TestDrainSaysWhyNothingGetsThrough(t *testing.T) {
	q, s := newQueue(t), newServer(t, func(string, []int) int { return http.StatusUnauthorized })
	q.spill(otlpwire.Logs, "", 0, 100)
	q.mirror(otlpwire.Logs, "", 100, 110)

	// The time must suffice for a first request to leave, even on a busy machine.
	r := expect(t, exitIncomplete, "drain", q.dir, "--config", s.config(t, ""), "--give-up-after", "2s")
	assert.Regexp(t, `The backend refused logs: .*401.*no \\x1b\[31mthanks`, r.err)
	assert.NotContains(t, r.err, "\x1b")
	assert.Contains(t, r.out, "0 delivered, 0 dead-lettered, 0 lost, 110 left")
	assert.Equal(t, span(0, 110), q.dumped())
}

func TestDrainOneSignal(t *testing.T) {
	q, s := newQueue(t), newServer(t, nil)
	q.spill(otlpwire.Logs, "", 0, 10)
	q.spill(otlpwire.Traces, "", 10, 20)
	config := "yaml:exporters::carrier::http::logs_endpoint: " + s.url

	assert.Contains(t, expect(t, exitFailed, "drain", q.dir, "--config", config).err, "traces_endpoint")
	succeed(t, "drain", q.dir, "--config", config, "--signal", "logs")
	assert.Equal(t, span(0, 10), s.taken())
	assert.Equal(t, span(10, 20), q.dumped())
}

// onWrite calls a function with each piece of output.
type onWrite func(text string)

func (f onWrite) Write(b []byte) (int, error) {
	f(string(b))
	return len(b), nil
}

func TestInterruptedDrainResumesWithoutDuplicates(t *testing.T) {
	for _, flag := range []string{"--dead-letters=false", "--dead-letters"} {
		t.Run(flag, func(t *testing.T) {
			q := newQueue(t)
			var batches []logstore.Batch
			for lo := 0; lo < 1200; lo += 30 {
				batches = append(batches, stored(otlpwire.Logs, "", lo, lo+30, 0, ""))
			}
			q.write(q.laneDir(otlpwire.Logs), batches...)
			q.deadLetters(batches...)

			// From the fifth request on, replies wait until the interrupt has been noticed.
			ctx, interrupt := context.WithCancel(t.Context())
			noticed, notice := context.WithCancel(t.Context())
			stopped, stop := context.WithCancel(t.Context())
			var requests atomic.Int32
			s := newServer(t, func(string, []int) int {
				// The message comes a moment before the stop. Requests that slip between the two must not finish the drain.
				if noticed.Err() != nil {
					select {
					case <-stopped.Done():
					case <-time.After(2 * time.Second):
					}
				}
				if requests.Add(1) >= 5 {
					interrupt()
					<-noticed.Done()
				}
				return http.StatusOK
			})
			args := []string{"drain", q.dir, "--config", s.config(t, "batch: {max_size: 1KiB}"), flag}
			messages := onWrite(func(text string) {
				if strings.HasPrefix(text, "Stopping") {
					notice()
				}
			})
			code := run(ctx, args, &console{out: io.Discard, err: messages})
			stop()
			require.Equal(t, exitInterrupted, code)
			assert.NotEmpty(t, q.dumped(flag))

			succeed(t, args...)
			assert.Equal(t, span(0, 1200), s.taken())
		})
	}
}

func TestDrainDrawsABarOnlyOnATerminal(t *testing.T) {
	for _, canDraw := range []bool{false, true} {
		q := newQueue(t)
		q.spill(otlpwire.Logs, "", 0, 10)
		r := runOn(t.Context(), console{canDraw: canDraw}, "drain", q.dir, "--config", newServer(t, nil).config(t, ""))
		assert.Equal(t, exitOK, r.code)
		assert.Equal(t, canDraw, strings.Contains(r.err, "10 of 10 items [==="), r.err)
	}
}

func TestDrainSaysWhatNeedsACollector(t *testing.T) {
	q := newQueue(t).component("carrier/old")
	q.spill(otlpwire.Logs, "", 0, 10)
	q.deadLetters(stored(otlpwire.Logs, "", 10, 20, 0, "bad"))
	before := q.snapshot()

	for keys, need := range map[string]string{
		"exporter: {kafka: {}}": "wraps the exporter kafka",
		"grpc: {endpoint: 127.0.0.1:1, auth: {authenticator: bearertokenauth}}":        "auth extension",
		"http: {endpoint: http://127.0.0.1:1, auth: {authenticator: bearertokenauth}}": "auth extension",
		"grpc: {endpoint: 127.0.0.1:1, middlewares: [{id: limiter}]}":                  "middleware",
		"http: {endpoint: http://127.0.0.1:1, middlewares: [{id: limiter}]}":           "middleware",
	} {
		config := writeConfig(t, "exporters:\n  carrier:\n    "+keys)
		advice := expect(t, exitFailed, "drain", q.dir, "--config", config).err
		assert.Contains(t, advice, need)
		assert.Contains(t, advice, "--exporter carrier instead of --config")
	}
	assert.Contains(t, expect(t, exitFailed, "drain", q.dir).err, "Give --exporter ID")
	assert.Contains(t, expect(t, exitFailed, "drain", q.dir, "--exporter", "carrier").err, "no collector is using")
	assert.Equal(t, before, q.snapshot())
}
