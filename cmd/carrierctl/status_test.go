package main

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

func (q queue) status() (status statusJSON) {
	require.NoError(q, json.Unmarshal([]byte(succeed(q, "status", q.dir, "--json").out), &status))
	return status
}

func describe(rows []rowJSON) (lines []string) {
	for _, r := range rows {
		lines = append(lines, strings.TrimSpace(fmt.Sprintln(r.Component, r.Signal, r.Tenant, r.Items, r.Reason)))
	}
	return lines
}

func TestStatus(t *testing.T) {
	q := newQueue(t)
	assert.Equal(t, "Queued: none\n\nDead letters: none\n", succeed(t, "status", q.dir).out)
	assert.Contains(t, succeed(t, "status", "--json", q.folder).out, `"queued_items": 0`)

	q.spill(otlpwire.Logs, "a", 0, 3000)
	q.spill(otlpwire.Logs, "b", 0, 20)
	q.mirror(otlpwire.Logs, "b", 20, 25)
	q.deadLetters(
		stored(otlpwire.Logs, "a", 0, 2, 0, "too old"), stored(otlpwire.Logs, "a", 0, 4, 0, "malformed"),
		stored(otlpwire.Logs, "a", 0, 1, 0, "too old"))
	other := q.component("carrier/EU")
	other.write(other.laneDir(otlpwire.Traces), stored(otlpwire.Traces, "", 0, 7, 26*time.Hour, ""), stored(otlpwire.Traces, "", 0, 1, 0, ""))

	status := q.status()
	assert.Equal(t, []string{"carrier logs x-tenant=a 3000", "carrier logs x-tenant=b 25", "carrier/EU traces  8"}, describe(status.Queued))
	assert.Equal(t, []string{"carrier logs x-tenant=a 4 malformed", "carrier logs x-tenant=a 3 too old"}, describe(status.DeadLetters))
	assert.EqualValues(t, 3033, status.QueuedItems)
	assert.EqualValues(t, 7, status.DeadLetterItems)
	assert.Greater(t, status.QueuedBytes, int64(3000))
	assert.InDelta(t, 26*3600, status.OldestAgeSeconds, 600)

	table := succeed(t, "status", q.dir).out
	assert.Contains(t, table, "Queued: 3,033 items")
	assert.Regexp(t, `carrier/EU +traces +\(none\) +8 +\d+ B +1d2h`, table)
	assert.Regexp(t, `OLDEST +REASON\n.* malformed\n.* too old\n$`, table)
}

func TestStatusEscapesText(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "a\x1b[2J\n\u009b\u202e", 0, 1)
	q.spill(otlpwire.Logs, strings.Repeat("x", 4096), 0, 1)
	q.deadLetters(stored(otlpwire.Logs, "", 0, 1, 0, "no\x1b]0;x\a\n\t\u009b"))

	table := succeed(t, "status", q.dir).out
	assert.Contains(t, table, `"a\x1b[2J\n\u009b\u202e"`)
	assert.Contains(t, table, `no\x1b]0;x\a\n\t\u009b`)
	assert.Less(t, len(table), 1000)
	assert.NotRegexp(t, `[^\n -~]`, table+succeed(t, "status", q.dir, "--json").out)
}

func TestStatusBoundsTheReasons(t *testing.T) {
	q := newQueue(t)
	var letters []logstore.Batch
	for i := range 3 * maxReasons {
		letters = append(letters, stored(otlpwire.Logs, "", 0, 1, 0, fmt.Sprint("bad sample ", i)))
	}
	q.deadLetters(letters...)

	status := q.status()
	assert.Len(t, status.DeadLetters, maxReasons+1)
	assert.Contains(t, describe(status.DeadLetters), fmt.Sprintf("carrier logs  %d %s", 2*maxReasons, otherReasons))
}
