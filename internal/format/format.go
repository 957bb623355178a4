// Package format holds what all of Carrier's files share: the version, the
// preamble that states it, the checksum, and the way damage is reported.
//
// docs/format.md describes every byte.
package format

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
)

// Version is the on-disk format that this build writes. It reads every earlier one too.
const Version = 2

// PreambleSize is the length of the preamble: magic (8), version (4), checksum (4).
const PreambleSize = 16

const magic = "CARRIER\x00"

// ErrNewer means that a later release wrote a file.
var ErrNewer = errors.New("written by a newer release of Carrier")

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// Sum extends the CRC-32C seed over data.
func Sum(seed uint32, data []byte) uint32 { return crc32.Update(seed, castagnoli, data) }

// Preamble returns the bytes that start a file of the given version.
func Preamble(version uint32) []byte {
	b := binary.LittleEndian.AppendUint32([]byte(magic), version)
	return binary.LittleEndian.AppendUint32(b, Sum(0, b))
}

// CheckPreamble examines the start of the file at path. Only an intact preamble can name
// a newer version, so damage is never mistaken for one; and since records carry their
// own checksums, a damaged preamble costs nothing.
func CheckPreamble(path string, b []byte) (intact bool, err error) {
	if len(b) < PreambleSize {
		return false, nil
	}
	version := binary.LittleEndian.Uint32(b[len(magic):])
	if string(b[:PreambleSize]) != string(Preamble(version)) {
		return false, nil
	}
	if version > Version {
		return true, fmt.Errorf("%s: %w: it has format %d, and this build reads up to %d", path, ErrNewer, version, Version)
	}
	return true, nil
}

// Damage is a place in a file that failed its checksum or is missing.
type Damage struct { //nolint:errname // a finding in a list more often than an error
	Path   string
	Offset int64
	Items  int // how many were lost there
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s: damaged at offset %d: %d items lost", d.Path, d.Offset, d.Items)
}
