package carrierexporter

import (
	"fmt"

	"go.opentelemetry.io/collector/confmap"
)

// stockKeys lists keys of the stock exporters, with what to do about them here. It includes
// the keys of a sending_queue that was merely renamed to queue, or whose batch was moved up.
var stockKeys = []struct {
	advice string
	keys   []string
}{
	{"move it under grpc or http", []string{
		"endpoint", "tls", "headers", "compression", "compression_params", "auth", "keepalive",
		"read_buffer_size", "write_buffer_size", "middlewares", "dialer_middleware",
	}},
	{"move it under grpc", []string{"authority", "balancer_name", "user_agent", "wait_for_ready"}},
	{"move it under http", []string{
		"traces_endpoint", "metrics_endpoint", "logs_endpoint", "profiles_endpoint", "encoding",
		"proxy_url", "cookies", "force_attempt_http2", "http2_ping_timeout",
		"http2_read_idle_timeout", "max_conns_per_host",
	}},
	{"move it under http.keepalive", []string{"idle_conn_timeout", "max_idle_conns", "max_idle_conns_per_host"}},
	{"use queue, where num_consumers is senders, queue_size is max_disk_size (with a unit) and storage is directory; " +
		"batch goes to the top level. docs/migration.md maps every key", []string{"sending_queue"}},
	{"move it to the top level, beside grpc or http", []string{"grpc.retry_on_failure", "http.retry_on_failure", "grpc.timeout"}},
	{"use queue, at the top level", []string{"grpc.sending_queue", "http.sending_queue"}},
	{"use queue.senders", []string{"queue.num_consumers"}},
	{"use queue.max_disk_size, with a unit such as 4GiB", []string{"queue.queue_size"}},
	{"use queue.directory; keep the storage extension if a receiver such as file_log has its checkpoints there", []string{"queue.storage"}},
	{"use queue.policy: blocking or reject", []string{"queue.block_on_overflow"}},
	{"remove it; queue.durability says what an acknowledgement means", []string{"queue.wait_for_result"}},
	{"remove it; Carrier always queues and batches", []string{"queue.enabled", "batch.enabled"}},
	{"remove it; sizes are always in bytes", []string{"queue.sizer", "batch.sizer"}},
	{"move it to the top level", []string{"queue.batch"}},
	{"remove it; a batch fills up to batch.max_size or until batch.flush_timeout", []string{"batch.min_size"}},
	{"use queue.metadata_keys", []string{"batch.partition"}},
}

// stockKeyErrors names each stock key in conf. It leaves out their values, which may be secrets.
func stockKeyErrors(conf *confmap.Conf) []error {
	var errs []error
	for _, group := range stockKeys {
		for _, key := range group.keys {
			if conf.IsSet(confKey(key)) {
				errs = append(errs, fmt.Errorf("%s is a key of the stock exporters: %s", key, group.advice))
			}
		}
	}
	return errs
}
