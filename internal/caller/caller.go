// Package caller tells apart those who hand data to the exporter, by what an error does to their data.
//
//	Caller                                       Its context                     After an error
//	an OTLP client, or any gRPC or HTTP client   ends with the request           it sends the data again
//	file_log, journald, tcp_log, syslog          ends when the receiver stops    the data is lost
//	the kafka receiver                           ends when the receiver stops    it depends on error_backoff
//	scrapers, the batch processor, recombine     never ends                      the data is lost
package caller

import (
	"context"
	"net/http"

	"google.golang.org/grpc/peer"
)

// FromNetwork reports whether ctx belongs to a gRPC or HTTP request, whose client hears of an error and can try again.
//
// The address in client.Info does not tell that. It is missing for HTTP over a Unix socket,
// and tcp_log sets it for an authenticated connection, whose sender never gets an answer.
func FromNetwork(ctx context.Context) bool {
	_, isGRPC := peer.FromContext(ctx)
	return isGRPC || ctx.Value(http.ServerContextKey) != nil
}
