package e2e

import (
	"errors"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sys/unix"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/load"
)

// volume is a file system of a test's own, mounted in its temporary folder.
type volume struct {
	t       *testing.T
	dir     string
	source  []string // arguments of mount(8)
	mounted bool
}

// newVolume skips the test where it may not mount.
func newVolume(t *testing.T, source ...string) *volume {
	t.Helper()
	v := &volume{t: t, dir: t.TempDir(), source: source}
	if output, err := v.tryMount(); err != nil {
		t.Skipf("cannot mount here: %v: %s", err, output)
	}
	t.Cleanup(func() {
		if v.mounted {
			v.unmount()
		}
	})
	return v
}

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("needs root, to mount a file system")
	}
}

func (v *volume) tryMount() ([]byte, error) {
	output, err := exec.Command("mount", append(v.source, v.dir)...).CombinedOutput()
	v.mounted = err == nil
	return output, err
}

func (v *volume) mount() {
	v.t.Helper()
	output, err := v.tryMount()
	require.NoError(v.t, err, "%s", output)
}

func (v *volume) unmount() {
	v.t.Helper()
	// A child that another test is starting holds our descriptors until its exec.
	require.EventuallyWithT(v.t, func(t *assert.CollectT) {
		assert.NoError(t, unix.Unmount(v.dir, 0))
	}, patience, 10*time.Millisecond)
	v.mounted = false
}

// open opens the volume's root, and makes sure that what follows cannot hit the file system around it.
func (v *volume) open() *os.File {
	v.t.Helper()
	root, err := os.Open(v.dir)
	require.NoError(v.t, err)
	var inside, outside unix.Stat_t
	require.NoError(v.t, unix.Fstat(int(root.Fd()), &inside))
	require.NoError(v.t, unix.Stat(filepath.Dir(v.dir), &outside))
	require.True(v.t, v.mounted && inside.Dev != outside.Dev, "%s is not a mount of its own", v.dir)
	return root
}

func (v *volume) free() int64 {
	v.t.Helper()
	root := v.open()
	defer root.Close()
	var stat unix.Statfs_t
	require.NoError(v.t, unix.Fstatfs(int(root.Fd()), &stat))
	return int64(stat.Bfree) * stat.Bsize
}

// fill takes all the free space but so many bytes.
func (v *volume) fill(leave int64) {
	v.t.Helper()
	ballast, err := os.CreateTemp(v.dir, "ballast")
	require.NoError(v.t, err)
	defer ballast.Close()
	if _, err := ballast.Write(make([]byte, max(0, v.free()-leave))); !errors.Is(err, unix.ENOSPC) {
		require.NoError(v.t, err)
	}
}

// cutPower stops the file system dead: neither its dirty pages nor its journal reach the device.
func (v *volume) cutPower() {
	v.t.Helper()
	const shutdown, noLogFlush = 0x8004587d, 2 // EXT4_IOC_SHUTDOWN, EXT4_GOING_FLAGS_NOLOGFLUSH
	root := v.open()
	defer root.Close()
	require.NoError(v.t, unix.IoctlSetPointerInt(int(root.Fd()), shutdown, noLogFlush))
}

func newLoopVolume(t *testing.T) *volume {
	t.Helper()
	needRoot(t)
	if _, err := exec.LookPath("mkfs.ext4"); err != nil {
		t.Skip(err)
	}
	dir := t.TempDir()
	if !*full {
		// In memory, so that a sync does not wait for whatever else is using the machine's disk.
		dir = newVolume(t, "-t", "tmpfs", "-o", "size=512m", "tmpfs").dir
	}
	image := filepath.Join(dir, "disk.img")
	output, err := exec.Command("mkfs.ext4", "-q", "-b", "4096", image, "512M").CombinedOutput()
	require.NoError(t, err, "%s", output)
	return newVolume(t, "-t", "ext4", "-o", "loop", image)
}

func TestFullVolume(t *testing.T) {
	needRoot(t)
	parallel(t)
	v := newVolume(t, "-t", "tmpfs", "-o", "size=96m", "tmpfs")
	s := setup{queue: filepath.Join(v.dir, "queue"), backend: backend.Config{Cheap: true}}
	if !*full {
		s.carrier = settings{"queue::ring_size": "512KiB", "queue::block_timeout": "1s"}
	}
	r := newRig(t, s)
	r.start()
	v.fill(sized(miB/8, 96*miB))
	sent := r.offer(load.Sender{Callers: 4, StopAtError: true}, r.mixed(256).Bytes(2*giB))
	require.Error(t, sent.Err(), "the queue never filled")
	r.kill()
	v.fill(0)
	require.Zero(t, v.free())

	r.start()
	r.up()
	t.Logf("%d items acknowledged before the volume was full", r.finish().Acknowledged)
	r.awaitNoBacklogFiles()
	assert.Positive(t, v.free())
	r.send(load.Sender{}, r.mixed(100).Items(1500))
	r.finish()
}

func TestPowerLoss(t *testing.T) {
	// The short form allows for a loaded machine, and stays below the 5 s after which ext4 commits by itself.
	crashBound := 4 * time.Second
	if *full {
		crashBound = 2 * time.Second
	}
	parallel(t)
	for durability, bound := range map[string]time.Duration{"power": 0, "crash": crashBound} {
		t.Run(durability, func(t *testing.T) {
			parallel(t)
			v := newLoopVolume(t)
			r := newRig(t, setup{
				queue:   filepath.Join(v.dir, "queue"),
				backend: backend.Config{Cheap: true},
				carrier: settings{"queue::durability": durability},
			})
			random := rand.New(rand.NewPCG(*seed, 0))
			rate := sized(1000, 10_000)
			r.start()
			for round := range sized(1, 12) {
				[]condition{down, hanging, slow}[round%3].enter(r)
				stop := r.flow(load.Sender{Callers: 8, ItemsPerSecond: rate, StopAtError: true}, r.mixed(10))
				r.awaitAcknowledged(int(float64(rate) * (bound.Seconds() + 0.5 + random.Float64())))
				v.cutPower()
				cut := time.Now()
				r.kill()
				acknowledged := stop().Acknowledged()
				v.unmount()
				v.mount()
				r.up()
				r.start()
				r.drain()

				var lost int
				var oldest time.Duration // of the lost items, at the cut
				for _, receipt := range acknowledged {
					if absent := len(r.ledger.Absent(receipt.IDs)); absent > 0 {
						lost, oldest = lost+absent, max(oldest, cut.Sub(receipt.Answered))
					}
				}
				t.Logf("cut %d: lost %d of %d items, the oldest acknowledged %v before",
					round+1, lost, len(acknowledged.IDs()), oldest.Round(time.Millisecond))
				if durability == "power" {
					require.Zero(t, lost)
				}
				require.LessOrEqual(t, oldest, bound)
			}
		})
	}
}
