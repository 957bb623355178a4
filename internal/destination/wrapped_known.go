package destination

import (
	"fmt"
	"regexp"
	"strconv"

	"go.opentelemetry.io/collector/confmap"

	"github.com/otelcarrier/carrier/internal/otlpwire"
)

// knownExporter is what Carrier knows of one type of exporter. The zero value stands for any other type.
type knownExporter struct {
	// synchronous means that a call returns nil only once the backend has the data, in every set-up that is not refused.
	synchronous bool
	// caveat says why an exporter is not synchronous.
	caveat string
	// earlySignals are acknowledged before delivery in every set-up.
	earlySignals []otlpwire.Signal
	// earlyAck returns the key that makes these settings acknowledge before delivery, or "", and then
	// the reason and the remedy.
	earlyAck func(keys *confmap.Conf) (key, advice string)
	// defaults replace those of the exporter.
	defaults map[string]any
	// backendFault matches errors that the exporter calls permanent, although the data is not their cause.
	backendFault *regexp.Regexp
	// sharedFault reports whether another call in flight may have caused an error.
	sharedFault func(error) bool
}

// knownExporters holds the types whose source has been read. docs/guarantees.md has the same table for users.
var knownExporters = map[string]knownExporter{
	"awss3":     {synchronous: true},
	"debug":     {synchronous: true},
	"nop":       {synchronous: true},
	"otlp_grpc": {synchronous: true},
	"otlp_http": {synchronous: true},
	"clickhouse": {
		synchronous: true,
		earlyAck: func(keys *confmap.Conf) (string, string) {
			const param = "connection_params::wait_for_async_insert"
			const advice = "without wait_for_async_insert, ClickHouse answers before it has stored the rows: remove that parameter"
			if keys.IsSet(param) {
				return keyIf(param, clickhouseNoWait.MatchString(fmt.Sprint("wait_for_async_insert=", keys.Get(param)))), advice
			}
			return keyIf("endpoint", clickhouseNoWait.MatchString(fmt.Sprint(keys.Get("endpoint")))), advice
		},
	},
	"datadog": {
		caveat:       "It hands metrics to code of the Datadog Agent, which may hold them in memory.",
		earlySignals: []otlpwire.Signal{otlpwire.Traces, otlpwire.Logs},
	},
	"elasticsearch": {
		caveat: "It reports success although Elasticsearch refused single documents, and only logs them.",
	},
	"file": {
		synchronous: true,
		earlyAck: func(keys *confmap.Conf) (string, string) {
			return keyIf("rotation", !keys.IsSet("rotation")),
				"without this section the exporter acknowledges from a buffer in memory: add it, in place of append"
		},
	},
	"kafka": {
		synchronous: true,
		// With the exporter's own default, a change of leader loses what it has acknowledged.
		defaults: map[string]any{kafkaAcks: -1},
		earlyAck: func(keys *confmap.Conf) (string, string) {
			// A key with no value decodes as 0 too.
			acks := keys.Get(kafkaAcks)
			return keyIf(kafkaAcks, keys.IsSet(kafkaAcks) && (acks == nil || fmt.Sprint(acks) == "0")),
				"0 or no value acknowledges before any broker has the data: remove the key to wait for all replicas"
		},
		backendFault: regexp.MustCompile(`[A-Z]_AUTH(ENTICATION|ORIZATION)_FAILED`),
		sharedFault:  isKafkaBatchTooLarge,
	},
	"prometheus_remote_write": {
		synchronous: true,
		earlyAck: func(keys *confmap.Conf) (string, string) {
			return keyIf("wal", keys.Get("wal") != nil && keys.Get("wal::enabled") != false),
				"the WAL acknowledges before the backend has the data: let it drain, then remove it; Carrier's queue takes its place"
		},
		// The exporter adds the status only where the payload is at fault, so this stands for 401, 403, 404 and 429.
		backendFault: regexp.MustCompile(`remote write request failed($|;)`),
	},
}

// formerNames holds the types that the Collector still accepts under an earlier name.
var formerNames = map[string]string{"otlp": "otlp_grpc", "otlphttp": "otlp_http", "prometheusremotewrite": "prometheus_remote_write"}

const kafkaAcks = "producer::required_acks"

var kafkaRecordSize = regexp.MustCompile(`record size (\d+) exceeds max (\d+)`)

// isKafkaBatchTooLarge reports a size error for a record within the exporter's own limit. That error is the
// broker's, and is about a batch, into which the client packs the records of concurrent calls.
func isKafkaBatchTooLarge(err error) bool {
	match := kafkaRecordSize.FindStringSubmatch(clip(err.Error()))
	if match == nil {
		return false
	}
	size, _ := strconv.Atoi(match[1])
	limit, _ := strconv.Atoi(match[2])
	return size <= limit
}

var clickhouseNoWait = regexp.MustCompile(`(?i)\bwait_for_async_insert=(0|false)\b`)

func keyIf(key string, condition bool) string {
	if condition {
		return key
	}
	return ""
}
