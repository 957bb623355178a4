package carrierrelayextension

import (
	"context"
	"errors"
	"fmt"
	"io"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	// firstStep is the most memory that a client gets for merely announcing a size, and
	// unsizedStep what it gets without. It gets more as it fills what it has.
	firstStep, unsizedStep = 512 << 10, 64 << 10
	stepFactor             = 8
)

// body is what a client sent.
type body struct {
	raw []byte
	// compressed is raw as the client sent it, unless codec is None.
	compressed []byte
	codec      otlpwire.Codec
	json       bool
}

// invalidError is the fault of a request that cannot be read or decoded. Sending it again will not help.
type invalidError struct{ error }

func (e invalidError) Unwrap() error { return e.error }

var errTooLarge = errors.New("the request is too large")

func tooLarge(limit int) error {
	return invalidError{fmt.Errorf("%w: the limit is %d bytes, before and after decompression", errTooLarge, limit)}
}

// receive reads from a client until the end. size is what the client announced, or negative.
// interrupt must end a read that is waiting.
func (c *claim) receive(from io.Reader, size, limit int, interrupt func()) ([]byte, error) {
	c.setInterrupt(interrupt)
	defer c.setInterrupt(nil)
	return c.readAll(from, size, limit)
}

func (c *claim) readAll(from io.Reader, size, limit int) (data []byte, err error) {
	step := unsizedStep
	if size > limit {
		return nil, tooLarge(limit)
	} else if size >= 0 {
		step, limit = firstStep, size
	}
	for ; err == nil; step = stepFactor * len(data) {
		// The byte beyond the limit lets the last read find the end.
		buf, refusal := c.buffer(min(step, limit+1))
		if refusal != nil {
			return nil, refusal
		}
		for data = append(buf[:0], data...); err == nil && len(data) < len(buf); {
			// A read from gRPC returns only once it is full, so a longer one would hide a stall.
			milestone := len(data) - len(data)%firstStep + firstStep
			var n int
			n, err = from.Read(buf[len(data):min(milestone, len(buf))])
			if data = buf[:len(data)+n]; len(data) > limit {
				return nil, tooLarge(limit)
			} else if len(data) == milestone {
				c.progress()
			}
		}
	}
	switch {
	case errors.Is(err, io.EOF):
		return data, nil
	case c.ctx.Err() != nil:
		return nil, context.Cause(c.ctx)
	default:
		return nil, invalidError{err}
	}
}

// codecs has the encodings in which the queue can keep a request. HTTP and gRPC name them alike.
var codecs = map[string]otlpwire.Codec{"gzip": otlpwire.Gzip, "zstd": otlpwire.Zstd}

// inflate starts again with a larger buffer whenever its guess of the size proves too small.
func (c *claim) inflate(codec otlpwire.Codec, compressed []byte, limit int) (body, error) {
	for size := otlpwire.GuessSize(codec, compressed); ; size *= stepFactor {
		buf, err := c.buffer(min(size, limit))
		if err != nil {
			return body{}, err
		}
		size = min(len(buf), limit)
		raw, portable, err := otlpwire.Inflate(codec, compressed, buf[:size])
		switch {
		case err == nil && portable:
			return body{raw: raw, compressed: compressed, codec: codec}, nil
		case err == nil:
			return body{raw: raw}, nil
		case !errors.Is(err, io.ErrShortBuffer):
			return body{}, invalidError{fmt.Errorf("decompress the request (%s): %w", codec, err)}
		case size == limit:
			return body{}, tooLarge(limit)
		}
	}
}
