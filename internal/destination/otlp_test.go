package destination

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"io"
	"log"
	"math"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/pdata/pprofile"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

// tlsBackend serves one protocol over TLS, and can treat the connections that are open worse than later ones.
type tlsBackend struct {
	*httptest.Server
	caFile         string
	cert           atomic.Pointer[tls.Certificate]
	opened, closed atomic.Int32
	spoiledUpTo    atomic.Int32
}

// eachProtocol runs test with a destination that has delivered a request. spoiled answers on spoiled connections.
func eachProtocol(t *testing.T, spoiled http.HandlerFunc, test func(*testing.T, Destination, *tlsBackend)) {
	type connNumber struct{}
	for _, protocol := range []string{"gRPC", "HTTP1", "HTTP2"} {
		t.Run(protocol, func(t *testing.T) {
			b := &tlsBackend{caFile: filepath.Join(t.TempDir(), "ca.pem")}
			b.changeCA(t)
			b.Server = httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				_, _ = io.Copy(io.Discard, r.Body)
				if r.Context().Value(connNumber{}).(int32) <= b.spoiledUpTo.Load() {
					spoiled(w, r)
				} else if protocol == "gRPC" {
					w.Header().Set("Content-Type", "application/grpc")
					w.Header().Set(http.TrailerPrefix+"Grpc-Status", "0")
					_, _ = w.Write(make([]byte, 5))
				}
			}))
			b.Config.ErrorLog = log.New(io.Discard, "", 0)
			b.Config.ConnContext = func(ctx context.Context, _ net.Conn) context.Context {
				return context.WithValue(ctx, connNumber{}, b.opened.Add(1))
			}
			b.Config.ConnState = func(_ net.Conn, state http.ConnState) {
				if state == http.StateClosed {
					b.closed.Add(1)
				}
			}
			b.EnableHTTP2 = protocol != "HTTP1"
			b.TLS = &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
				return &tls.Config{Certificates: []tls.Certificate{*b.cert.Load()}, NextProtos: b.TLS.NextProtos}, nil
			}}
			b.StartTLS()
			t.Cleanup(b.Close)

			kind := map[bool]string{true: "grpc", false: "http"}[protocol == "gRPC"]
			d := start(t, keys{kind: keys{"endpoint": b.URL, "tls": keys{"ca_file": b.caFile}}}, testHost{})
			require.Equal(t, reply.Outcome{}, send(t, d, nil))
			test(t, d, b)
		})
	}
}

func (b *tlsBackend) changeCA(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(b.caFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), 0o600))
	b.cert.Store(&tls.Certificate{Certificate: [][]byte{der}, PrivateKey: private})
}

// spoilConnections includes later ones, because a busy HTTP/1 client may drop a connection instead of reusing it.
func (b *tlsBackend) spoilConnections()   { b.spoiledUpTo.Store(math.MaxInt32) }
func (b *tlsBackend) mendNewConnections() { b.spoiledUpTo.Store(b.opened.Load()) }

func (b *tlsBackend) awaitOneOpenConnection(t *testing.T) {
	assert.Eventually(t, func() bool { return b.opened.Load()-b.closed.Load() == 1 }, patience, time.Millisecond)
}

func answerWith(code int) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(code) }
}

func TestSilentConnectionIsReplaced(t *testing.T) {
	eachProtocol(t, func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }, func(t *testing.T, d Destination, b *tlsBackend) {
		b.spoilConnections()
		require.Eventually(t, func() bool {
			return sendWithin(t, d, 100*time.Millisecond, nil).Verdict == reply.TimedOut
		}, patience, time.Millisecond)
		b.mendNewConnections()
		assert.Equal(t, reply.Outcome{}, sendWithin(t, d, patience, nil))
		b.awaitOneOpenConnection(t)
	})
}

func TestConnectionThatGetsOnly503IsReplaced(t *testing.T) {
	eachProtocol(t, answerWith(http.StatusServiceUnavailable), func(t *testing.T, d Destination, b *tlsBackend) {
		b.spoilConnections()
		for range failuresToRedial {
			require.Equal(t, reply.Unavailable, send(t, d, nil).Verdict)
		}
		b.mendNewConnections()
		assert.Equal(t, reply.Outcome{}, send(t, d, nil))
		b.awaitOneOpenConnection(t)
	})
}

