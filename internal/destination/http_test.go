package destination

import (
	"bytes"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"go.opentelemetry.io/collector/component/componenttest"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/pdata/plog/plogotlp"
	"go.opentelemetry.io/collector/pdata/pmetric/pmetricotlp"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"go.opentelemetry.io/collector/pdata/ptrace/ptraceotlp"
	"go.uber.org/goleak"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

func serveHTTP(t *testing.T, handler http.HandlerFunc) *httptest.Server {
	server := httptest.NewServer(handler)
	t.Cleanup(server.Close)
	return server
}

func httpConfig(endpoint string, more ...any) keys {
	return keys{"http": with(keys{"endpoint": endpoint}, more...)}
}

type httpReceipt struct {
	*http.Request
	body []byte
}

// record returns a handler that accepts requests, one for each receive.
func record() (http.HandlerFunc, chan httpReceipt) {
	receipts := make(chan httpReceipt, 1)
	return func(_ http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		receipts <- httpReceipt{r, body}
	}, receipts
}

// collectorHandler puts a Collector's decompression and size limit in front of handler.
func collectorHandler(t *testing.T, limit int64, handler http.HandlerFunc) http.HandlerFunc {
	config := confighttp.NewDefaultServerConfig()
	config.MaxRequestBodySize = limit
	server, err := config.ToServer(t.Context(), nil, componenttest.NewNopTelemetrySettings(), handler)
	require.NoError(t, err)
	return server.Handler.ServeHTTP
}

func TestHTTPSendsStoredBytes(t *testing.T) {
	handler, receipts := record()
	server := serveHTTP(t, handler)
	uris := [...]string{"/otlp/v1/traces?k=v", "/otlp/v1/metrics?k=v", "/insert/logs", "/otlp/v1development/profiles?k=v"}
	for compression, encoding := range map[string]string{"Gzip": "gzip", "zstd": "zstd", "none": ""} {
		d := start(t, httpConfig(server.URL+"/otlp/?k=v", "compression", compression, "logs_endpoint", server.URL+"/insert/logs"), testHost{})
		for _, signal := range otlpwire.Signals {
			req := requestFor(d, signal, sample(signal))
			require.Equal(t, reply.Outcome{}, d.Send(t.Context(), req))
			got := <-receipts
			assert.Equal(t, req.Body, got.body)
			assert.EqualValues(t, len(req.Body), got.ContentLength)
			assert.Equal(t, uris[signal], got.RequestURI)
			assert.Equal(t, encoding, got.Header.Get("Content-Encoding"))
			assert.Equal(t, contentTypeProto, got.Header.Get("Content-Type"))
			assert.Contains(t, got.UserAgent(), "Test/1.0 (")
			assert.Equal(t, signal == otlpwire.Profiles, got.Header.Get(pprofileotlp.DevelopmentVersionHeader) != "")
		}
	}
}

func TestHTTPCollectorReadsEveryCompressionAndEncoding(t *testing.T) {
	handler, receipts := record()
	var encoding atomic.Value
	collector := collectorHandler(t, 1<<20, handler)
	server := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		encoding.Store(r.Header.Get("Content-Encoding"))
		collector(w, r)
	})
	for _, compression := range httpCompressions {
		d := start(t, httpConfig(server.URL, "compression", compression), testHost{})
		require.Equal(t, reply.Outcome{}, send(t, d, nil), compression)
		assert.Equal(t, sample(otlpwire.Traces), (<-receipts).body, compression)
		assert.Equal(t, strings.TrimPrefix(compression, "none"), encoding.Load())
	}

	d := start(t, httpConfig(server.URL, "encoding", "JSON"), testHost{})
	for _, signal := range otlpwire.Signals {
		require.Equal(t, reply.Outcome{}, d.Send(t.Context(), requestFor(d, signal, sample(signal))))
		got := <-receipts
		assert.Equal(t, "application/json", got.Header.Get("Content-Type"))
		assert.Equal(t, "gzip", encoding.Load())
		decoded := [...]interface {
			UnmarshalJSON([]byte) error
			MarshalProto() ([]byte, error)
		}{ptraceotlp.NewExportRequest(), pmetricotlp.NewExportRequest(), plogotlp.NewExportRequest(), pprofileotlp.NewExportRequest()}[signal]
		require.NoError(t, decoded.UnmarshalJSON(got.body))
		again, err := decoded.MarshalProto()
		require.NoError(t, err)
		assert.Len(t, again, len(sample(signal)), signal)
	}
	assert.Equal(t, reply.Invalid, d.Send(t.Context(), Request{Body: []byte("\xff")}).Verdict)
}

