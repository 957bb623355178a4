package vfs_test

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/internal/vfs"
	"github.com/otelcarrier/carrier/internal/vfs/memfs"
)

// keptFiles returns the files /0, /1 and so on, each holding its name.
func keptFiles(files, limit int) (*memfs.FS, *vfs.KeepOpen) {
	disk := memfs.New(1)
	for i := range files {
		disk.SetBytes(numbered(i), []byte(numbered(i)))
	}
	return disk, &vfs.KeepOpen{FS: disk, Limit: limit, Patience: time.Minute}
}

func numbered(i int) string { return fmt.Sprint("/", i) }

func readNumbered(fsys vfs.FS, i int) error {
	b, err := vfs.ReadFile(fsys, numbered(i), 100)
	if err == nil && string(b) != numbered(i) {
		return fmt.Errorf("file %d holds %q", i, b)
	}
	return err
}

func TestKeepOpenKeepsTheFilesLastRead(t *testing.T) {
	disk, kept := keptFiles(3, 2)
	for _, i := range []int{0, 1, 0, 2, 0, 2} {
		require.NoError(t, readNumbered(kept, i))
		require.LessOrEqual(t, disk.Handles(), 2)
	}
	assert.Equal(t, 3, disk.Count(memfs.Open))
	kept.Forget()
	assert.Zero(t, disk.Handles())
}

func TestKeepOpenForgetsFailures(t *testing.T) {
	for _, kind := range []memfs.Kind{memfs.Open, memfs.Read} {
		disk, kept := keptFiles(1, 1)
		disk.SetHook(memfs.Fail(syscall.EIO, kind))
		require.ErrorIs(t, readNumbered(kept, 0), syscall.EIO)
		assert.Zero(t, disk.Handles())
		disk.SetHook(nil)
		require.NoError(t, readNumbered(kept, 0))
	}
}

func TestKeepOpenRemovesOnlyWhenTheSpaceIsFree(t *testing.T) {
	for _, kind := range []memfs.Kind{memfs.Open, memfs.Read, memfs.Remove} {
		synctest.Test(t, func(t *testing.T) {
			disk, kept := keptFiles(1, 1)
			time.AfterFunc(time.Second, disk.Hang(kind))
			if kind == memfs.Remove { // the reader comes while the removal is under way
				time.AfterFunc(time.Millisecond, func() { assert.NoError(t, readNumbered(kept, 0)) })
			} else {
				go func() { assert.NoError(t, readNumbered(kept, 0)) }()
				synctest.Wait()
			}
			require.NoError(t, kept.Remove(numbered(0)))
			assert.Zero(t, disk.Handles(), kind)
			assert.ErrorIs(t, readNumbered(kept, 0), fs.ErrNotExist)
		})
	}
}

func TestKeepOpenGetsPastAHungReader(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		disk, kept := keptFiles(1, 1)
		defer disk.Hang(memfs.Read)()
		go func() { assert.NoError(t, readNumbered(kept, 0)) }()
		synctest.Wait()
		began := time.Now()
		require.NoError(t, kept.Remove(numbered(0)))
		assert.Equal(t, kept.Patience, time.Since(began))
		_, err := kept.Open(numbered(0), vfs.Read)
		assert.ErrorIs(t, err, fs.ErrNotExist, "no reader joins a file that is to be closed")
	})
}

func TestKeepOpenNeverClosesAFileUnderItsReader(t *testing.T) {
	const files = 6
	disk, kept := keptFiles(files, 2)
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 2000 {
				if i := rand.IntN(files); rand.IntN(20) == 0 {
					kept.Forget()
				} else if !assert.NoError(t, readNumbered(kept, i)) {
					return
				}
			}
		})
	}
	all.Wait()
	assert.LessOrEqual(t, disk.Handles(), 2)
}
