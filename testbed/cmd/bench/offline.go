package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/otelcarrier/carrier/testbed/collector"
)

// offline gives a sample for each command of carrierctl.
func (t *trial) offline(ctx context.Context) ([]sample, error) {
	var filled sample
	if err := t.fill(ctx, &filled); err != nil {
		return nil, err
	}
	// Both drain and purge use the backlog up.
	spare := t.queue + "-copy"
	if err := os.CopyFS(spare, os.DirFS(t.queue)); err != nil {
		return nil, err
	}
	if err := t.backend.Up(); err != nil {
		return nil, err
	}
	var samples []sample
	for _, args := range [][]string{
		{"status", t.queue},
		{"verify", t.queue},
		{"dump", t.queue},
		{"drain", t.queue, "--config", t.collector.ConfigFile()},
		{"purge", spare, "--all", "--yes"},
	} {
		s := sample{contender: contender{name: args[0], family: args[0]}, items: filled.items, diskSize: filled.diskSize}
		if err := t.runTool(ctx, &s, args); err != nil {
			return nil, err
		}
		samples = append(samples, s)
	}
	return samples, t.ledger.Settle(ctx, time.Second)
}

func (t *trial) runTool(ctx context.Context, s *sample, args []string) error {
	var output strings.Builder
	cmd := exec.CommandContext(ctx, t.carrierctl, args...)
	cmd.Stderr = &output
	if args[0] != "dump" { // whose output is the whole backlog
		cmd.Stdout = &output
	}
	collector.DieWithParent(cmd)
	began := time.Now()
	if err := cmd.Start(); err != nil {
		return err
	}
	exited := make(chan error)
	go func() { exited <- cmd.Wait() }()
	for poll := time.Tick(5 * time.Millisecond); ; {
		select {
		case <-poll:
			// The peak can be read only while the process lives, so this misses its last moments.
			if usage, err := collector.UsageOf(cmd.Process.Pid); err == nil {
				s.usage.PeakRSS = max(s.usage.PeakRSS, usage.PeakRSS)
			}
		case err := <-exited:
			if err != nil {
				return fmt.Errorf("carrierctl %s: %w\n%s", args[0], err, &output)
			}
			s.elapsed, s.usage.CPU = time.Since(began), cmd.ProcessState.UserTime()+cmd.ProcessState.SystemTime()
			return nil
		}
	}
}
