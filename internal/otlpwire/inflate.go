package otlpwire

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/zstd"
)

// usualZstdWindow is the largest window that every zstd decoder is expected to take (RFC 9659).
const usualZstdWindow = 8 << 20

// GuessSize returns what a client's gzip or zstd body says that it holds, or else an estimate.
func GuessSize(codec Codec, body []byte) int {
	var header zstd.Header
	switch {
	case codec == Gzip && len(body) >= 4:
		return int(min(uint64(binary.LittleEndian.Uint32(body[len(body)-4:])), uint64(len(body))*maxGzipRatio, MaxSize))
	case codec == Zstd && header.Decode(body) == nil && header.HasFCS:
		return int(min(header.FrameContentSize, uint64(len(body))*maxZstdRatio, MaxSize))
	default:
		return min(len(body), MaxSize/32) * 32
	}
}

// Inflate decompresses a client's gzip or zstd body into buf, and returns the part that it filled.
// It fails with [io.ErrShortBuffer] if the body holds more than that.
//
// portable says that body can be stored and sent as if Compress had made it: it is one gzip member
// or one zstd frame, with no option that a backend might not take.
func Inflate(codec Codec, body, buf []byte) (raw []byte, portable bool, err error) {
	switch codec {
	case Gzip:
		return inflateGzip(body, buf)
	case Zstd:
		raw, err = zstdDecoder.DecodeAll(body, buf[:0:len(buf)])
		if errors.Is(err, zstd.ErrDecoderSizeExceeded) {
			err = io.ErrShortBuffer
		}
		return raw, isOneUsualFrame(body), err
	default:
		return nil, false, fmt.Errorf("cannot inflate the codec %s", codec)
	}
}

func inflateGzip(body, buf []byte) (raw []byte, portable bool, err error) {
	r := gzipReaders.Get().(*gzipReader)
	defer func() {
		r.source.Reset(nil)
		gzipReaders.Put(r)
	}()
	r.source.Reset(body)
	size, members := 0, 0
	for ; members == 0 || r.source.Len() > 0; members++ {
		if err := r.Reset(&r.source); err != nil {
			return nil, false, err
		}
		r.Multistream(false)
		n, err := fill(r, buf[size:])
		if err != nil {
			return nil, false, err
		}
		size += n
	}
	const flags = 3 // the offset of a header's flags, which announce a name, a comment and the like
	return buf[:size], members == 1 && body[flags] == 0, nil
}

// fill reads r to its end, which is where a decompressor verifies its checksum. It fails with
// [io.ErrShortBuffer] if r holds more than buf does.
func fill(r io.Reader, buf []byte) (size int, err error) {
	for err == nil {
		var n int
		if size < len(buf) {
			n, err = r.Read(buf[size:])
		} else if n, err = r.Read(make([]byte, 1)); n > 0 {
			return 0, io.ErrShortBuffer
		}
		size += n
	}
	if errors.Is(err, io.EOF) {
		err = nil
	}
	return size, err
}

func isOneUsualFrame(body []byte) bool {
	var header zstd.Header
	rest, err := header.DecodeAndStrip(body)
	if err != nil || header.Skippable || header.DictionaryID != 0 || max(header.WindowSize, header.FrameContentSize) > usualZstdWindow {
		return false
	}
	const blockHeader, repeatedByte, checksum = 3, 1, 4
	for last := false; !last; {
		if len(rest) < blockHeader {
			return false
		}
		bits := int(rest[0]) | int(rest[1])<<8 | int(rest[2])<<16
		size := bits >> 3
		if bits>>1&3 == repeatedByte {
			size = 1
		}
		last, rest = bits&1 == 1, rest[min(blockHeader+size, len(rest)):]
	}
	return len(rest) == 0 || header.HasCheckSum && len(rest) == checksum
}
