package vfs

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"
)

// Linux refuses to sync a named pipe with EINVAL, as some file systems refuse to sync a directory.
func TestOnlyADirectoryMayLackSync(t *testing.T) {
	path := filepath.Join(t.TempDir(), "pipe")
	require.NoError(t, unix.Mkfifo(path, 0o600))
	f, err := OS{}.Open(path, Write)
	require.NoError(t, err)
	defer f.Close()

	require.ErrorIs(t, f.Sync(), unix.EINVAL)
	require.NoError(t, OS{}.SyncDir(path))
	require.ErrorIs(t, OS{}.SyncDir(path+"-missing"), os.ErrNotExist)
}

func TestSyncRepeatsOnlyAnInterruptedCall(t *testing.T) {
	f, err := os.Create(filepath.Join(t.TempDir(), "file"))
	require.NoError(t, err)
	defer f.Close()

	for _, last := range []error{nil, unix.EIO} {
		results := []error{unix.EINTR, unix.EINTR, last}
		err := osFile{f}.syncWith(func(int) (result error) {
			result, results = results[0], results[1:]
			return result
		})
		require.ErrorIs(t, err, last)
		require.Empty(t, results)
	}
}
