package destination

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptrace"
	"net/url"
	"os"
	"sync/atomic"

	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/reply"
)

const (
	contentTypeProto = "application/x-protobuf"
	contentTypeJSON  = "application/json"
)

// httpClient speaks OTLP/HTTP.
type httpClient struct {
	config  HTTPConfig
	urls    [len(otlpwire.Signals)]string
	header  http.Header // of every request
	secrets secrets

	client *http.Client
	hangUp context.CancelFunc
}

func newHTTP(cfg HTTPConfig, set Settings) (Destination, error) {
	config := &cfg.ClientConfig
	header := http.Header{"User-Agent": {set.userAgent()}, "Content-Type": {contentTypeJSON}}
	var codecs codecs
	if cfg.Encoding == encodingProto {
		header.Set("Content-Type", contentTypeProto)
		codecs = codecsFor(config.Compression, config.CompressionParams)
	}
	if codecs.precompressed() {
		header.Set("Content-Encoding", string(config.Compression))
		config.Compression = ""
	}
	if keepalive := config.Keepalive.Get(); keepalive != nil {
		// All connections go to one host, where Go's default of two would have most senders redial each time.
		keepalive.MaxIdleConnsPerHost = cmp.Or(keepalive.MaxIdleConnsPerHost, keepalive.MaxIdleConns)
	}

	template := httpClient{config: cfg, header: header, secrets: headerSecrets(config.Headers)}
	for _, signal := range set.Signals {
		u, err := cfg.URL(signal)
		if err != nil {
			return nil, fmt.Errorf("http::%w", err)
		}
		template.urls[signal] = u.String()
		template.secrets = template.secrets.withURL(u)
	}
	if proxy, err := url.Parse(config.ProxyURL); err == nil {
		template.secrets = template.secrets.withURL(proxy)
	}

	dial := func(ctx context.Context, host component.Host) (_ otlpClient, err error) {
		c := template
		if c.client, c.hangUp, err = toClosableClient(ctx, *config, host, set.TelemetrySettings); err != nil {
			return nil, errors.New(c.secrets.reason("http", err.Error()))
		}
		// A redirect would take the secret headers elsewhere, and a login page's 200 is not a delivery.
		c.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
		return &c, nil
	}
	return &otlpDestination{codecs: codecs, logger: set.Logger, dial: dial}, nil
}

func (*httpClient) backingOff() bool { return false }

func (c *httpClient) close() { c.hangUp() }

func (c *httpClient) send(ctx context.Context, req Request) reply.Outcome {
	hidden := c.secrets.withHeaders(req.Metadata)
	if c.config.Encoding == encodingJSON {
		var err error
		if req.Body, err = otlpwire.ToJSON(req.Signal, req.Body); err != nil {
			return reply.Outcome{Verdict: reply.Invalid, Reason: hidden.reason("cannot encode as JSON", err.Error())}
		}
	}

	var connected atomic.Bool
	ctx = httptrace.WithClientTrace(withClientInfo(ctx, req.Metadata), &httptrace.ClientTrace{
		GotConn: func(httptrace.GotConnInfo) { connected.Store(true) },
	})
	response, err := c.post(ctx, req)
	switch {
	case err == nil:
		defer response.Body.Close()
		return readResponse(response, hidden)
	case !connected.Load():
		return reply.Outcome{Verdict: reply.Unreachable, Reason: hidden.reason("not sent", err.Error())}
	case pastDeadline(ctx) || os.IsTimeout(err):
		return reply.Outcome{Verdict: reply.TimedOut, Reason: hidden.reason("no reply in time", err.Error())}
	default:
		return reply.Outcome{Verdict: reply.Unavailable, Reason: hidden.reason("no reply", err.Error())}
	}
}

func (c *httpClient) post(ctx context.Context, req Request) (*http.Response, error) {
	post, err := http.NewRequestWithContext(ctx, http.MethodPost, c.urls[req.Signal], bytes.NewReader(req.Body))
	if err != nil {
		return nil, err
	}
	post.Header = c.header.Clone()
	for key, values := range httpSyntax.headers(req, c.config.ClientConfig.Headers) {
		post.Header[http.CanonicalHeaderKey(key)] = values
	}
	return c.client.Do(post)
}
