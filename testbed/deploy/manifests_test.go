//go:build unix

package deploy

import (
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

// shutdownOverhead is the longest that an exporter takes to stop after its drain_timeout.
const shutdownOverhead = 3 * time.Second

type queueConfig struct {
	Directory    string
	MaxDiskSize  string        `yaml:"max_disk_size"`
	DrainTimeout time.Duration `yaml:"drain_timeout"`
}

// validate has the collector check a config, and returns its queue's settings.
func validate(t *testing.T, config string) queueConfig {
	t.Helper()
	t.Setenv("BACKEND_ENDPOINT", "127.0.0.1:4317")
	run(t, binary, "validate", "--config", tempFile(t, "collector.yaml", config))
	for _, key := range []string{"without_type_suffix", "without_units"} {
		assert.Contains(t, config, key+": true", "the dashboard and the alerts need the bare names")
	}
	queue := decode[struct {
		Exporters struct{ Carrier struct{ Queue queueConfig } }
	}](t, config).Exporters.Carrier.Queue
	require.Positive(t, queue.DrainTimeout)
	return queue
}

// setting returns the rest of the first line that has a prefix.
func setting(t *testing.T, text, prefix string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + regexp.QuoteMeta(prefix) + `(.+)$`).FindStringSubmatch(text)
	require.NotNil(t, match, "no line begins with %q", prefix)
	return match[1]
}

func TestSystemdUnit(t *testing.T) {
	queue, unit := validate(t, read(t, "collector.yaml")), read(t, "systemd/otelcol-carrier.service")
	assert.Equal(t, "/var/lib/"+setting(t, unit, "StateDirectory="), filepath.Dir(queue.Directory))
	stop, err := time.ParseDuration(setting(t, unit, "TimeoutStopSec=") + "s")
	require.NoError(t, err)
	assert.Greater(t, stop, queue.DrainTimeout+shutdownOverhead)

	t.Run("verifies", func(t *testing.T) {
		need(t, "systemd-analyze", "systemd")
		path := tempFile(t, "otelcol-carrier.service", newService(t).unit)
		// An unknown key or a bad value is only a warning, with the file's name.
		assert.NotContains(t, run(t, "systemd-analyze", "verify", path), "otelcol-carrier.service")
	})
}

func TestDockerfile(t *testing.T) {
	queue, dockerfile := validate(t, read(t, "collector.yaml")), read(t, "Dockerfile")
	volume, user := setting(t, dockerfile, "VOLUME "), setting(t, dockerfile, "USER ")
	assert.Equal(t, volume, filepath.Dir(queue.Directory))
	assert.Regexp(t, `^[1-9]\d*:`, user, "Kubernetes can tell only from a number that the user is not root")
	assert.Contains(t, dockerfile, "--chown="+user+" /state "+volume)
}

// object holds what the tests need of any Kubernetes object.
type object struct {
	Data map[string]string
	Spec struct {
		Template struct{ Spec pod }
		Claims   []struct {
			Metadata struct{ Name string }
			Spec     struct {
				Resources struct{ Requests struct{ Storage string } }
			}
		} `yaml:"volumeClaimTemplates"`
	}
}

type pod struct {
	Grace    int `yaml:"terminationGracePeriodSeconds"`
	Security struct {
		User    int `yaml:"runAsUser"`
		FSGroup int `yaml:"fsGroup"`
	} `yaml:"securityContext"`
	Containers []struct {
		Image     string
		Args      []string
		Lifecycle struct {
			PreStop struct{ Sleep struct{ Seconds int } } `yaml:"preStop"`
		}
		Mounts []mount `yaml:"volumeMounts"`
	}
}

type mount struct {
	Name string
	Path string `yaml:"mountPath"`
}

func manifest(t *testing.T, file, kind string) object {
	t.Helper()
	for document := range strings.SplitSeq(read(t, "kubernetes/"+file), "\n---\n") {
		if setting(t, document, "kind: ") == kind {
			return decode[object](t, document)
		}
	}
	require.FailNow(t, file+" has no "+kind)
	return object{}
}

func podConfig(t *testing.T) string {
	t.Helper()
	return manifest(t, "carrier.yaml", "ConfigMap").Data["collector.yaml"]
}

func TestStatefulSet(t *testing.T) {
	queue, set := validate(t, podConfig(t)), manifest(t, "carrier.yaml", "StatefulSet").Spec
	pod, claim := set.Template.Spec, set.Claims[0]
	container := pod.Containers[0]
	assert.Contains(t, container.Mounts, mount{claim.Metadata.Name, filepath.Dir(queue.Directory)})
	assert.Positive(t, pod.Security.FSGroup)
	assert.Greater(t, time.Duration(pod.Grace-container.Lifecycle.PreStop.Sleep.Seconds)*time.Second, queue.DrainTimeout+shutdownOverhead)

	limit, err := humanize.ParseBytes(queue.MaxDiskSize)
	require.NoError(t, err)
	volume, err := humanize.ParseBytes(claim.Spec.Resources.Requests.Storage)
	require.NoError(t, err)
	assert.Less(t, limit, volume/10*9)
}

func TestDrainJobSendsWhatAPodLeft(t *testing.T) {
	job, set := manifest(t, "drain-job.yaml", "Job").Spec.Template.Spec, manifest(t, "carrier.yaml", "StatefulSet").Spec.Template.Spec
	assert.Equal(t, set.Security, job.Security)
	assert.Equal(t, set.Containers[0].Image, job.Containers[0].Image)
	assert.Equal(t, set.Containers[0].Mounts, job.Containers[0].Mounts)

	r := newRig(t)
	r.send(t)
	require.NoError(t, r.collector.Kill())
	require.NoError(t, r.backend.Up())

	local := strings.NewReplacer(
		validate(t, podConfig(t)).Directory, r.queue,
		"/etc/otelcol/collector.yaml", tempFile(t, "collector.yaml", podConfig(t)))
	var args []string
	for _, arg := range job.Containers[0].Args {
		args = append(args, local.Replace(arg))
	}
	toBackend := "yaml:exporters::carrier::grpc: {endpoint: " + strconv.Quote(r.backend.Endpoint()) + ", tls: {insecure: true}}"
	run(t, carrierctl, append(args, "--config", toBackend)...)
	assert.Positive(t, r.ledger.Report().Acknowledged)
	assert.Zero(t, r.ledger.Report().Missing)
}
