package backends

import (
	"flag"
	"os"
	"slices"
	"strconv"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/otelcarrier/carrier/testbed/backend"
	"github.com/otelcarrier/carrier/testbed/collector"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

const (
	token        = "the-right-token"
	tokenKey     = "extensions::bearertokenauth::token"
	withProfiles = "testdata/with-profiles.sh"
)

var protocols = []backend.Protocol{backend.GRPC, backend.HTTP}

func TestMain(m *testing.M) {
	flag.Parse()
	if err := os.Setenv("COLLECTOR_UNDER_TEST", *binary); err != nil { // for withProfiles
		panic(err)
	}
	m.Run()
}

// stock is a collector made of stock components alone, which asks for a client certificate and a bearer token.
// It has no queue, so what it has acknowledged is at the sinks.
type stock struct {
	*collector.Collector
	t        *testing.T
	profiles *profiles
}

func (s *stock) up()   { s.t.Helper(); require.NoError(s.t, s.Start(s.t.Context())) }
func (s *stock) down() { s.t.Helper(); require.NoError(s.t, s.Stop()) }

// newStock returns a stock collector, and a rig that holds the credentials for it.
func newStock(t *testing.T, protocol backend.Protocol, compression string) (*stock, *rig) {
	t.Helper()
	server, client := newCertificate(t, "server"), newCertificate(t, "client")
	auth := settings{"auth::authenticator": "bearertokenauth"}
	address := reserve(t).String()
	endpoint := map[backend.Protocol]string{backend.GRPC: address, backend.HTTP: "https://" + address}[protocol]

	r := newRig(t, collector.Config{
		Binary:  withProfiles,
		Signals: slices.Concat(telemetry.Signals, []telemetry.Signal{"profiles"}),
		ExporterSettings: collector.Presenting(client).With(auth, settings{
			"endpoint": strconv.Quote(endpoint), "tls::ca_file": strconv.Quote(server.CertFile), "compression": compression,
		}).Under(string(protocol)),
		Extra: settings{tokenKey: token},
	})

	s := &stock{t: t, profiles: newProfiles(t)}
	direct := settings{"sending_queue::enabled": "false", "tls::insecure": "true", "compression": "none"}
	extra := settings{
		tokenKey:                       token,
		"service::pipelines::profiles": "{receivers: [otlp/guarded], exporters: [otlp_grpc/profiles]}",
	}.With(
		collector.Presenting(server).With(auth, settings{"endpoint": strconv.Quote(address), "tls::client_ca_file": strconv.Quote(client.CertFile)}).
			Under("receivers::otlp/guarded::protocols::"+string(protocol)),
		direct.With(settings{"endpoint": strconv.Quote(s.profiles.address)}).Under("exporters::otlp_grpc/profiles"),
	)
	for _, signal := range telemetry.Signals {
		extra["service::pipelines::"+string(signal)] = "{receivers: [otlp/guarded], exporters: [otlp_grpc]}"
	}
	s.Collector = newCollector(t, collector.Config{
		Binary:           withProfiles,
		Signals:          []telemetry.Signal{}, // no pipeline from the open receiver
		Exporter:         "otlp_grpc",
		ExporterSettings: direct.With(collector.Client(newSink(t, r.ledger))),
		Extra:            extra,
	})
	return s, r
}

func TestStockCollector(t *testing.T) {
	t.Parallel()
	for _, protocol := range protocols {
		for _, compression := range []string{"gzip", "zstd", "none"} {
			t.Run(string(protocol)+"/"+compression, func(t *testing.T) {
				t.Parallel()
				s, r := newStock(t, protocol, compression)
				source := everySignal(100)
				r.survive(s, func() {
					s.profiles.send(r.Endpoint(), 5)
					r.send(source.Items(3000))
				})
				r.settle()
				s.profiles.requireAllArrived()
			})
		}
	}
}

// This also shows that the stock collector does check both credentials.
func TestStockCollectorWrongCredentials(t *testing.T) {
	t.Parallel()
	const wrongToken = "the-wrong-token"
	for _, protocol := range protocols {
		for name, spoil := range map[string]func(*rig){
			"token": func(r *rig) { r.Extra = settings{tokenKey: wrongToken} },
			"certificate": func(r *rig) {
				r.ExporterSettings = r.ExporterSettings.With(collector.Presenting(newCertificate(r.t, "stranger")).Under(string(protocol)))
			},
		} {
			t.Run(string(protocol)+"/"+name, func(t *testing.T) {
				t.Parallel()
				s, r := newStock(t, protocol, "gzip")
				right := r.Config
				spoil(r)
				s.up()
				r.start()
				s.profiles.send(r.Endpoint(), 5)
				r.send(everySignal(100).Items(3000))
				await(t, "Carrier has been turned away many times", func() bool { return r.metric("retries") >= 20 })
				assert.Zero(t, r.ledger.Report().Arrived)
				r.kill()

				r.Config = right
				r.start()
				r.deliver()
				r.settle()
				s.profiles.requireAllArrived()
				assert.NotContains(t, r.Log(), token)
				assert.NotContains(t, r.Log(), wrongToken)
			})
		}
	}
}
