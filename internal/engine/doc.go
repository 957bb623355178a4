// Package engine is Carrier's queue. It accepts encoded requests, and carries out what the lanes
// (package lane) and the disk budget (package budget) decide for them.
//
//	callers             the loop                                   jobs
//	intake ─► ring ─► queue ─► lane.Step ─► Plan ─► act ─► seal, open, send, log, checkpoint, dead letters
//	                    ▲          ▲ scheduler       │                         │
//	                    └──────────┴─────────────────┼───────── results ◄──────┘
//	                                                 └─► reporter
//
// Callers touch only the intake: the ring's put side, the gates, and the loop's mailbox. One goroutine,
// the loop, owns all other state, and never blocks on anything but its next event. Whatever takes time
// is a job on a goroutine of its own, bounded in number, which sees only its input and posts its result.
// So a slow backend, a hung disk or a blocked logger holds only the goroutines that touch it.
package engine
