package main

import (
	"context"
	"io"
	"runtime"

	"golang.org/x/sync/errgroup"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// workers bounds the batches or logs that are worked on at once, and with them the memory.
var workers = min(runtime.GOMAXPROCS(0), 8)

type dumpCmd struct {
	dirArg
	filterFlags
}

func (c *dumpCmd) Run(ctx context.Context, con *console) error {
	folders, err := findFolders(c.Dir)
	if err != nil {
		return err
	}
	r := newReader(con.note)
	if err := r.dump(ctx, con.out, folders, c.filter()); err != nil {
		return err
	}
	return r.verdict()
}

// dump encodes batches side by side, and writes them in order.
func (r *reader) dump(ctx context.Context, out io.Writer, folders []folder, chosen queuedir.Filter) error {
	group, ctx := errgroup.WithContext(ctx)
	lines := make(chan chan []byte, workers) // each gets one line, which is empty after an error
	group.Go(func() error {
		for line := range lines {
			if _, err := out.Write(<-line); err != nil {
				return err
			}
		}
		return nil
	})
	encode := func(b batch) error {
		line := make(chan []byte, 1)
		select {
		case lines <- line:
		case <-ctx.Done():
			return ctx.Err()
		}
		group.Go(func() error {
			text, err := r.jsonLine(b)
			line <- text
			return r.skip(err)
		})
		return nil
	}
	group.Go(func() error {
		defer close(lines)
		for _, f := range folders {
			if err := r.batches(f, chosen, encode); err != nil {
				return err
			}
		}
		return nil
	})
	return group.Wait()
}

func (r *reader) jsonLine(b batch) ([]byte, error) {
	body, err := b.request(r.fs)
	if err != nil {
		return nil, err
	}
	text, err := otlpwire.ToJSON(b.signal(), body)
	if err != nil {
		return nil, queuedir.Undecodable(b.Entry, err)
	}
	return append(text, '\n'), nil
}
