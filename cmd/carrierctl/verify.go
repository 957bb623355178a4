package main

import (
	"cmp"

	"golang.org/x/sync/errgroup"

	"github.com/otelcarrier/carrier/internal/format"
	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

type verifyCmd struct{ dirArg }

func (c *verifyCmd) Run(con *console) error {
	folders, err := findFolders(c.Dir)
	if err != nil {
		return err
	}
	r := newReader(con.say)
	for _, f := range folders {
		before := r.damaged
		if err := r.verify(f); err != nil {
			return err
		}
		if r.damaged == before {
			con.say("%s: no damage", f.path)
		}
	}
	return r.verdict()
}

func (r *reader) verify(f folder) error {
	if stated, _ := queuedir.CheckVersion(r.fs, f.path); !stated {
		// An empty version file is being written, or the disk was full. Neither is damage.
		path := queuedir.VersionFile(f.path)
		if info, err := r.fs.Stat(path); err == nil && info.Size > 0 {
			_ = r.skip(&format.Damage{Path: path})
		}
	}

	var logs errgroup.Group
	logs.SetLimit(workers)
	verifyLog := func(dir string) error {
		logs.Go(func() error {
			damage, err := logstore.Verify(r.fs, dir)
			for _, d := range damage {
				_ = r.skip(&d)
			}
			return err
		})
		return nil
	}
	err := r.queue(f, queuedir.Filter{}, verifyLog, func(batch) error { return nil }) // reading a record checks it
	return cmp.Or(err, verifyLog(queuedir.DeadLetterDir(f.path)), logs.Wait())
}
