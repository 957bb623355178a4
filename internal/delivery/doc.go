// Package delivery decides what a lane sends next, and what a reply means for it.
// It does no I/O and reads no clock.
//
// A Window holds the pieces of the batches that the lane has begun. Replies that blame
// the backend pause the whole lane. Replies that may blame the data are refusals, and
// these rules keep one from costing good data, or stalling a lane:
//
//  1. A refused piece is halved while it is large. A small one is parked.
//  2. A parked piece is tried again once it has a witness: other data of the lane that got
//     through, and was sent after both that refusal and the lane's latest failure.
//     Only a witnessed refusal counts against it.
//  3. A refused piece that passes after all clears those behind it: it was the backend's fault.
//  4. While no witness comes, the lane looks for one in rounds, with backoff between them.
//     A round starts with the oldest parked piece, so that a backend which has recovered
//     sees the data in order, and goes on with what follows, further each time.
//  5. The window is bounded. Batches tried beyond it are scouts, and are set aside if refused.
//  6. Once a scout gets through, new data takes turns with the refused data that it overtook.
package delivery
