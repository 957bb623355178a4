// Package rawgrpc passes encoded messages through gRPC as they are.
package rawgrpc

import (
	"io"

	"google.golang.org/grpc"
)

// Codec sends a []byte and receives into a *[]byte.
type Codec struct{}

// Marshal implements encoding.Codec.
func (Codec) Marshal(message any) ([]byte, error) { return message.([]byte), nil }

// Unmarshal implements encoding.Codec. gRPC hands this kind of codec a copy, which it may keep.
func (Codec) Unmarshal(data []byte, message any) error {
	*message.(*[]byte) = data
	return nil
}

// Name implements encoding.Codec.
func (Codec) Name() string { return "proto" }

// Labelled makes a client say that its messages are in an encoding, and leave their bytes alone.
func Labelled(encoding string) grpc.DialOption {
	//nolint:staticcheck // its successor is registered for the whole process, where a backend needs the real codec
	return grpc.WithCompressor(alreadyCompressed(encoding))
}

type alreadyCompressed string

func (a alreadyCompressed) Type() string { return string(a) }

func (alreadyCompressed) Do(w io.Writer, message []byte) error {
	_, err := w.Write(message)
	return err
}
