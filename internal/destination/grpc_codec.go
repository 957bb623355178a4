package destination

import (
	"io"
	"slices"

	"google.golang.org/grpc/mem"
)

// rawCodec sends a grpcCall's body as it is.
type rawCodec struct{}

// Name is empty to keep the content type at plain application/grpc.
func (rawCodec) Name() string { return "" }

func (rawCodec) Marshal(call any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.SliceBuffer(call.(*grpcCall).body)}, nil
}

func (rawCodec) Unmarshal(data mem.BufferSlice, call any) error {
	partial, err := parseProtoResponse(data.Materialize())
	if err != nil {
		// The status decides whether the data was taken; failing here would send it again for ever.
		partial.message = "the reply is not an OTLP response"
	}
	call.(*grpcCall).reply = partial
	return nil
}

// precompressed is a gRPC compressor for bodies that are already in the encoding that it names.
type precompressed string

func (p precompressed) Type() string { return string(p) }

func (precompressed) Do(w io.Writer, body []byte) error {
	// gRPC copies each write into a pooled buffer. The next size after this one is 1 MiB, all cleared on each use.
	const chunkSize = 32 << 10
	for chunk := range slices.Chunk(body, chunkSize) {
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
