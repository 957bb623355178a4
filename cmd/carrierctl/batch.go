package main

import (
	"bytes"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/ringqueue"
	"github.com/otelcarrier/carrier/internal/vfs"
)

// batch is the unsent items of a batch in a log. A mirror's record counts as a small one.
type batch struct {
	logstore.Entry
	record []byte // nil in a log
}

// recordBatch copies a record.
func recordBatch(signal otlpwire.Signal, r ringqueue.Record) batch {
	meta := logstore.Meta{
		Key: string(r.Key()), Signal: uint8(signal), Codec: r.Codec(),
		Items: r.Items(), RawSize: r.RawSize(), Oldest: r.Time(), Newest: r.Time(),
	}
	return batch{logstore.Entry{Meta: meta, Hi: r.Items(), BodySize: r.Len()}, bytes.Clone(r.Payload())}
}

func (b batch) signal() otlpwire.Signal { return otlpwire.Signal(b.Signal) }
func (b batch) tenant() queuedir.Tenant { return queuedir.Tenant(b.Key) }
func (b batch) items() int64            { return int64(b.Hi - b.Lo) }

// size returns the items' share of the stored bytes.
func (b batch) size() int64 { return int64(b.BodySize) * b.items() / int64(max(b.Items, 1)) }

// request returns the items as an uncompressed OTLP request.
func (b batch) request(fsys vfs.FS) (body []byte, err error) {
	if b.record != nil {
		return queuedir.Unpack(b.Entry, b.record)
	}
	if body, err = logstore.Read(fsys, b.Entry); err != nil {
		return nil, err
	}
	return queuedir.Unpack(b.Entry, body)
}
