package main

import (
	"errors"
	"fmt"
	"path/filepath"
	"strings"

	"al.essio.dev/pkg/shellescape"
	"go.opentelemetry.io/collector/component"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/queuedir"
)

// needsCollector names the part of a destination that only a collector can build, or returns "".
func needsCollector(c *destination.Config) string {
	grpc, http := c.GRPC.Get(), c.HTTP.Get()
	switch {
	case c.Exporter.HasValue():
		return "wraps the exporter " + c.Exporter.ID().String()
	case grpc != nil && grpc.ClientConfig.Auth.HasValue(), http != nil && http.ClientConfig.Auth.HasValue():
		return "uses an auth extension"
	case grpc != nil && len(grpc.ClientConfig.Middlewares) > 0, http != nil && len(http.ClientConfig.Middlewares) > 0:
		return "uses a middleware extension"
	}
	return ""
}

// relayConfig sends to a collector's OTLP receiver on the same machine.
const relayConfig = "yaml:exporters::carrier::http::endpoint: http://127.0.0.1:4318"

// collectorAdvice says how to send a folder through a collector.
func collectorAdvice(f folder, exporter, need string, deadLetters bool) error {
	var text strings.Builder
	line := func(format string, args ...any) { fmt.Fprintf(&text, "\n"+format, args...) }
	fmt.Fprintf(&text, "%s %s, which only a collector can run.", exporter, need)

	path, err := filepath.Abs(f.path)
	if err != nil {
		return err
	}
	var id component.ID
	if !deadLetters && id.UnmarshalText([]byte(f.name)) == nil && queuedir.Folder(filepath.Dir(path), id) == path {
		line("Start one with that exporter under the id %s, with queue.directory: %s,", id, filepath.Dir(path))
		line("in a pipeline of each queued signal. It sends the backlog; carrierctl status shows when it is done.")
		return errors.New(text.String())
	}

	// A collector never sends dead letters, nor a folder that no id names.
	relay := []string{"carrierctl", "drain", path, "--config", relayConfig}
	if deadLetters {
		relay = append(relay, "--dead-letters")
	}
	line("Start one with that exporter and another queue.directory, behind an otlp receiver that has")
	line("protocols.http: {endpoint: 127.0.0.1:4318, include_metadata: true}, with no processors. Then run:")
	line("  %s", shellescape.QuoteCommand(relay))
	line("Leave that collector running until its own queue is empty.")
	return errors.New(text.String())
}
