// Package logstore is a sequential log of batches in a directory of append-only segments.
//
//	00000007-2c1e…40-0.seg      preamble │ batch │ batch │ …
//	00000008-2c1e…a4-100.seg    preamble │ batch │ …
//	cursor                      which items of which segments are done
//
// Items are numbered in sequence. A segment's name holds its own number, the sequence of
// its first item, and the item count of the segment before it. So a backlog is counted
// from a directory listing, and the gap that damage leaves is an exact number of items.
//
// Each item is in one state. Only "done" is saved; taken items reopen as unread.
//
//	unread ──Next, Take──► taken ──Ack──► done
//	   ▲───────PutBack───────┘
//
// Invariants:
//
//  1. Append returns an entry only once its bytes and its segment's name are on the device.
//  2. A segment is written by one Log only, and never again after a write or a sync fails.
//  3. A segment is deleted only when all its items are done, or by Evict.
//  4. Each Log starts its sequence at random, and the cursor names segments in full.
//     So no stale, damaged or misplaced cursor can mark new items done.
//  5. A Log holds no file open between calls. A Reader holds one until it is closed.
//
// A Log is for one goroutine at a time. Read needs no Log, and is for any.
package logstore
