// Package delivery decides what a lane sends next, and what a reply means for it.
// It does no I/O and reads no clock.
//
// A Window holds the pieces of the batches that the lane has begun. Replies that blame
// the backend pause the whole lane. Replies that may blame the data are refusals, and
// these rules keep one from ever costing good data, or stalling a lane:
//
//  1. A refused piece is halved while it is large. A small one is parked.
//  2. A parked piece is tried again once it has a witness: other data of the lane, sent
//     after the refusal, that got through. Only a witnessed refusal counts against it.
//  3. While no witness comes, the lane looks for one in rounds, with backoff between them.
//     A round starts with the oldest parked piece, so that a backend which has recovered
//     sees the data in order, and goes on with what follows, twice as far each time.
//  4. The window is bounded. Batches tried beyond it are scouts, and are set aside if refused.
//  5. Once new data gets through, it takes turns with the refused data behind it.
package delivery
