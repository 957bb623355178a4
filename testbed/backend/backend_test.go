package backend

import (
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net"
	"net/http"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/otelcarrier/carrier/testbed/certificate"
	"github.com/otelcarrier/carrier/testbed/ledger"
	"github.com/otelcarrier/carrier/testbed/load"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

func start(t *testing.T, config Config) *Backend {
	t.Helper()
	b, err := New(config)
	require.NoError(t, err)
	t.Cleanup(b.Close)
	require.NoError(t, b.Up())
	return b
}

func TestGRPC(t *testing.T) {
	book := new(ledger.Ledger)
	b := start(t, Config{Ledger: book, MaxRequestSize: 64 << 10})
	sender := load.Sender{Endpoint: b.Endpoint(), Ledger: book, Headers: []map[string]string{{"tenant": "a"}}}
	spans := telemetry.Generator{}.Source(telemetry.Traces)
	send := func(items int) load.Receipt {
		receipts, err := sender.Send(t.Context(), spans.Cut(items).Items(items))
		require.NoError(t, err)
		require.Len(t, receipts, 1)
		return receipts[0]
	}

	sent := send(10)
	require.NoError(t, sent.Err)
	delivery := b.Deliveries()[0]
	assert.Equal(t, sent.IDs, delivery.IDs)
	assert.Equal(t, sent.Size, delivery.WireBytes)
	assert.Equal(t, "a", delivery.Header.Get("tenant"))

	assert.Equal(t, codes.ResourceExhausted, status.Code(send(1000).Err))
	b.SetRules(When(WithHeader("tenant", "a"), Refuse(Throttled)))
	assert.Len(t, status.Convert(send(10).Err).Details(), 1, "RetryInfo")
	b.SetRules(When(WithHeader("tenant", "b"), Hang()))
	b.Down()
	assert.Equal(t, codes.Unavailable, status.Code(send(10).Err))
	require.NoError(t, b.Reset())
	assert.Equal(t, codes.Unavailable, status.Code(send(10).Err))
	require.NoError(t, b.Up())
	require.NoError(t, send(10).Err)

	assert.Equal(t, ledger.Report{Offered: 1050, Acknowledged: 20, Arrived: 20}, book.Report())
}

func TestHTTP(t *testing.T) {
	b := start(t, Config{Protocol: HTTP, MaxRequestSize: 64 << 10})
	post := func(items int, encoding string) (sent telemetry.Request, wireBytes, code int, header http.Header) {
		sent, _ = telemetry.Generator{}.Source(telemetry.Logs).Cut(items).Compress(encoding)()
		wireBytes = len(sent.Compressed)
		request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, b.Endpoint()+"/v1/logs", bytes.NewReader(sent.Compressed))
		require.NoError(t, err)
		request.Header.Set("Content-Encoding", encoding)
		response, err := http.DefaultClient.Do(request)
		require.NoError(t, err)
		defer response.Body.Close()
		_, err = io.Copy(io.Discard, response.Body)
		require.NoError(t, err)
		return sent, wireBytes, response.StatusCode, response.Header
	}

	for i, encoding := range []string{"gzip", "zstd"} {
		sent, wireBytes, code, _ := post(10, encoding)
		require.Equal(t, http.StatusOK, code)
		delivery := b.Deliveries()[i]
		assert.Equal(t, sent.IDs, delivery.IDs)
		assert.Equal(t, wireBytes, delivery.WireBytes)
		assert.Equal(t, encoding, delivery.Encoding)
	}
	_, _, code, _ := post(1000, "gzip")
	assert.Equal(t, http.StatusRequestEntityTooLarge, code)

	b.SetRules(Refuse(Throttled))
	_, _, code, header := post(10, "gzip")
	assert.Equal(t, http.StatusTooManyRequests, code)
	assert.Equal(t, "1", header.Get("Retry-After"))
	assert.Equal(t, 2, b.Totals().Delivered)
}

func TestSenderAndBackendAgree(t *testing.T) {
	cert, err := certificate.New(t.TempDir(), "backend")
	require.NoError(t, err)
	for _, protocol := range []Protocol{GRPC, HTTP} {
		b := start(t, Config{Protocol: protocol, TLS: &tls.Config{Certificates: []tls.Certificate{cert.Pair}}})
		for i, encoding := range []string{"gzip", "zstd"} {
			request, _ := telemetry.Generator{}.Source(telemetry.Logs).Compress(encoding)()
			sender := load.Sender{Endpoint: b.Endpoint(), TLS: cert.Trusted(), Encoding: encoding, Headers: []map[string]string{{"tenant": "a"}}}
			receipts, err := sender.Send(t.Context(), telemetry.Once(request))
			require.NoError(t, errors.Join(err, receipts.Err()))
			delivery := b.Deliveries()[i]
			assert.Equal(t, request.IDs, delivery.IDs)
			assert.Equal(t, encoding, delivery.Encoding)
			assert.Len(t, request.Compressed, delivery.WireBytes)
			assert.Equal(t, "a", delivery.Header.Get("tenant"))

			b.SetRules(Refuse(BadRequest))
			receipts, err = sender.Send(t.Context(), telemetry.Once(request))
			require.NoError(t, err)
			require.ErrorContains(t, receipts.Err(), BadRequest.Message)
			b.SetRules()
		}
	}
}

func TestSilenceSparesNewConnections(t *testing.T) {
	b := start(t, Config{Protocol: HTTP})
	post := func(client *http.Client) error {
		response, err := client.Post(b.Endpoint()+"/v1/logs", "application/x-protobuf", http.NoBody)
		if err == nil {
			err = response.Body.Close()
		}
		return err
	}
	old := &http.Client{Transport: new(http.Transport)}
	require.NoError(t, post(old))
	require.NoError(t, post(old))
	b.Silence()
	old.Timeout = 100 * time.Millisecond
	require.ErrorIs(t, post(old), context.DeadlineExceeded)
	require.NoError(t, post(&http.Client{Transport: new(http.Transport)}))

	deliveries := b.Deliveries()
	require.Len(t, deliveries, 3)
	assert.Equal(t, deliveries[0].Connected, deliveries[1].Connected)
	assert.NotEqual(t, deliveries[0].Connected, deliveries[2].Connected)
}

func TestConnectionsShareTheBandwidth(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		thin, began := &link{bandwidth: rate.NewLimiter(8000, packetSize)}, time.Now()
		var transfers sync.WaitGroup
		for range 2 {
			near, far := net.Pipe()
			transfers.Go(func() { _, _ = near.Write(make([]byte, 40_000)) })
			transfers.Go(func() {
				_, err := io.CopyN(io.Discard, linkConn{Conn: far, link: thin}, 40_000)
				assert.NoError(t, err)
			})
		}
		transfers.Wait()
		assert.InDelta(t, 10, time.Since(began).Seconds(), 0.2)
	})
}

func TestRates(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		capacity, began := Capacity(1000), time.Now()
		for range 4 {
			require.Nil(t, capacity(t.Context(), Request{IDs: make([]telemetry.ID, 500)}))
		}
		assert.InDelta(t, 2, time.Since(began).Seconds(), 0.06)

		throttle := Throttle(1)
		assert.Nil(t, throttle(t.Context(), Request{}))
		assert.Equal(t, &Throttled, throttle(t.Context(), Request{}))
	})
}
