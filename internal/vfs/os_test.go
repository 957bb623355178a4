package vfs_test

import (
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// onBoth runs a test on the real file system and on its stand-in, which must agree.
func onBoth(t *testing.T, test func(t *testing.T, fsys vfs.FS, dir string)) {
	for name, fsys := range map[string]vfs.FS{"os": vfs.OS{}, "memfs": memfs.New(1)} {
		t.Run(name, func(t *testing.T) {
			dir := filepath.Join(t.TempDir(), "a", "b")
			require.NoError(t, fsys.MkdirAll(dir))
			test(t, fsys, dir)
		})
	}
}

func TestFiles(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		path := filepath.Join(dir, "f")
		_, err := fsys.Open(path, vfs.Write)
		require.ErrorIs(t, err, fs.ErrNotExist)
		require.ErrorContains(t, err, path)
		require.NoError(t, vfs.WriteFile(fsys, path, []byte("hello")))
		require.NoError(t, vfs.WriteFile(fsys, path, []byte("j")))
		b, err := vfs.ReadFile(fsys, path, 4)
		require.NoError(t, err)
		require.Equal(t, "jell", string(b))

		f, err := fsys.Open(path, vfs.Write)
		require.NoError(t, err)
		_, err = f.WriteAt([]byte("!"), 6)
		require.NoError(t, err)
		require.NoError(t, f.Sync())
		f.Uncache(0)
		b = []byte("........")
		require.NoError(t, vfs.Salvage(f, b, 1))
		require.Equal(t, "ello\x00!\x00\x00", string(b))
		require.NoError(t, f.Close())
		require.Error(t, f.Sync())

		f, err = fsys.Open(path, vfs.Read)
		require.NoError(t, err)
		_, err = f.WriteAt(b, 0)
		require.Error(t, err)
		require.NoError(t, f.Close())
	})
}

func TestDirectories(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		file, sub := filepath.Join(dir, "f"), filepath.Join(dir, "d")
		require.NoError(t, vfs.WriteFile(fsys, file, []byte("abc")))
		require.NoError(t, fsys.MkdirAll(sub+string(filepath.Separator)))
		require.NoError(t, fsys.MkdirAll(sub))
		require.Error(t, fsys.MkdirAll(file))
		require.NoError(t, fsys.SyncDir(dir))

		infos, err := fsys.List(dir)
		require.NoError(t, err)
		require.Equal(t, []vfs.Info{{Name: "d", Size: infos[0].Size, Dir: true}, {Name: "f", Size: 3}}, infos)
		info, err := fsys.Stat(file)
		require.NoError(t, err)
		require.Equal(t, infos[1], info)

		require.ErrorIs(t, fsys.Remove(dir), fs.ErrExist)
		require.NoError(t, fsys.Remove(sub))
		require.ErrorIs(t, fsys.Remove(sub), fs.ErrNotExist)
		_, err = fsys.List(sub)
		require.ErrorIs(t, err, fs.ErrNotExist)
	})
}

func TestLockStopsASecondHolderInTheSameProcess(t *testing.T) {
	onBoth(t, func(t *testing.T, fsys vfs.FS, dir string) {
		path := filepath.Join(dir, "lock")
		for range 2 {
			lock, err := fsys.Lock(path)
			require.NoError(t, err)
			for range 2 { // the first refusal does not free it
				_, err = fsys.Lock(path)
				require.ErrorIs(t, err, vfs.ErrLocked)
				require.ErrorContains(t, err, path)
			}
			require.NoError(t, lock.Close())
		}
	})
}

func TestFilesArePrivate(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("Windows has no permission bits")
	}
	root, fsys := t.TempDir(), vfs.OS{}
	require.NoError(t, fsys.MkdirAll(filepath.Join(root, "a", "b")))
	require.NoError(t, vfs.WriteFile(fsys, filepath.Join(root, "a", "file"), nil))
	lock, err := fsys.Lock(filepath.Join(root, "a", "lock"))
	require.NoError(t, err)
	require.NoError(t, lock.Close())
	for name, want := range map[string]fs.FileMode{"a": 0o700, "a/b": 0o700, "a/file": 0o600, "a/lock": 0o600} {
		info, err := os.Stat(filepath.Join(root, name))
		require.NoError(t, err)
		require.Equal(t, want, info.Mode().Perm(), name)
	}
}