func TestHTTPCollectorSizeLimit(t *testing.T) {
	server := serveHTTP(t, collectorHandler(t, 64<<10, func(w http.ResponseWriter, r *http.Request) {
		if _, err := io.ReadAll(r.Body); err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest) // as the OTLP receiver does
		}
	}))
	for _, compression := range httpCompressions {
		d := start(t, httpConfig(server.URL, "compression", compression), testHost{})
		req := requestFor(d, otlpwire.Logs, bytes.Repeat(sample(otlpwire.Logs), 300))
		got := d.Send(t.Context(), req)
		assert.Equal(t, reply.TooLarge, got.Verdict, "%s: %s", compression, got.Reason)
	}
}

func TestHTTPReplies(t *testing.T) {
	statusBody := func(st *status.Status) string {
		body, err := proto.Marshal(st.Proto())
		require.NoError(t, err)
		return string(body)
	}
	typed := func(contentType string) http.Header { return http.Header{"Content-Type": {contentType}} }
	after := func(value string) http.Header {
		return http.Header{"Retry-After": {value}, "Date": {"Sun, 06 Nov 1994 08:49:00 GMT"}}
	}
	const login = "\n<!DOCTYPE html><html><head><title>Sign in</title></head></html>"
	const notOTLP = "HTTP 200 OK, but not an OTLP response: "
	partial := reply.Outcome{Rejected: 3, Reason: "partial success, 3 rejected: old"}

	for name, c := range map[string]struct {
		code   int
		header http.Header
		body   string
		want   reply.Outcome // an empty Reason of a failure is not compared
	}{
		"empty":                {200, nil, "", reply.Outcome{}},
		"empty, said html":     {200, typed("text/html"), "", reply.Outcome{}},
		"accepted":             {202, nil, "accepted\n", reply.Outcome{}},
		"OK, said html":        {200, typed("text/html"), "OK", reply.Outcome{}},
		"no content":           {204, nil, "", reply.Outcome{}},
		"vendor JSON":          {200, typed(contentTypeJSON), `{"text":"Success","partialSuccess":null}`, reply.Outcome{}},
		"empty partial":        {200, typed(contentTypeProto), "\n\x00", reply.Outcome{}},
		"partial":              {200, typed(contentTypeProto), string(partialResponse(3, "old")), partial},
		"partial, mistyped":    {200, typed("text/plain"), string(partialResponse(3, "old")), partial},
		"JSON spans":           {200, typed("application/json; charset=utf-8"), `{"partialSuccess":{"rejectedSpans":"3","errorMessage":"old"}}`, partial},
		"JSON points":          {200, nil, `{"partialSuccess":{"rejectedDataPoints":3,"errorMessage":"old"}}`, partial},
		"JSON logs":            {200, nil, `{"partial_success":{"rejected_log_records":3,"error_message":"old"}}`, partial},
		"JSON profiles":        {200, nil, `{"partialSuccess":{"rejectedProfiles":3,"errorMessage":"old"}}`, partial},
		"login page":           {200, typed("text/html"), login, reply.Outcome{Verdict: reply.Unavailable, Reason: notOTLP + "Sign in"}},
		"login page, mistyped": {200, typed(contentTypeJSON), login, reply.Outcome{Verdict: reply.Unavailable}},
		"long text":            {200, nil, strings.Repeat("Welcome. ", 100), reply.Outcome{Verdict: reply.Unavailable}},
		"redirect": {307, http.Header{"Location": {"/login?state=s"}}, "", reply.Outcome{
			Verdict: reply.Unavailable, Reason: "HTTP 307 Temporary Redirect, not followed: /login?[REDACTED]",
		}},
		"found":          {302, http.Header{"Location": {"/login"}}, "", reply.Outcome{Verdict: reply.Unavailable}},
		"status":         {400, nil, statusBody(status.New(codes.InvalidArgument, "bad id")), reply.Outcome{Verdict: reply.Invalid, Reason: "HTTP 400 Bad Request: bad id"}},
		"JSON status":    {400, nil, `{"code":3,"message":"bad id"}`, reply.Outcome{Verdict: reply.Invalid, Reason: "HTTP 400 Bad Request: bad id"}},
		"text":           {400, nil, "out of order\n", reply.Outcome{Verdict: reply.Invalid, Reason: "HTTP 400 Bad Request: out of order"}},
		"400 for size":   {400, nil, statusBody(status.New(codes.InvalidArgument, "http: request body too large")), reply.Outcome{Verdict: reply.TooLarge}},
		"400 for header": {400, nil, "Request Header Or Cookie Too Large", reply.Outcome{Verdict: reply.Invalid}},
		"401":            {401, nil, "", reply.Outcome{Verdict: reply.Unavailable}},
		"403":            {403, nil, "", reply.Outcome{Verdict: reply.Failed}},
		"404":            {404, nil, "", reply.Outcome{Verdict: reply.Unavailable}},
		"408":            {408, nil, "", reply.Outcome{Verdict: reply.TimedOut}},
		"413":            {413, nil, "", reply.Outcome{Verdict: reply.TooLarge}},
		"415":            {415, nil, "", reply.Outcome{Verdict: reply.Unavailable}},
		"500":            {500, nil, "", reply.Outcome{Verdict: reply.Failed}},
		"502":            {502, nil, login, reply.Outcome{Verdict: reply.Unavailable}},
		"504":            {504, nil, "", reply.Outcome{Verdict: reply.Unavailable}},
		"after seconds":  {429, after("7"), "", reply.Outcome{Verdict: reply.Unavailable, RetryAfter: 7 * time.Second}},
		"after a date":   {503, after("Sun, 06 Nov 1994 08:49:37 GMT"), "", reply.Outcome{Verdict: reply.Unavailable, RetryAfter: 37 * time.Second}},
		"after the past": {503, after("Sun, 06 Nov 1994 08:00:00 UTC"), "", reply.Outcome{Verdict: reply.Unavailable}},
		"after ages":     {429, after("99999999999999999999"), "", reply.Outcome{Verdict: reply.Unavailable, RetryAfter: maxRetryAfter}},
		"after nonsense": {429, after("-1"), "", reply.Outcome{Verdict: reply.Unavailable}},
		"RetryInfo":      {429, nil, statusBody(withRetryInfo(t, codes.ResourceExhausted, time.Second)), reply.Outcome{Verdict: reply.Unavailable, RetryAfter: time.Second}},
	} {
		t.Run(name, func(t *testing.T) {
			server := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
				assert.Equal(t, "/v1/traces", r.URL.Path)
				maps.Copy(w.Header(), c.header)
				w.WriteHeader(c.code)
				_, _ = io.WriteString(w, c.body)
			})
			got := send(t, start(t, httpConfig(server.URL), testHost{}), nil)
			if c.want.Verdict != reply.Delivered && c.want.Reason == "" {
				assert.Contains(t, got.Reason, http.StatusText(c.code))
				got.Reason = ""
			}
			if c.want.Verdict != reply.Delivered {
				c.want.Status = c.code
			}
			assert.Equal(t, c.want, got)
		})
	}
}

