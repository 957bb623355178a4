// Package rawgrpc passes encoded messages through gRPC as they are.
package rawgrpc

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
