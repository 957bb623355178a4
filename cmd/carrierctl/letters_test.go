package main

import (
	"net/http"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

func TestDeadLettersThatAreStillRefusedStay(t *testing.T) {
	q := newQueue(t)
	q.spill(otlpwire.Logs, "a", 100, 110)
	q.deadLetters(
		stored(otlpwire.Logs, "a", 0, 10, 0, "first"), stored(otlpwire.Traces, "b", 10, 20, 0, "second"),
		stored(otlpwire.Metrics, "c", 20, 30, 0, "third"), stored(otlpwire.Logs, "d", 30, 40, 0, "fourth"))
	s := newServer(t, func(tenant string, _ []int) int {
		return map[string]int{"a": http.StatusOK, "b": http.StatusBadRequest, "c": http.StatusOK, "d": http.StatusInternalServerError}[tenant]
	})

	r := expect(t, exitIncomplete, "drain", q.dir, "--config", s.config(t, ""), "--dead-letters")
	assert.Contains(t, r.out, "20 delivered, 0 dead-lettered, 0 lost, 20 left")
	assert.Equal(t, map[string][]int{"a": span(0, 10), "c": span(20, 30)}, s.byTenant)
	assert.Equal(t, []string{"carrier traces x-tenant=b 10 second", "carrier logs x-tenant=d 10 fourth"}, describe(q.status().DeadLetters))

	succeed(t, "drain", q.dir, "--config", newServer(t, nil).config(t, ""), "--dead-letters")
	assert.Empty(t, q.dumped("--dead-letters"))
	assert.Equal(t, span(100, 110), q.dumped())
}

func TestDeadLettersOfATenantThatIsDownArePassedOver(t *testing.T) {
	q := newQueue(t)
	var letters []logstore.Batch
	for id := range 20 {
		letters = append(letters, stored(otlpwire.Metrics, []string{"up", "down"}[id%2], id, id+1, 0, "bad"))
	}
	q.deadLetters(letters...)
	var hiccuped atomic.Bool
	s := newServer(t, func(tenant string, _ []int) int {
		if tenant == "down" || !hiccuped.Swap(true) {
			return http.StatusServiceUnavailable
		}
		return http.StatusOK
	})

	assert.Contains(t, expect(t, exitIncomplete, "drain", q.dir, "--config", s.config(t, ""), "--dead-letters", "--give-up-after", "2s").err, "503")
	assert.ElementsMatch(t, []int{0, 2, 4, 6, 8, 10, 12, 14, 16, 18}, s.byTenant["up"])
	assert.Len(t, q.dumped("--dead-letters", "--tenant", "down"), 10)
}

func TestDeadLetterThatIsTooLargeIsHalved(t *testing.T) {
	q := newQueue(t)
	q.deadLetters(stored(otlpwire.Logs, "", 0, 20, 0, "too large"))
	s := newServer(t, func(_ string, ids []int) int {
		if len(ids) > 6 || slices.Contains(ids, 13) {
			return http.StatusRequestEntityTooLarge
		}
		return http.StatusOK
	})

	expect(t, exitIncomplete, "drain", q.dir, "--config", s.config(t, ""), "--dead-letters")
	assert.Equal(t, slices.Concat(span(0, 13), span(14, 20)), s.taken())
	assert.Equal(t, []int{13}, q.dumped("--dead-letters"))
}
