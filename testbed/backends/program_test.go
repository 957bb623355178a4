package backends

import (
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"testing"

	"github.com/prometheus/procfs"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
)

var programs = flag.String("programs", "../../bin/backends", "the folder of the backends' binaries")

// program is a backend that runs as a child process.
type program struct {
	t    *testing.T
	path string
	dir  string // its working folder
	args []string
	env  []string
	// url is its HTTP server, on which readyPath answers 200 once it takes data.
	url, readyPath string

	cmd    *exec.Cmd
	exited chan struct{}
}

// newProgram skips the test if the binary is not built.
func newProgram(t *testing.T, name, address, readyPath string) *program {
	t.Helper()
	path, err := filepath.Abs(filepath.Join(*programs, name))
	require.NoError(t, err)
	if _, err := exec.LookPath(path); err != nil {
		t.Skipf("%s is not built: `make test-backends` builds it and runs this test", name)
	}
	p := newProcess(t, path)
	p.url, p.readyPath = "http://"+address, readyPath
	return p
}

// newProcess returns a program without an HTTP server.
func newProcess(t *testing.T, path string) *program {
	t.Helper()
	p := &program{t: t, path: path, dir: t.TempDir()}
	t.Cleanup(func() {
		if p.cmd != nil {
			p.kill()
		}
		if t.Failed() {
			log, _ := os.ReadFile(filepath.Join(p.dir, "log"))
			t.Logf("the log of %s ends:\n%s", filepath.Base(path), log[max(0, len(log)-4<<10):])
		}
	})
	return p
}

func (p *program) launch() {
	p.t.Helper()
	log, err := os.OpenFile(filepath.Join(p.dir, "log"), os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	require.NoError(p.t, err)
	defer log.Close()
	cmd, exited := exec.Command(p.path, p.args...), make(chan struct{})
	// None of the caller's environment, where OTEL_* variables would turn self-telemetry on.
	cmd.Env = append([]string{}, p.env...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = p.dir, log, log
	collector.DieWithParent(cmd)
	require.NoError(p.t, cmd.Start())
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	p.cmd, p.exited = cmd, exited
}

func (p *program) kill() {
	_ = p.cmd.Process.Kill()
	<-p.exited
}

func (p *program) up() {
	p.t.Helper()
	p.launch()
	await(p.t, p.path+" is ready", func() bool {
		require.False(p.t, p.ended(), "%s ended before it was ready", p.path)
		_, err := p.tryGet(p.readyPath, nil)
		return err == nil
	})
	p.requireLoopbackOnly()
}

// down stops the program gracefully: what it loses in a crash of its own is not under test.
func (p *program) down() {
	p.t.Helper()
	require.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	await(p.t, p.path+" ends", p.ended)
}

func (p *program) ended() bool {
	select {
	case <-p.exited:
		return true
	default:
		return false
	}
}

// requireLoopbackOnly catches a port that a new version of a program opens by default.
func (p *program) requireLoopbackOnly() {
	p.t.Helper()
	if runtime.GOOS != "linux" {
		return
	}
	proc, err := procfs.NewProc(p.cmd.Process.Pid)
	require.NoError(p.t, err)
	open, err := proc.FileDescriptorTargets()
	require.NoError(p.t, err)
	fs, err := procfs.NewDefaultFS()
	require.NoError(p.t, err)
	// A kernel without IPv6 lacks two of the tables.
	tcp, _ := fs.NetTCP()   //nolint:staticcheck // netlink is faster, which does not matter here
	tcp6, _ := fs.NetTCP6() //nolint:staticcheck // likewise
	udp, _ := fs.NetUDP()
	udp6, _ := fs.NetUDP6()
	seen := false
	for _, socket := range slices.Concat(tcp, tcp6, procfs.NetTCP(udp), procfs.NetTCP(udp6)) {
		if slices.Contains(open, fmt.Sprintf("socket:[%d]", socket.Inode)) {
			seen = true
			require.True(p.t, socket.LocalAddr.IsLoopback(), "%s has a socket on %s, port %d", p.path, socket.LocalAddr, socket.LocalPort)
		}
	}
	require.True(p.t, seen, "found no socket of %s", p.path)
}

func (p *program) get(path string, header http.Header) []byte {
	p.t.Helper()
	body, err := p.tryGet(path, header)
	require.NoError(p.t, err)
	return body
}

func (p *program) tryGet(path string, header http.Header) ([]byte, error) {
	request, err := http.NewRequestWithContext(p.t.Context(), http.MethodGet, p.url+path, http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header, request.Close = header, true // the next request may meet another process
	response, err := (&http.Client{Timeout: patience}).Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("GET %s: %s: %s", path, response.Status, body)
	}
	return body, err
}

// testdata returns a file's absolute path, for a program that works in another folder.
func testdata(t *testing.T, name string) string {
	t.Helper()
	path, err := filepath.Abs(filepath.Join("testdata", name))
	require.NoError(t, err)
	return path
}
