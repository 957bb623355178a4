package otel

import (
	"flag"
	"fmt"
	"log"
	"net"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/open-telemetry/opentelemetry-collector-contrib/testbed/testbed"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	binary = flag.String("collector", "../../bin/otelcol-carrier", "the collector to test")
	full   = flag.Bool("full", false, "run the load for its whole duration, under CPU and RAM limits")
)

// patience bounds a wait that should be brief. Only a failing test uses it up.
const patience = time.Minute

// moduleDir is the working folder that the tests began in.
var moduleDir string

func TestMain(m *testing.M) {
	flag.Parse()
	check := func(err error) {
		if err != nil {
			log.Fatal(err)
		}
	}
	var err error
	*binary, err = filepath.Abs(*binary)
	check(err)
	moduleDir, err = os.Getwd()
	check(err)

	// The testbed writes its results below the working folder.
	results, err := os.MkdirTemp("", "carrier-otel")
	check(err)
	defer os.RemoveAll(results)
	check(os.Chdir(results))
	m.Run()
}

// A route is one signal over one protocol, into the collector and out of it.
type route struct{ signal, protocol string }

// eachIntake runs a test on each route with the stock receiver, and then with the relay.
func eachIntake(t *testing.T, signals []string, test func(t *testing.T, r route, relay bool)) {
	t.Helper()
	eachRoute(t, signals, func(t *testing.T, r route) {
		t.Run("receiver", func(t *testing.T) { test(t, r, false) })
		t.Run("relay", func(t *testing.T) { test(t, r, true) })
	})
}

func eachRoute(t *testing.T, signals []string, test func(*testing.T, route)) {
	t.Helper()
	if runtime.GOOS == "windows" {
		t.Skip("needs SIGTERM")
	}
	for _, signal := range signals {
		for _, protocol := range []string{"grpc", "http"} {
			t.Run(signal+"/"+protocol, func(t *testing.T) { test(t, route{signal, protocol}) })
		}
	}
}

func (r route) sender(port int) testbed.DataSender {
	const host = testbed.DefaultHost
	return map[route]testbed.DataSender{
		{"traces", "grpc"}:  testbed.NewOTLPTraceDataSender(host, port),
		{"traces", "http"}:  testbed.NewOTLPHTTPTraceDataSender(host, port, ""),
		{"metrics", "grpc"}: testbed.NewOTLPMetricDataSender(host, port),
		{"metrics", "http"}: testbed.NewOTLPHTTPMetricDataSender(host, port),
		{"logs", "grpc"}:    testbed.NewOTLPLogsDataSender(host, port),
		{"logs", "http"}:    testbed.NewOTLPHTTPLogsDataSender(host, port),
	}[r]
}

// receiver returns the backend, and its endpoint for Carrier.
func (r route) receiver(port int) (testbed.DataReceiver, string) {
	address := fmt.Sprintf("%s:%d", testbed.DefaultHost, port)
	if r.protocol == "http" {
		return testbed.NewOTLPHTTPDataReceiver(port), "http://" + address
	}
	return testbed.NewOTLPDataReceiver(port), address
}

// config leaves Carrier at its defaults. The collector's own metrics are kept, on a port of the system's choice.
const config = `
%s
exporters:
  carrier:
    %s: {endpoint: %q, tls: {insecure: true}}
    queue: {directory: %q}
service:
  extensions: [%s]
  pipelines:
    %s: {receivers: [%s], exporters: [carrier]}
  telemetry:
    metrics:
      readers: [{pull: {exporter: {prometheus: {host: 127.0.0.1, port: 0}}}}]
`

// rig is a test case with its backend and collector running.
type rig struct {
	*testbed.TestCase
	t       *testing.T
	agent   *agent
	address string // at which the collector listens
}

func newRig(t *testing.T, r route, relay bool, data testbed.DataProvider, validator testbed.TestCaseValidator, limits testbed.ResourceSpec) *rig {
	t.Helper()
	ports := freePorts(t)
	sender := r.sender(ports[0])
	receiver, endpoint := r.receiver(ports[1])
	a := &agent{
		// Contrib's scenarios give the collector two threads too.
		OtelcolRunner: testbed.NewChildProcessCollector(testbed.WithAgentExePath(*binary), testbed.WithEnvVar("GOMAXPROCS", "2")),
		t:             t,
		watched:       make(chan error, 1),
	}
	intake, extension, input := "receivers:"+sender.GenConfigYAMLStr(), "", "otlp"
	if relay {
		extension, input = "carrier_relay", "nop"
		intake = "receivers: {nop: }\nextensions:" + strings.Replace(sender.GenConfigYAMLStr(), "otlp:", extension+":", 1)
	}
	_, err := a.PrepareConfig(t, fmt.Sprintf(config, intake, r.protocol, endpoint, t.TempDir(), extension, r.signal, input))
	require.NoError(t, err)

	tc := testbed.NewTestCase(t, data, sender, receiver, a, validator, nil, testbed.WithResourceLimits(limits), testbed.WithSkipResults())
	a.ready = tc.LoadGenerator.IsReady
	t.Cleanup(func() {
		tc.Stop()
		if t.Failed() {
			text, _ := os.ReadFile(tc.ComposeTestResultFileName("agent.log"))
			t.Logf("the collector's log:\n%s", text)
		}
	})
	tc.StartBackend()
	tc.StartAgent()
	return &rig{TestCase: tc, t: t, agent: a, address: sender.GetEndpoint().String()}
}

// finish ends the load, waits until it has arrived, and has the validator judge it.
func (r *rig) finish() {
	r.t.Helper()
	r.StopLoad()
	sent := r.LoadGenerator.DataItemsSent()
	require.Positive(r.t, sent)
	r.await("everything has arrived", func() bool { return r.MockBackend.DataItemsReceived() >= sent })
	_, err := r.agent.Stop()
	require.NoError(r.t, err)
	require.NoError(r.t, <-r.agent.watched)
	r.StopBackend()
	r.ValidateData()
}

// await fails where the testbed's own wait would log, and then skip the validation.
func (r *rig) await(what string, condition func() bool) {
	r.t.Helper()
	require.True(r.t, r.WaitForN(condition, patience, what), "gave up waiting until %s", what)
}

// agent turns into failures the errors of a collector that the testbed would only log.
type agent struct {
	testbed.OtelcolRunner
	t       *testing.T
	ready   func() bool
	watched chan error
}

// Start waits for the collector, longer than the testbed would: a busy machine is slow to start it.
func (a *agent) Start(params testbed.StartParams) error {
	require.NoError(a.t, a.OtelcolRunner.Start(params), "`make collector` builds the binary")
	require.Eventually(a.t, a.ready, patience, 10*time.Millisecond, "the collector does not listen")
	return nil
}

func (a *agent) WatchResourceConsumption() error {
	err := a.OtelcolRunner.WatchResourceConsumption()
	a.watched <- err
	return err
}

// freePorts holds both ports until it returns, so that they differ.
// It cannot keep them from another test, so no tests run in parallel.
func freePorts(t *testing.T) (ports [2]int) {
	t.Helper()
	for i := range ports {
		listener, err := net.Listen("tcp", testbed.DefaultHost+":0")
		require.NoError(t, err)
		defer func() { assert.NoError(t, listener.Close()) }()
		ports[i] = listener.Addr().(*net.TCPAddr).Port
	}
	return ports
}
