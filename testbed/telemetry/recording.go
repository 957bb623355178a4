package telemetry

import (
	"encoding/binary"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/klauspost/compress/zstd"
)

const maxRecordingSize = 4 << 30 // decompressed; a recording is held in memory

// ReadRecording reads a zstd stream of OTLP protobuf requests, each preceded by its length as a big-endian uint32.
// For logs it also reads plain text, a record from each line.
func ReadRecording(signal Signal, path string) ([]Request, error) {
	compressed, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	if signal == Logs && new(zstd.Header).Decode(compressed) != nil {
		return readText(path, compressed)
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderMaxMemory(maxRecordingSize))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()
	stream, err := decoder.DecodeAll(compressed, nil)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}

	var requests []Request
	for rest := stream; len(rest) > 0; {
		offset := len(stream) - len(rest)
		if len(rest) < 4 || int64(binary.BigEndian.Uint32(rest)) > int64(len(rest)-4) {
			return nil, fmt.Errorf("%s: the request at offset %d is cut short", path, offset)
		}
		end := 4 + int(binary.BigEndian.Uint32(rest))
		request, err := Decode(signal, rest[4:end])
		if err != nil {
			return nil, fmt.Errorf("%s: the request at offset %d: %w", path, offset, err)
		}
		if len(request.IDs) > 0 {
			requests = append(requests, request)
		}
		rest = rest[end:]
	}
	if len(requests) == 0 {
		return nil, fmt.Errorf("%s holds no %s", path, signal)
	}
	return requests, nil
}

// Recordings is a repeatable flag of the form signal=path. It reads each file as the flag is parsed.
type Recordings map[Signal][]Request

// RecordingsUsage describes the flag.
const RecordingsUsage = "use a recording in place of generated data, as `signal=file`; for logs, plain text will do; repeatable"

// Set implements [flag.Value].
func (r Recordings) Set(value string) error {
	name, path, ok := strings.Cut(value, "=")
	signal := Signal(strings.ToLower(name))
	if !ok || !slices.Contains(Signals, signal) {
		return fmt.Errorf("want signal=file, with a signal out of %v", Signals)
	}
	requests, err := ReadRecording(signal, path)
	if err != nil {
		return err
	}
	r[signal] = append(r[signal], requests...)
	return nil
}

// String names the signals that have a recording.
func (r Recordings) String() string {
	var names []string
	for _, signal := range Signals {
		if r[signal] != nil {
			names = append(names, string(signal))
		}
	}
	return strings.Join(names, ", ")
}
