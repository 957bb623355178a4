// Floor takes OTLP requests, inflates them and drops them: the least that any program must do which checks what it
// is sent. The benchmark starts it in place of a collector, so it reads the receiver's keys from the same config file.
package main

import (
	"context"
	"crypto/tls"
	"flag"
	"io"
	"log"
	"net"
	"net/http"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"
	"time"

	"go.yaml.in/yaml/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/mem"

	"github.com/otelcarrier/carrier/testbed/internal/inflate"
)

func main() {
	debug.SetGCPercent(800) // the live heap is so small that the default would collect all the time
	path := flag.String("config", "", "a config `file` as the testbed writes it")
	flag.Parse()
	ctx, _ := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	if err := start(*path); err != nil {
		log.Fatal(err)
	}
	log.Print("Everything is ready")
	<-ctx.Done()
}

func start(path string) error {
	text, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	var config map[string]yaml.Node
	if err := yaml.Unmarshal(text, &config); err != nil {
		return err
	}
	for protocol, serve := range map[string]func(net.Listener, *tls.Config) error{"grpc": serveGRPC, "http": serveHTTP} {
		setting := func(key string) string { return config["receivers::otlp::protocols::"+protocol+"::"+key].Value }
		if setting("endpoint") == "" {
			continue
		}
		var secure *tls.Config
		if setting("tls::cert_file") != "" {
			pair, err := tls.LoadX509KeyPair(setting("tls::cert_file"), setting("tls::key_file"))
			if err != nil {
				return err
			}
			secure = &tls.Config{Certificates: []tls.Certificate{pair}}
		}
		listener, err := net.Listen("tcp", setting("endpoint"))
		if err != nil {
			return err
		}
		go func() { log.Fatal(serve(listener, secure)) }()
	}
	return nil
}

func serveGRPC(listener net.Listener, secure *tls.Config) error {
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(discard{}),
		grpc.MaxRecvMsgSize(64 << 20),
		grpc.ReadBufferSize(512 << 10), // as the stock receiver's
		grpc.NumStreamWorkers(16),
		grpc.UnknownServiceHandler(func(_ any, stream grpc.ServerStream) error {
			if err := stream.RecvMsg(nil); err != nil {
				return err
			}
			return stream.SendMsg(nil)
		}),
	}
	if secure != nil {
		options = append(options, grpc.Creds(credentials.NewTLS(secure)))
	}
	return grpc.NewServer(options...).Serve(listener)
}

// discard is a gRPC codec that ignores each message, which gRPC has inflated by then, and sends empty ones.
type discard struct{}

func (discard) Marshal(any) (mem.BufferSlice, error) { return nil, nil }
func (discard) Unmarshal(mem.BufferSlice, any) error { return nil }
func (discard) Name() string                         { return "proto" }

func serveHTTP(listener net.Listener, secure *tls.Config) error {
	if secure != nil {
		listener = tls.NewListener(listener, secure)
	}
	server := &http.Server{ReadHeaderTimeout: time.Minute, Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		plain, err := inflate.Reader(r.Header.Get("Content-Encoding"), r.Body)
		if err == nil {
			_, err = io.Copy(io.Discard, plain)
		}
		if err != nil {
			http.Error(w, err.Error(), http.StatusBadRequest)
		}
	})}
	return server.Serve(listener)
}
