package loopback

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestCloseFreesTheAddressWhileAChildHoldsTheDescriptor(t *testing.T) {
	address, err := Reserve()
	require.NoError(t, err)
	defer address.Release()
	for range 2 {
		l, err := address.Listen()
		require.NoError(t, err)
		inherited, err := l.(listener).File()
		require.NoError(t, err)
		t.Cleanup(func() { _ = inherited.Close() })
		require.NoError(t, l.Close())
	}
}
