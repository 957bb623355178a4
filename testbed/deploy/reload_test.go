//go:build unix

package deploy

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/collector"
)

// service runs the unit's commands as systemd would, with its paths moved into a temporary folder.
type service struct {
	t    *testing.T
	dir  string
	unit string
	main *exec.Cmd
}

func newService(t *testing.T) *service {
	t.Helper()
	dir := t.TempDir()
	built, err := filepath.Abs(binary)
	require.NoError(t, err)
	require.NoError(t, os.Symlink(built, filepath.Join(dir, "otelcol-carrier")))
	local := strings.NewReplacer("/usr/local/bin", dir, "/etc/otelcol", dir, "/var/lib/otelcol", dir)
	script := local.Replace(read(t, "systemd/otelcol-carrier-config"))
	require.NoError(t, os.WriteFile(filepath.Join(dir, "otelcol-carrier-config"), []byte(script), 0o700))
	return &service{t: t, dir: dir, unit: local.Replace(read(t, "systemd/otelcol-carrier.service"))}
}

func (s *service) command(key string, env ...string) *exec.Cmd {
	words := strings.Fields(setting(s.t, s.unit, key+"="))
	cmd := exec.CommandContext(s.t.Context(), words[0], words[1:]...)
	cmd.Env = append([]string{"PATH=" + os.Getenv("PATH"), "STATE_DIRECTORY=" + s.dir}, env...)
	return cmd
}

func (s *service) configure(wrapped string) {
	config := fmt.Sprintf(`
receivers: {nop: {}}
exporters: {carrier: {exporter: {%s}, queue: {durability: memory}}}
service: {telemetry: {metrics: {level: none}}, pipelines: {logs: {receivers: [nop], exporters: [carrier]}}}`, wrapped)
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, "collector.yaml"), []byte(config), 0o600))
}

// start returns what the step before the start said.
func (s *service) start() string {
	said, err := s.command("ExecStartPre").CombinedOutput()
	require.NoError(s.t, err, "%s", said)
	log, err := os.Create(filepath.Join(s.dir, "log"))
	require.NoError(s.t, err)
	defer log.Close()
	s.main = s.command("ExecStart")
	s.main.Stderr = log
	collector.DieWithParent(s.main)
	require.NoError(s.t, s.main.Start())
	s.awaitReady(1)
	return string(said)
}

func (s *service) awaitReady(times int) {
	require.Eventually(s.t, func() bool {
		log, _ := os.ReadFile(filepath.Join(s.dir, "log"))
		return strings.Count(string(log), "Everything is ready") == times && collector.HandlesSignals(s.main.Process.Pid)
	}, time.Minute, 10*time.Millisecond)
}

func (s *service) reload() error {
	return s.command("ExecReload", "MAINPID="+strconv.Itoa(s.main.Process.Pid)).Run()
}

// awaitExit returns the exit status.
func (s *service) awaitExit() int {
	_ = s.main.Wait()
	status := s.main.ProcessState.ExitCode()
	require.NoError(s.t, s.command("ExecStopPost", "EXIT_STATUS="+strconv.Itoa(status)).Run())
	return status
}

func (s *service) runningConfig() string {
	text, err := os.ReadFile(s.main.Args[len(s.main.Args)-1])
	require.NoError(s.t, err)
	return string(text)
}

func TestReloadNeverLeavesTheServiceDown(t *testing.T) {
	s := newService(t)
	s.configure("nop: {}")
	s.start()

	s.configure("nop: {}, debug: {}")
	require.Error(t, s.reload(), "validation stops what it can see")

	s.configure("debug: {verbosty: basic}")
	require.NoError(t, s.reload())
	require.Equal(t, 1, s.awaitExit(), "validation cannot see a wrapped exporter's keys")
	assert.Contains(t, s.start(), "Running the previous config")

	s.configure("debug: {verbosity: basic}")
	require.NoError(t, s.reload())
	s.awaitReady(2)
	require.NoError(t, s.main.Process.Signal(syscall.SIGTERM))
	require.Zero(t, s.awaitExit())
	assert.Empty(t, s.start(), "a restart after a good reload keeps the new config")
	assert.Contains(t, s.runningConfig(), "verbosity")
}
