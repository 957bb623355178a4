package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func TestShortStory(t *testing.T) {
	var out strings.Builder
	short := script{outage: time.Second, kill: 3 * time.Second, recovery: 3 * time.Second, end: 5 * time.Second}
	played, err := short.play(t.Context(), &out, "../../../bin/otelcol-carrier")
	require.NoError(t, err)

	end := played.last().reports
	assert.Positive(t, end[carrier].Acknowledged)
	assert.Zero(t, end[carrier].Missing)
	assert.Positive(t, end[stock].Missing, "the kill should have found data in the queues")
	assert.Contains(t, out.String(), "kill -9")
	assert.NotContains(t, out.String(), "\x1b", "only a terminal gets control codes")

	path := filepath.Join(t.TempDir(), "demo.svg")
	require.NoError(t, drawChart(path, played))
	chart, err := os.ReadFile(path)
	require.NoError(t, err)
	assert.Contains(t, string(chart), ">0 lost<")
	assert.Contains(t, string(chart), ">"+comma(end[stock].Missing)+" lost<")
}
