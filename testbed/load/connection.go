package load

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"net/http"
	"strings"

	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"

	"github.com/otelcarrier/carrier/testbed/internal/rawgrpc"
	"github.com/otelcarrier/carrier/testbed/telemetry"
)

// A connection exports bodies that are already in the sender's encoding.
type connection interface {
	export(ctx context.Context, signal telemetry.Signal, body []byte, headers map[string]string) error
	io.Closer
}

func (s Sender) connect() (connection, error) {
	if strings.Contains(s.Endpoint, "://") {
		transport := &http.Transport{TLSClientConfig: s.TLS, MaxIdleConnsPerHost: max(1, s.Callers)}
		return httpConnection{&http.Client{Transport: transport}, s.Endpoint, s.Encoding}, nil
	}
	security := insecure.NewCredentials()
	if s.TLS != nil {
		security = credentials.NewTLS(s.TLS)
	}
	options := []grpc.DialOption{
		grpc.WithTransportCredentials(security),
		grpc.WithNoProxy(),
		grpc.WithDefaultCallOptions(grpc.ForceCodec(rawgrpc.Codec{})),
	}
	if s.Encoding != "" {
		options = append(options, rawgrpc.Labelled(s.Encoding))
	}
	conn, err := grpc.NewClient("passthrough:///"+s.Endpoint, options...)
	return grpcConnection{conn}, err
}

type grpcConnection struct{ *grpc.ClientConn }

func (c grpcConnection) export(ctx context.Context, signal telemetry.Signal, body []byte, headers map[string]string) error {
	if headers != nil {
		ctx = metadata.NewOutgoingContext(ctx, metadata.New(headers))
	}
	return c.Invoke(ctx, signal.GRPCMethod(), body, new([]byte))
}

type httpConnection struct {
	client        *http.Client
	url, encoding string
}

func (c httpConnection) export(ctx context.Context, signal telemetry.Signal, body []byte, headers map[string]string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, c.url+signal.HTTPPath(), bytes.NewReader(body))
	if err != nil {
		return err
	}
	request.Header.Set("Content-Type", "application/x-protobuf")
	if c.encoding != "" {
		request.Header.Set("Content-Encoding", c.encoding)
	}
	for key, value := range headers {
		request.Header.Set(key, value)
	}
	response, err := c.client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %q", response.Status, reply)
	}
	return err
}

func (c httpConnection) Close() error {
	c.client.CloseIdleConnections()
	return nil
}
