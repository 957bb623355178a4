package queuedir

import (
	"errors"
	"fmt"

	"github.com/otelcarrier/carrier/internal/logstore"
	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// ErrUndecodable means that a batch's body holds its checksum, but is not what its header says.
var ErrUndecodable = errors.New("cannot be decoded")

// Unpack returns the items [e.Lo, e.Hi) of a batch's body as an uncompressed request, which
// may be body itself. Its error matches ErrUndecodable.
func Unpack(e logstore.Entry, body []byte) ([]byte, error) {
	raw, err := otlpwire.Decompress(otlpwire.Codec(e.Codec), body, e.RawSize)
	if err == nil && e.Hi-e.Lo < e.Items {
		raw, err = otlpwire.Slice(otlpwire.Signal(e.Signal), raw, otlpwire.Range{Lo: e.Lo, Hi: e.Hi})
	}
	if err != nil {
		return nil, Undecodable(e, err)
	}
	return raw, nil
}

// Undecodable returns the error that names a batch and matches ErrUndecodable.
func Undecodable(e logstore.Entry, cause error) error {
	return fmt.Errorf("a batch of %s (items: %d) %w: %w", otlpwire.Signal(e.Signal), e.Hi-e.Lo, ErrUndecodable, cause)
}
