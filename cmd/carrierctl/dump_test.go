package main

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/pdata/plog"
	"go.opentelemetry.io/collector/pdata/pmetric"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.opentelemetry.io/collector/pdata/ptrace"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// The file exporter writes what pdata's JSON marshalers return, and a line end.
func TestDumpWritesWhatTheFileExporterDoes(t *testing.T) {
	q := newQueue(t)
	var sent [len(otlpwire.Signals)][]byte
	for _, signal := range otlpwire.Signals {
		q.spill(signal, "", 0, 3)
		sent[signal] = request(signal, 0, 3).Bytes
	}
	assert.Equal(t, strings.Join([]string{
		string(must(new(ptrace.JSONMarshaler).MarshalTraces(must(new(ptrace.ProtoUnmarshaler).UnmarshalTraces(sent[otlpwire.Traces]))))),
		string(must(new(pmetric.JSONMarshaler).MarshalMetrics(must(new(pmetric.ProtoUnmarshaler).UnmarshalMetrics(sent[otlpwire.Metrics]))))),
		string(must(new(plog.JSONMarshaler).MarshalLogs(must(new(plog.ProtoUnmarshaler).UnmarshalLogs(sent[otlpwire.Logs]))))),
		string(must(new(pprofile.JSONMarshaler).MarshalProfiles(must(new(pprofile.ProtoUnmarshaler).UnmarshalProfiles(sent[otlpwire.Profiles]))))),
	}, "\n")+"\n", succeed(t, "dump", q.dir).out)
}

func TestDumpKeepsTheOrder(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Metrics, "", 0, 10_000)
	q.mirror(otlpwire.Metrics, "", 10_000, 10_100)
	assert.Equal(t, span(0, 10_100), q.dumped())
}

func TestDumpFilters(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "a", 0, 10)
	q.spill(otlpwire.Logs, "b=c,d", 10, 20)
	q.spill(otlpwire.Traces, "", 20, 30)
	q.mirror(otlpwire.Traces, "a", 30, 40)
	q.deadLetters(stored(otlpwire.Logs, "a", 40, 50, 0, "bad"), stored(otlpwire.Traces, "e", 50, 60, 0, "bad"))

	for flags, want := range map[string][]int{
		"":                                  span(0, 40),
		"--signal LOGS":                     span(0, 20),
		"--signal=metrics,traces":           span(20, 40),
		"--tenant a":                        slices.Concat(span(0, 10), span(30, 40)),
		"--tenant X-Tenant=a --signal logs": span(0, 10),
		"--tenant b=c,d --tenant (none)":    span(10, 30),
		`--tenant x-tenant="b=c,d"`:         span(10, 20),
		"--tenant A":                        nil,
		"--tenant other=a":                  nil,
		"--tenant=":                         nil,
		"--dead-letters":                    span(40, 60),
		"--dead-letters --tenant a":         span(40, 50),
		"--dead-letters --signal traces":    span(50, 60),
	} {
		assert.ElementsMatch(t, want, q.dumped(strings.Fields(flags)...), flags)
	}
}

func TestATenantCalledNoneIsNotTheAbsentOne(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "", 0, 10)
	q.spill(otlpwire.Logs, "(none)", 10, 20)

	assert.Equal(t, span(0, 10), q.dumped("--tenant", "(none)"))
	assert.Equal(t, span(10, 20), q.dumped("--tenant", "x-tenant=(none)"))
}

func TestPartlyDeliveredBatch(t *testing.T) {
	q := newQueue(t)
	q.write(q.laneDir(otlpwire.Logs), stored(otlpwire.Logs, "", 0, 10, 0, ""))
	log := q.log(q.laneDir(otlpwire.Logs))
	entry := must(log.Next())
	entry.Lo, entry.Hi = 3, 7
	log.Ack(entry)
	require.NoError(t, log.Flush())

	assert.Equal(t, []int{0, 1, 2, 7, 8, 9}, q.dumped())
	assert.EqualValues(t, 6, q.status().QueuedItems)
	assert.Contains(t, succeed(t, "purge", q.dir, "--all", "--yes").out, "Deleted 6 items")
}

type fullWriter struct{}

func (fullWriter) Write([]byte) (int, error) { return 0, errors.New("no room") }

func TestDumpStopsWhenItCannotWrite(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "", 0, 10_000)
	var messages strings.Builder
	assert.Equal(t, exitFailed, run(t.Context(), []string{"dump", q.dir}, &console{out: fullWriter{}, err: &messages}))
	assert.Equal(t, "carrierctl: no room\n", messages.String())
}
