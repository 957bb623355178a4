package format

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestSumIsCRC32C(t *testing.T) {
	require.Equal(t, uint32(0xe3069283), Sum(Sum(0, []byte("1234")), []byte("56789")))
}

func TestOnlyAnIntactPreambleNamesANewerVersion(t *testing.T) {
	intact, err := CheckPreamble("f", append(Preamble(Version), "more"...))
	require.NoError(t, err)
	require.True(t, intact)
	_, err = CheckPreamble("some/file", Preamble(Version+1))
	require.ErrorIs(t, err, ErrNewer)
	require.ErrorContains(t, err, "some/file")

	for i := range PreambleSize {
		flipped := Preamble(Version)
		flipped[i] ^= 0xff
		for _, b := range [][]byte{flipped, Preamble(Version + 1)[:i]} {
			intact, err := CheckPreamble("f", b)
			require.NoError(t, err)
			require.False(t, intact)
		}
	}
}
