package carrierexporter

import (
	"sync"

	"go.opentelemetry.io/collector/component"
	"go.opentelemetry.io/collector/component/componentstatus"
)

// health reports the engine's trouble as the status of every running instance.
// The Collector keeps a status for each, reached through the host that it started with.
type health struct {
	mu      sync.Mutex
	trouble error
	hosts   map[*instance]component.Host
}

func (h *health) subscribe(in *instance, host component.Host) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.hosts == nil {
		h.hosts = map[*instance]component.Host{}
	}
	h.hosts[in] = host
	if h.trouble != nil { // otherwise the Collector itself reports OK when Start returns
		h.report(host)
	}
}

func (h *health) unsubscribe(in *instance) {
	h.mu.Lock()
	defer h.mu.Unlock()
	delete(h.hosts, in)
}

func (h *health) set(trouble error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.trouble = trouble
	for _, host := range h.hosts {
		h.report(host)
	}
}

func (h *health) report(host component.Host) {
	event := componentstatus.NewEvent(componentstatus.StatusOK)
	if h.trouble != nil {
		event = componentstatus.NewRecoverableErrorEvent(h.trouble)
	}
	componentstatus.ReportStatus(host, event)
}