func TestHTTPStopsReadingAHugeReply(t *testing.T) {
	cutOff := make(chan error, 1)
	server := serveHTTP(t, func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(http.StatusInternalServerError)
		var err error
		for chunk, n := bytes.Repeat([]byte("x"), 1<<20), 0; n < 256 && err == nil; n++ {
			_, err = w.Write(chunk)
		}
		cutOff <- err
	})
	got := send(t, start(t, httpConfig(server.URL), testHost{}), nil)
	assert.Equal(t, reply.Failed, got.Verdict)
	assert.Less(t, len(got.Reason), 2*maxReasonSize)
	assert.Error(t, <-cutOff)
}

func TestHTTPDoesNotWaitOnASwitchOfProtocols(t *testing.T) {
	server := serveHTTP(t, func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		conn, _, err := http.NewResponseController(w).Hijack()
		if !assert.NoError(t, err) {
			return
		}
		defer conn.Close()
		assert.NoError(t, conn.SetDeadline(time.Now().Add(patience)))
		_, _ = io.WriteString(conn, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n\r\n")
		_, err = io.Copy(io.Discard, conn)
		assert.NoError(t, err, "the client must hang up")
	})
	got := send(t, start(t, httpConfig(server.URL), testHost{}), nil)
	assert.Equal(t, http.StatusSwitchingProtocols, got.Status)
	assert.NotEqual(t, reply.Delivered, got.Verdict)
}