func TestNewCAIsRead(t *testing.T) {
	eachProtocol(t, nil, func(t *testing.T, d Destination, b *tlsBackend) {
		b.changeCA(t)
		b.CloseClientConnections()
		for range failuresToRedial {
			send(t, d, nil)
		}
		assert.Equal(t, reply.Outcome{}, send(t, d, nil))
	})
}

func TestBadDataKeepsItsConnection(t *testing.T) {
	eachProtocol(t, answerWith(http.StatusBadRequest), func(t *testing.T, d Destination, b *tlsBackend) {
		b.spoilConnections()
		for range 5 * failuresToRedial {
			require.Equal(t, reply.Invalid, send(t, d, nil).Verdict)
		}
		assert.Zero(t, d.(*otlpDestination).redialedAt)
	})
}

func TestConnectionThatBreaksUnderARequest(t *testing.T) {
	var backend atomic.Pointer[tlsBackend]
	hangUp := func(_ http.ResponseWriter, r *http.Request) {
		go backend.Load().CloseClientConnections()
		<-r.Context().Done()
		panic(http.ErrAbortHandler)
	}
	eachProtocol(t, hangUp, func(t *testing.T, d Destination, b *tlsBackend) {
		backend.Store(b)
		b.spoilConnections()
		assert.Equal(t, reply.Unavailable, send(t, d, nil).Verdict)
	})
}

// scriptedClient gives every request the same verdict.
type scriptedClient struct{ verdict *reply.Verdict }

func (c scriptedClient) send(context.Context, Request) reply.Outcome {
	return reply.Outcome{Verdict: *c.verdict}
}
func (scriptedClient) backingOff() bool { return false }
func (scriptedClient) close()           {}

func TestRedialsArePacedAndMayFail(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		verdict, dials := reply.Failed, 0
		var dialErr error
		d := &otlpDestination{logger: zap.NewNop(), dial: func(context.Context, component.Host) (otlpClient, error) {
			dials++
			return scriptedClient{&verdict}, dialErr
		}}
		require.NoError(t, d.Start(t.Context(), testHost{}))
		for _, dialErr = range []error{nil, errors.New("the CA file is missing")} {
			dials = 0
			for range 600 {
				require.Equal(t, reply.Failed, send(t, d, nil).Verdict)
				time.Sleep(redialInterval / 100)
			}
			assert.Equal(t, 6, dials)
		}
		verdict = reply.Delivered
		assert.Equal(t, reply.Outcome{}, send(t, d, nil), "the old client stays in use")

		require.NoError(t, d.Shutdown(t.Context()))
		assert.Equal(t, reply.Unreachable, send(t, d, nil).Verdict)
	})
}

func TestRejectedProfilesCountAsTheirSamples(t *testing.T) {
	data := pprofile.NewProfiles()
	profiles := data.ResourceProfiles().AppendEmpty().ScopeProfiles().AppendEmpty().Profiles()
	for range 4 {
		samples := profiles.AppendEmpty().Samples()
		for range 250 {
			samples.AppendEmpty()
		}
	}
	raw, err := new(pprofile.ProtoMarshaler).MarshalProfiles(data)
	require.NoError(t, err)

	for rejected, samples := range map[int64]int{1: 250, 4: 1000, 9: 1000} {
		response := partialResponse(rejected, "")
		grpcBackend := serveGRPC(t, anyPort, func(context.Context) ([]byte, error) { return response, nil })
		httpBackend := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(response) })
		for _, config := range []keys{
			grpcBackend.config(), grpcBackend.config("compression", "zstd"),
			httpConfig(httpBackend.URL), httpConfig(httpBackend.URL, "encoding", "json"),
		} {
			d := start(t, config, testHost{})
			assert.Equal(t, samples, d.Send(t.Context(), requestFor(d, otlpwire.Profiles, raw)).Rejected, config)
		}
	}
}
