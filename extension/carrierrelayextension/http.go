package carrierrelayextension

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"mime"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/golang/snappy"
	"github.com/pierrec/lz4/v4"
	"go.opentelemetry.io/collector/config/confighttp"
	"go.opentelemetry.io/collector/pdata/pprofile/pprofileotlp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

const (
	protobufType = "application/x-protobuf"
	jsonType     = "application/json"
)

type httpServer struct{ *http.Server }

func (s httpServer) stop(ctx context.Context) {
	if s.Shutdown(ctx) != nil {
		s.Close()
	}
}

func (r *relay) serveHTTP(ctx context.Context, cfg *HTTPConfig) error {
	routes, err := r.routes("http")
	if err != nil {
		return err
	}
	options := []confighttp.ToServerOption{confighttp.WithErrorHandler(writeServerError)}
	own := ownEncodings(&cfg.ServerConfig)
	for _, name := range own {
		// With no reader in return, confighttp leaves the body and its Content-Encoding as they are.
		options = append(options, confighttp.WithDecoder(name, func(io.ReadCloser) (io.ReadCloser, error) { return nil, nil }))
	}
	mux := http.NewServeMux()
	server, err := cfg.ServerConfig.ToServer(ctx, r.host.GetExtensions(), r.set.TelemetrySettings, mux, options...)
	if err != nil {
		return err
	}
	limit := int(min(cfg.ServerConfig.MaxRequestBodySize, otlpwire.MaxSize)) // ToServer has filled in the default
	paths := cfg.paths()
	for _, route := range routes {
		mux.Handle(string(paths[route.signal]), &httpHandler{route, r.memory, limit, own})
	}
	listener, err := cfg.ServerConfig.ToListener(ctx)
	if err != nil {
		return err
	}
	r.serve("HTTP", httpServer{server}, listener)
	return nil
}

// ownEncodings lists those that the relay decompresses in place of confighttp: gzip and zstd to
// keep them, and snappy and lz4 because confighttp would take megabytes for them that the relay has not counted.
// A middleware expects a decompressed body.
func ownEncodings(cfg *confighttp.ServerConfig) []string {
	return slices.DeleteFunc([]string{"gzip", "zstd", "snappy", "lz4"}, func(name string) bool {
		return len(cfg.Middlewares) > 0 || cfg.CompressionAlgorithms != nil && !slices.Contains(cfg.CompressionAlgorithms, name)
	})
}

// httpHandler serves one signal's path.
type httpHandler struct {
	*route
	memory       *memory
	limit        int
	ownEncodings []string
}

func (h *httpHandler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	switch contentType := contentTypeOf(r); {
	case r.Method != http.MethodPost:
		write(w, http.StatusMethodNotAllowed, "text/plain", []byte("405 method not allowed, supported: [POST]"))
	case contentType != protobufType && contentType != jsonType:
		write(w, http.StatusUnsupportedMediaType, "text/plain",
			[]byte("415 unsupported media type, supported: ["+jsonType+", "+protobufType+"]"))
	default:
		err := h.export(w, r, contentType == jsonType)
		switch _, invalid := errors.AsType[invalidError](err); {
		case err == nil && contentType == jsonType:
			write(w, http.StatusOK, jsonType, []byte(`{"partialSuccess":{}}`))
		case err == nil:
			write(w, http.StatusOK, protobufType, []byte{0x0a, 0}) // the same, in protobuf
		case invalid:
			writeServerError(w, r, err.Error(), http.StatusBadRequest)
		case refusalOf(err).Code() == codes.Unavailable:
			writeStatus(w, r, http.StatusServiceUnavailable, refusalOf(err))
		default:
			writeStatus(w, r, http.StatusInternalServerError, refusalOf(err))
		}
	}
}

func (h *httpHandler) export(w http.ResponseWriter, r *http.Request, json bool) error {
	if h.signal == otlpwire.Profiles {
		if err := pprofileotlp.ValidateDevelopmentVersion(r.Header.Values(pprofileotlp.DevelopmentVersionHeader)); err != nil {
			return invalidError{err}
		}
	}
	c := h.memory.newClaim(r.Context())
	defer c.release()
	b, err := h.receive(c, w, r)
	if err != nil {
		return err
	}
	b.json = json
	return h.accept(c, b)
}

func (h *httpHandler) receive(c *claim, w http.ResponseWriter, r *http.Request) (body, error) {
	size := int(min(r.ContentLength, otlpwire.MaxSize+1))
	data, err := c.receive(r.Body, size, h.limit, func() { _ = http.NewResponseController(w).SetReadDeadline(time.Now()) })
	name := r.Header.Get("Content-Encoding")
	if err != nil || !slices.Contains(h.ownEncodings, name) {
		return body{raw: data}, err
	}
	if codec, ok := codecs[name]; ok {
		return c.inflate(codec, data, h.limit)
	}
	if name == "lz4" {
		data, err = c.unlz4(data, h.limit)
	} else {
		data, err = c.unsnappy(data, h.limit)
	}
	return body{raw: data}, err
}

func (c *claim) unlz4(compressed []byte, limit int) ([]byte, error) {
	if err := c.take(2 * int64(lz4.Block4Mb)); err != nil { // the decoder's own buffers
		return nil, err
	}
	return c.readAll(lz4.NewReader(bytes.NewReader(compressed)), -1, limit)
}

// unsnappy takes a block or a framed stream, because clients send both under one name.
func (c *claim) unsnappy(compressed []byte, limit int) ([]byte, error) {
	if bytes.HasPrefix(compressed, []byte("\xff\x06\x00\x00sNaPpY")) {
		if err := c.take(2 * 64 << 10); err != nil { // the decoder's own buffers
			return nil, err
		}
		return c.readAll(snappy.NewReader(bytes.NewReader(compressed)), -1, limit)
	}
	size, _ := snappy.DecodedLen(compressed) // Decode reports the same error
	if size > limit {
		return nil, tooLarge(limit)
	}
	buf, err := c.buffer(size)
	if err != nil {
		return nil, err
	}
	if buf, err = snappy.Decode(buf, compressed); err != nil {
		return nil, invalidError{fmt.Errorf("decompress the request: %w", err)}
	}
	return buf, nil
}

func contentTypeOf(r *http.Request) string {
	value := r.Header.Get("Content-Type")
	if value == protobufType { // saves parsing it
		return value
	}
	mediaType, _, err := mime.ParseMediaType(value)
	if err != nil {
		return ""
	}
	return mediaType
}

// writeServerError answers a request that is invalid or not authenticated, also on behalf of confighttp.
func writeServerError(w http.ResponseWriter, r *http.Request, message string, httpStatus int) {
	code := codes.InvalidArgument
	if httpStatus == http.StatusUnauthorized {
		code = codes.Unauthenticated
	}
	writeStatus(w, r, httpStatus, status.New(code, message))
}

func writeStatus(w http.ResponseWriter, r *http.Request, httpStatus int, s *status.Status) {
	contentType, marshal := jsonType, protojson.Marshal
	if contentTypeOf(r) == protobufType {
		contentType, marshal = protobufType, proto.Marshal
	}
	message := s.Proto()
	message.Message = strings.ToValidUTF8(message.Message, "\uFFFD") // it may quote the request
	encoded, _ := marshal(message)                                   // fails only on invalid UTF-8
	write(w, httpStatus, contentType, encoded)
}

func write(w http.ResponseWriter, httpStatus int, contentType string, content []byte) {
	w.Header().Set("Content-Type", contentType)
	w.WriteHeader(httpStatus)
	_, _ = w.Write(content) // a client that has gone needs no answer
}