func TestHTTPTimeoutsAndOutages(t *testing.T) {
	var silent silence
	server := serveHTTP(t, func(_ http.ResponseWriter, r *http.Request) {
		silent.heard.Store(r.Header.Get(attemptKey), true)
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	})
	endpoint := strings.Replace(server.URL, "://", "://user:hunter2@", 1) + "?key=sesame"
	d := start(t, httpConfig(endpoint), testHost{})
	assert.Equal(t, reply.TimedOut, silent.outcome(t, func(limit time.Duration, headers map[string][]string) reply.Outcome {
		return sendWithin(t, d, limit, headers)
	}).Verdict)
	assert.Equal(t, reply.TimedOut, silent.outcome(t, func(limit time.Duration, headers map[string][]string) reply.Outcome {
		return send(t, start(t, httpConfig(endpoint, "timeout", limit.String()), testHost{}), headers)
	}).Verdict)

	server.Close()
	got := send(t, d, nil)
	assert.Equal(t, reply.Unreachable, got.Verdict)
	assert.Contains(t, got.Reason, server.URL+"/v1/traces")
	assert.NotRegexp(t, "user|hunter2|sesame", got.Reason)
}

func TestHTTPHeadersAndProxy(t *testing.T) {
	handler, receipts := record()
	proxy := serveHTTP(t, handler)
	backend := serveHTTP(t, http.NotFound)
	d := start(t, httpConfig(backend.URL, "proxy_url", proxy.URL, "headers", keys{"REGION": "configured", "User-Agent": "mine"}), testHost{})
	require.Equal(t, reply.Outcome{}, send(t, d, map[string][]string{
		"tenant": {"é", "../x"}, "region": {"lane"}, "odd": {"a\r\nx: y"}, "content-encoding": {"br"},
	}))
	got := <-receipts
	assert.Equal(t, backend.URL+"/v1/traces", got.RequestURI)
	assert.Equal(t, []string{"é", "../x"}, got.Header["Tenant"])
	assert.Equal(t, []string{"configured"}, got.Header["Region"])
	assert.Equal(t, []string{"UTF-8''a%0D%0Ax%3A%20y"}, got.Header["Odd"])
	assert.Equal(t, []string{"gzip"}, got.Header["Content-Encoding"])
	assert.Equal(t, "mine", got.UserAgent())
}

func TestHTTPAuthOverMutualTLS(t *testing.T) {
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		assert.Equal(t, 2, r.ProtoMajor)
		assert.Equal(t, []string{"org-a"}, r.Header["Tenant"])
		http.Error(w, "unknown key "+r.Header.Get("X-Token"), http.StatusUnauthorized)
	}))
	var client keys
	server.TLS, client = mutualTLS(t)
	server.EnableHTTP2 = true
	server.StartTLS()
	defer server.Close()
	config := httpConfig(server.URL, "tls", client, "auth", keys{"authenticator": "auth"})

	got := send(t, start(t, config, testHost{auth: testAuth{}}), map[string][]string{"tenant": {"a"}})
	assert.Equal(t, reply.Outcome{Verdict: reply.Unavailable, Reason: "HTTP 401 Unauthorized: unknown key [REDACTED]", Status: 401}, got)

	got = send(t, start(t, config, testHost{auth: testAuth{err: errors.New("no token")}}), nil)
	assert.Equal(t, reply.Unreachable, got.Verdict)
	assert.Contains(t, got.Reason, "no token")
}

func TestHTTPKeepsAConnectionPerSenderUntilShutdown(t *testing.T) {
	const senders = 8
	var together sync.WaitGroup
	var dials atomic.Int32
	server := httptest.NewUnstartedServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		together.Done()
		together.Wait()
	}))
	server.Config.ConnState = func(_ net.Conn, state http.ConnState) {
		if state == http.StateNew {
			dials.Add(1)
		}
	}
	server.Start()
	defer server.Close()
	before := goleak.IgnoreCurrent()

	d := start(t, httpConfig(server.URL), testHost{})
	for range 3 {
		together.Add(senders)
		var round sync.WaitGroup
		for range senders {
			round.Go(func() { assert.Equal(t, reply.Outcome{}, send(t, d, nil)) })
		}
		round.Wait()
	}
	assert.Less(t, int(dials.Load()), 2*senders)
	require.NoError(t, d.Shutdown(t.Context()))
	goleak.VerifyNone(t, before)
}
