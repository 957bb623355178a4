// Package ringqueue is a sharded byte ring for many producers and one owner, with an
// optional mirror on disk that makes it a write-ahead log.
//
// A producer claims space with one compare-and-swap, copies its record in, writes the
// same bytes at the same offset of the shard's mirror, and publishes. The owner drains
// published records and releases them in any order.
//
// Positions count bytes from the start of time and never wrap; a position's offset in
// the shard is the position modulo its capacity.
//
//	head                  cursor                tail
//	 │ drained or released │ claimed or published │ free
//
// Every 64-byte cell has a commit word, kept beside the data so that no payload can be
// mistaken for one. The word of a record's first cell holds its length and its state:
//
//	         producer                     owner
//	0 ─► claimed ─┬─► published ─┬─► released ─► 0
//	              └─► abandoned ─┘
//
// Without a mirror a word goes from 0 to published, and the owner waits for the copy.
//
// Invariants:
//
//  1. head ≤ cursor ≤ tail ≤ head + capacity.
//  2. A word is zero unless a record in [head, tail) starts at its cell.
//  3. A record's bytes belong to its producer until it is published, and are then
//     read-only until it is released.
//  4. A published record is in the mirror. Nothing overwrites it there before it is released.
//
// Three roles call a Ring. Any number of producers call TryPut, Put and Affinity. One
// owner, which never touches the disk, calls Drain, Release and the other methods in
// owner.go. One checkpointer at a time calls the methods in checkpointer.go, which use the disk.
package ringqueue
