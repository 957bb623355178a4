package main

import (
	"io"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
)

func TestScoreIsAgainstThePeerAtItsBest(t *testing.T) {
	var o outcome
	for c, seconds := range map[contender][]int{carrier: {2, 9, 1}, fileStorage[0]: {12, 12, 1}, fileStorage[1]: {8, 7, 9}} {
		for _, s := range seconds {
			took := time.Duration(s) * time.Second
			o.samples = append(o.samples, sample{contender: c, items: 1, elapsed: took, usage: collector.Usage{CPU: took}})
		}
	}
	for _, f := range []figure{cpuPerItem, itemRate} {
		score, ok := target{figure: f, peers: fileStorage}.score(o)
		require.True(t, ok)
		assert.InDelta(t, 4, score, 1e-9, f.name)
	}
	_, ok := target{figure: cpuPerItem, peers: memoryQueue}.score(o)
	assert.False(t, ok)
	assert.Equal(t, "8 ±12%", withSpread(o.values(elapsed, fileStorage[1])))
}

func TestVerdicts(t *testing.T) {
	ratio, ceiling := target{peers: fileStorage, must: 4, everyCase: 3, goal: 5}, target{must: 150, goal: 100}
	for _, c := range []struct {
		target  target
		scores  []float64
		overall float64
		verdict string
	}{
		{ratio, []float64{4, 9}, 6, "goal met"},
		{ratio, []float64{3, 6.75}, 4.5, "met"},
		{ratio, []float64{2, 18}, 6, "missed"},
		{ratio, []float64{3, 3}, 3, "missed"},
		{ceiling, []float64{90, 120}, 120, "met"},
		{ceiling, []float64{151}, 151, "missed"},
	} {
		overall, verdict := c.target.judge(c.scores)
		assert.InDelta(t, c.overall, overall, 1e-9)
		assert.Equal(t, c.verdict, verdict, "%v", c.scores)
	}
}

func TestRun(t *testing.T) {
	if runtime.GOOS != "linux" {
		t.Skip("measuring a process needs Linux")
	}
	out := t.TempDir()
	var report strings.Builder
	require.NoError(t, run(t.Context(), []string{
		"-collector", "../../../bin/otelcol-carrier", "-dir", t.TempDir(), "-out", out, "-profiles", out,
		"-suites", "backlog", "-contenders", "carrier|file_storage$", "-repeats", "1", "-scale", "0.002",
	}, &report, io.Discard))
	assert.Contains(t, report.String(), "| spans-512/backlog | carrier |")
	assert.Contains(t, report.String(), "times better than stock file_storage")
	for _, name := range []string{"report.md", "backlog.svg", "spans-512-backlog.carrier.pprof"} {
		assert.FileExists(t, filepath.Join(out, name))
	}
}
