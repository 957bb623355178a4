package main

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

func mixedQueue(t *testing.T) queue {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "a", 0, 10)
	q.spill(otlpwire.Logs, "b", 10, 20)
	q.mirror(otlpwire.Logs, "a", 20, 30)
	q.mirror(otlpwire.Logs, "b", 30, 40)
	straddling := stored(otlpwire.Traces, "", 50, 60, 72*time.Hour, "")
	straddling.Newest = time.Now().UnixNano()
	q.write(q.laneDir(otlpwire.Traces), stored(otlpwire.Traces, "", 40, 50, 72*time.Hour, ""), straddling)
	q.deadLetters(stored(otlpwire.Logs, "a", 60, 70, 72*time.Hour, "bad"), stored(otlpwire.Logs, "b", 70, 80, 0, "bad"))
	return q
}

func TestPurge(t *testing.T) {
	for flags, gone := range map[string][]int{
		"--all":                           span(0, 60),
		"--older-than 2d":                 span(40, 50),
		"--older-than 1W":                 nil,
		"--tenant a":                      slices.Concat(span(0, 10), span(20, 30)),
		"--tenant=":                       nil,
		"--tenant a --older-than 1h":      nil,
		"--signal traces":                 span(40, 60),
		"--dead-letters":                  span(60, 80),
		"--dead-letters --tenant b":       span(70, 80),
		"--dead-letters --older-than 48h": span(60, 70),
	} {
		t.Run(flags, func(t *testing.T) {
			q := mixedQueue(t)
			out := succeed(t, append([]string{"purge", q.dir, "--yes"}, strings.Fields(flags)...)...).out
			if gone == nil {
				assert.Contains(t, out, "to delete: none")
			} else {
				assert.Contains(t, out, "to delete: "+countItems(int64(len(gone))))
				assert.Contains(t, out, "Deleted "+countItems(int64(len(gone))))
			}
			kept := slices.DeleteFunc(span(0, 80), func(id int) bool { return slices.Contains(gone, id) })
			assert.ElementsMatch(t, kept, append(q.dumped(), q.dumped("--dead-letters")...))
			succeed(t, "verify", q.dir)

			queued := q.status().QueuedItems
			for _, s := range q.open(reply.Unavailable, time.Hour).Stats().Signals {
				queued -= s.Recovered
			}
			assert.Zero(t, queued, "a collector finds just what is left")
		})
	}
}

// A script's variable may be unset.
func TestEmptyFlagDoesNotWidenAPurge(t *testing.T) {
	q := mixedQueue(t)
	before := q.snapshot()
	for _, flag := range []string{"--signal", "--older-than"} {
		expect(t, exitFailed, "purge", q.dir, "--yes", "--tenant", "a", flag, "")
	}
	expect(t, exitFailed, "purge", "", "--yes", "--all")
	assert.Equal(t, before, q.snapshot())
}

func TestPurgeAsksFirst(t *testing.T) {
	q := mixedQueue(t)
	before := q.snapshot()
	answer := func(text string, canAsk bool) result {
		return runOn(t.Context(), console{in: strings.NewReader(text), canAsk: canAsk}, "purge", q.dir, "--tenant", "a")
	}

	piped := answer("y\n", false)
	assert.Equal(t, exitFailed, piped.code)
	assert.Contains(t, piped.err, "--yes")
	for _, no := range []string{"", "\n", "n\n", "yeah\n"} {
		r := answer(no, true)
		assert.Equal(t, exitIncomplete, r.code)
		assert.Regexp(t, `carrier +logs +x-tenant=a +20 `, r.out)
		assert.Contains(t, r.err, "Delete 20 items for good?")
	}
	assert.Equal(t, before, q.snapshot())

	assert.Equal(t, exitOK, answer("Yes\r\n", true).code)
	assert.Empty(t, q.dumped("--tenant", "a"))
}
