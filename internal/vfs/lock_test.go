package vfs

import (
	"bufio"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestKillFreesTheLock(t *testing.T) {
	const variable = "CARRIER_TEST_HOLD_LOCK"
	if path := os.Getenv(variable); path != "" {
		lock, err := OS{}.Lock(path)
		require.NoError(t, err)
		defer lock.Close()
		fmt.Println("held")
		_, _ = io.Copy(io.Discard, os.Stdin) // until it is killed, or the parent is gone
		return
	}
	path := filepath.Join(t.TempDir(), "lock")
	holder := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	holder.Env = append(os.Environ(), variable+"="+path)
	_, err := holder.StdinPipe()
	require.NoError(t, err)
	out, err := holder.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, holder.Start())
	line, _ := bufio.NewReader(out).ReadString('\n')
	require.Equal(t, "held\n", line)

	_, err = OS{}.Lock(path)
	require.ErrorIs(t, err, ErrLocked)
	require.NoError(t, holder.Process.Kill())
	require.Error(t, holder.Wait())
	lock, err := OS{}.Lock(path)
	require.NoError(t, err)
	require.NoError(t, lock.Close())
}
