//go:build unix

package engine

import (
	"fmt"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// cpuTime returns what the process spends on some work. The test must not be parallel.
func (r *rig) cpuTime(work func()) time.Duration {
	var before, after syscall.Rusage
	require.NoError(r, syscall.Getrusage(syscall.RUSAGE_SELF, &before))
	work()
	require.NoError(r, syscall.Getrusage(syscall.RUSAGE_SELF, &after))
	return time.Duration(after.Utime.Nano() + after.Stime.Nano() - before.Utime.Nano() - before.Stime.Nano())
}

func TestRefusingANewLaneCostsLessThanMakingOne(t *testing.T) {
	run(t, func(r *rig) {
		r.answer(hung)
		// Each call puts for as many new tenants as there may be lanes.
		putAll := func(prefix string) (refused int) {
			for i := range laneLimit {
				if r.put(tenant(fmt.Sprint(prefix, i)), 1, 16) != nil {
					refused++
				}
			}
			return refused
		}
		making := r.cpuTime(func() { require.Zero(r, putAll("first")) })
		refusing := time.Hour
		for range 3 { // the least of three leaves out the garbage collector
			refusing = min(refusing, r.cpuTime(func() { require.Equal(r, laneLimit, putAll("more")) }))
		}
		r.Logf("%v to make a lane, %v to refuse one", making/laneLimit, refusing/laneLimit)
		assert.Less(r, refusing, making, "a refusal must not look at every lane")
	}, withTenants, withDurability(Memory), withFullBatches)
}
