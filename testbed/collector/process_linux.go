package collector

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// DieWithParent makes the kernel kill a child if this process ends without doing so.
func DieWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}

// command starts a Go program with SIGINT ignored, as it then stays until the program asks for it.
// The Collector does so after SIGHUP, and together with SIGTERM.
func command(program string, args ...string) *exec.Cmd {
	return exec.Command("/bin/sh", append([]string{"-c", `trap '' INT; exec "$0" "$@"`, program}, args...)...)
}

// HandlesSignals reports whether a program that command started has asked for SIGINT, or true if that is unknown.
func HandlesSignals(pid int) bool {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	_, mask, _ := strings.Cut(string(status), "SigIgn:")
	var ignored uint64
	_, _ = fmt.Sscanf(mask, "%x", &ignored)
	return ignored&(1<<(syscall.SIGINT-1)) == 0
}

// UsageOf measures a running process.
func UsageOf(pid int) (Usage, error) {
	// The process's CPU clock, as clock_getcpuclockid(3) names it, counts nanoseconds; /proc counts ticks of 10 ms.
	var cpu unix.Timespec
	if err := unix.ClockGettime(int32(^pid<<3|2), &cpu); err != nil {
		return Usage{}, err
	}
	proc, err := procfs.NewProc(pid)
	if err != nil {
		return Usage{}, err
	}
	// Not getrusage(2), whose peak includes that of the parent before the exec.
	status, err := proc.NewStatus()
	if err != nil {
		return Usage{}, err
	}
	io, err := proc.IO()
	if err != nil {
		return Usage{}, err
	}
	threads, err := procfs.AllThreads(pid)
	if err != nil {
		return Usage{}, err
	}
	var wakeUps uint64
	for _, thread := range threads {
		if status, err := thread.NewStatus(); err == nil { // or it has just ended
			wakeUps += status.VoluntaryCtxtSwitches
		}
	}
	descriptors, err := proc.FileDescriptorsLen()
	return Usage{
		CPU:         time.Duration(cpu.Nano()),
		PeakRSS:     int64(status.VmHWM),
		DiskWritten: int64(io.WriteBytes),
		WakeUps:     int64(wakeUps),
		Descriptors: descriptors,
	}, err
}
