package carrierexporter

import (
	"errors"
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"
)

// Size is a number of bytes. Written in a config, it needs a unit unless it is 0.
type Size int64

const (
	kiB Size = 1 << (10 * (iota + 1))
	miB
	giB
	tiB
)

var (
	errNotSize = errors.New("use a number and a unit, such as 64MiB, 64Mi or 64 MB")
	errNoUnit  = errors.New("sizes are in bytes, never items or requests, and need a unit, such as 64MiB or 64 MB")
	errComma   = errors.New("a comma could mark decimals or thousands; write 1.5GiB or 1500MiB")
)

func parseSize(text string) (Size, error) {
	text = strings.TrimSpace(text)
	if number, err := strconv.ParseFloat(text, 64); err == nil && number != 0 {
		return 0, errNoUnit
	}
	if strings.Contains(text, ",") {
		return 0, errComma
	}
	bytes, err := humanize.ParseBytes(text)
	if err != nil || bytes > math.MaxInt64 {
		return 0, errNotSize
	}
	return Size(bytes), nil
}

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) (err error) {
	*s, err = parseSize(string(text))
	return err
}

// MarshalText implements encoding.TextMarshaler.
func (s Size) MarshalText() ([]byte, error) { return []byte(s.String()), nil }

// String never rounds, so that the text reads back as the same size.
func (s Size) String() string {
	if s == 0 {
		return "0"
	}
	for _, unit := range []struct {
		size Size
		name string
	}{{tiB, "TiB"}, {1e12, "TB"}, {giB, "GiB"}, {1e9, "GB"}, {miB, "MiB"}, {1e6, "MB"}, {kiB, "KiB"}, {1e3, "kB"}} {
		if s%unit.size == 0 {
			return fmt.Sprintf("%d%s", s/unit.size, unit.name)
		}
	}
	return fmt.Sprintf("%dB", s)
}
