package destination

import (
	"io"
	"slices"

	"google.golang.org/grpc/mem"
)

// chunkSize is a size that gRPC pools buffers in. The next one is 1 MiB, all cleared on each use.
const chunkSize = 32 << 10

// rawCodec sends a grpcCall's body as it is.
//
// The body is copied exactly once, here or by the compressor, into gRPC's pooled buffers:
// the transport can still be reading those after a cancelled call has returned.
type rawCodec struct{ compressorCopies bool }

// Name is empty to keep the content type at plain application/grpc.
func (rawCodec) Name() string { return "" }

func (c rawCodec) Marshal(call any) (mem.BufferSlice, error) {
	body := call.(*grpcCall).body
	if c.compressorCopies {
		return mem.BufferSlice{mem.SliceBuffer(body)}, nil
	}
	copied := make(mem.BufferSlice, 0, len(body)/chunkSize+1)
	err := writeChunks(mem.NewWriter(&copied, mem.DefaultBufferPool()), body)
	return copied, err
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

func (precompressed) Do(w io.Writer, body []byte) error { return writeChunks(w, body) }

func writeChunks(w io.Writer, body []byte) error {
	for chunk := range slices.Chunk(body, chunkSize) {
		if _, err := w.Write(chunk); err != nil {
			return err
		}
	}
	return nil
}
