package destination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"sync"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/config/confighttp"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

const (
	contentTypeProto = "application/x-protobuf"
	contentTypeJSON  = "application/json"
)

// httpDestination speaks OTLP/HTTP.
type httpDestination struct {
	codecs
	config    confighttp.ClientConfig
	json      bool
	urls      [len(otlpwire.Signals)]string
	set       Settings
	userAgent string
	secrets   secrets

	client atomic.Pointer[http.Client] // nil unless running
	pool   connPool
}

func newHTTP(cfg HTTPConfig, set Settings) (Destination, error) {
	d := &httpDestination{
		config:    cfg.ClientConfig,
		json:      cfg.Encoding == encodingJSON,
		set:       set,
		userAgent: set.userAgent(),
		secrets:   headerSecrets(cfg.ClientConfig.Headers),
	}
	if !d.json {
		d.codecs = codecsFor(d.config.Compression, d.config.CompressionParams)
	}
	for _, signal := range set.Signals {
		u, err := cfg.URL(signal)
		if err != nil {
			return nil, fmt.Errorf("http::%w", err)
		}
		d.urls[signal] = u.String()
		d.secrets = d.secrets.withURL(u)
	}
	if proxy, err := url.Parse(d.config.ProxyURL); err == nil {
		d.secrets = d.secrets.withURL(proxy)
	}
	if keepalive := d.config.Keepalive.Get(); keepalive != nil {
		// All connections go to one host, where Go's default of two would have most senders redial each time.
		keepalive.MaxIdleConnsPerHost = cmp.Or(keepalive.MaxIdleConnsPerHost, keepalive.MaxIdleConns)
	}
	return d, nil
}

func (d *httpDestination) Start(ctx context.Context, host component.Host) error {
	config := d.config
	if d.precompressed() {
		config.Compression = ""
	}
	extensions := d.pool.capture(&config, host.GetExtensions())
	client, err := config.ToClient(ctx, extensions, d.set.TelemetrySettings)
	if err != nil {
		return errors.New(d.secrets.reason("http", err.Error()))
	}
	// A redirect would take the secret headers elsewhere, and a login page's 200 is not a delivery.
	client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	d.client.Store(client)
	return nil
}

func (d *httpDestination) Shutdown(context.Context) error {
	if d.client.Swap(nil) != nil {
		d.pool.closeIdle()
	}
	return nil
}

func (d *httpDestination) Send(ctx context.Context, req Request) reply.Outcome {
	hidden := d.secrets.withHeaders(req.Metadata)
	client := d.client.Load()
	if client == nil {
		return reply.Outcome{Verdict: reply.Unavailable, Reason: hidden.reason("not sent", errNotRunning.Error())}
	}
	body := &loan{data: req.Body}
	defer body.revoke()
	if d.json {
		var err error
		if body.data, err = otlpwire.ToJSON(req.Signal, req.Body); err != nil {
			return reply.Outcome{Verdict: reply.Invalid, Reason: hidden.reason("cannot encode as JSON", err.Error())}
		}
	}

	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(withClientInfo(ctx, req.Metadata), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	response, err := d.post(ctx, client, req, body)
	if err == nil {
		defer response.Body.Close()
		return readResponse(response, hidden)
	}
	if netErr, ok := errors.AsType[net.Error](err); connected.Load() && (pastDeadline(ctx) || ok && netErr.Timeout()) {
		return reply.Outcome{Verdict: reply.TimedOut, Reason: hidden.reason("no reply in time", err.Error())}
	}
	return reply.Outcome{Verdict: reply.Unavailable, Reason: hidden.reason("no reply", err.Error())}
}

func (d *httpDestination) post(ctx context.Context, client *http.Client, req Request, body *loan) (*http.Response, error) {
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, d.urls[req.Signal], body.reader())
	if err != nil {
		return nil, err
	}
	post.ContentLength = int64(len(body.data))
	post.GetBody = func() (io.ReadCloser, error) { return body.reader(), nil }
	for key, values := range httpSyntax.headers(req, d.config.Headers) {
		post.Header[http.CanonicalHeaderKey(key)] = values
	}
	post.Header.Set("User-Agent", d.userAgent)
	if d.json {
		post.Header.Set("Content-Type", contentTypeJSON)
	} else {
		post.Header.Set("Content-Type", contentTypeProto)
	}
	if d.precompressed() {
		post.Header.Set("Content-Encoding", string(d.config.Compression))
	}
	return client.Do(post)
}

// loan lends a body to net/http, which can go on reading it after an early reply or a timeout.
type loan struct {
	mu      sync.Mutex
	data    []byte
	revoked bool
}

func (l *loan) reader() io.ReadCloser { return io.NopCloser(&loanReader{loan: l}) }

func (l *loan) revoke() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.revoked = true
}

type loanReader struct {
	*loan
	offset int
}

func (r *loanReader) Read(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.offset == len(r.data):
		return 0, io.EOF
	case r.revoked:
		return 0, http.ErrBodyReadAfterClose
	}
	n := copy(p, r.data[r.offset:])
	r.offset += n
	return n, nil
}
