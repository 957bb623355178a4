// Package engine is Carrier's queue: it accepts encoded requests, seals them into batches,
// spills those that the backend does not take in time, and delivers them.
//
//	Put ─► ring ─► filling batch ─► sealed batch ─► window ─► destination
//	 │                                ▲      │        ▲   └─► dead letters
//	 └── no mirror, or too large: ────┘      └─► log ─┘
//	     the caller waits for delivery or the log
//
// Callers touch only the ring (admit.go). One goroutine, the loop, owns all other state and
// never blocks on anything but its next event. Whatever takes time (compressing, sending,
// any use of the disk) is a job on a goroutine of its own, bounded in number, which hands
// its result back as an event. So a slow backend or a hung disk holds only the jobs that touch it.
//
// A lane takes a step only when it has a reason to (schedule.go).
//
// Invariants:
//
//  1. An acknowledged item stays in the ring or the log until settle gives it its fate, once.
//  2. A lane's batches enter the log in the order of their acceptance, and all that is in
//     its log is older than all that is only in the ring.
//  3. A lane's log is used by one job at a time, and by the loop only between jobs.
//  4. Disk space is reserved before it is written, and given back after it is deleted.
package engine
