// Package ledger sets what a sender was promised against what a backend received.
package ledger

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// Report counts items. An item that was altered on the way is both Missing and Unknown.
type Report struct {
	Offered      int // sent to the collector
	Acknowledged int // of those, answered with success
	Arrived      int // taken by the backend, duplicates and unknown items included
	Missing      int // acknowledged, and not arrived
	Duplicates   int // arrived more often than offered
	Unknown      int // arrived, and never offered
}

// Ledger follows items by id. An id may be offered many times, and is then owed as often as it was acknowledged.
// The zero value is ready, and safe for concurrent use.
type Ledger struct {
	mu       sync.Mutex
	index    map[telemetry.ID]int32 // into accounts
	accounts []account
	report   Report
}

type account struct{ offered, acknowledged, arrived int32 }

// Offer notes items that are about to be sent. The caller calls acknowledge if the collector accepts them.
func (l *Ledger) Offer(ids []telemetry.ID) (acknowledge func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.index == nil {
		l.index = map[telemetry.ID]int32{}
	}
	slots := make([]int32, len(ids))
	for i, id := range ids {
		slot, known := l.index[id]
		if !known {
			slot = int32(len(l.accounts))
			l.index[id] = slot
			l.accounts = append(l.accounts, account{})
		}
		l.accounts[slot].offered++
		slots[i] = slot
	}
	l.report.Offered += len(ids)
	return func() { l.acknowledge(slots) }
}

func (l *Ledger) acknowledge(slots []int32) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, slot := range slots {
		a := &l.accounts[slot]
		a.acknowledged++
		if a.acknowledged > a.arrived {
			l.report.Missing++
		}
	}
	l.report.Acknowledged += len(slots)
}

// Arrive notes items that the backend has taken, which may be before their acknowledgement.
func (l *Ledger) Arrive(ids []telemetry.ID) {
	l.mu.Lock()
	defer l.mu.Unlock()
	for _, id := range ids {
		slot, known := l.index[id]
		if !known {
			l.report.Unknown++
			continue
		}
		a := &l.accounts[slot]
		a.arrived++
		switch {
		case a.arrived <= a.acknowledged:
			l.report.Missing--
		case a.arrived > a.offered:
			l.report.Duplicates++
		}
	}
	l.report.Arrived += len(ids)
}

// Absent returns those of ids that have never arrived.
func (l *Ledger) Absent(ids []telemetry.ID) []telemetry.ID {
	l.mu.Lock()
	defer l.mu.Unlock()
	var absent []telemetry.ID
	for _, id := range ids {
		if slot, known := l.index[id]; !known || l.accounts[slot].arrived == 0 {
			absent = append(absent, id)
		}
	}
	return absent
}

// Report returns the counts so far.
func (l *Ledger) Report() Report {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.report
}

// Settle waits until no item is missing. It gives up once none has turned up for the length of patience,
// so that a slow machine is not taken for a loss. An unknown item is an error too.
func (l *Ledger) Settle(ctx context.Context, patience time.Duration) error {
	poll := time.NewTicker(2 * time.Millisecond)
	defer poll.Stop()
	missing, progressed := -1, time.Now()
	for {
		report := l.Report()
		switch {
		case report.Unknown > 0:
			return fmt.Errorf("%d items arrived that differ from all that were sent: %+v", report.Unknown, report)
		case report.Missing == 0:
			return nil
		case report.Missing != missing:
			missing, progressed = report.Missing, time.Now()
		case time.Since(progressed) > patience:
			return fmt.Errorf("%d acknowledged items are missing, and none has turned up for %v: %+v", missing, patience, report)
		}
		select {
		case <-poll.C:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
