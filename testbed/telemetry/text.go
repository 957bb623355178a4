package telemetry

import (
	"bytes"
	"fmt"
	"path/filepath"
	"strings"
	"time"

	"go.opentelemetry.io/collector/pdata/pcommon"
	"go.opentelemetry.io/collector/pdata/plog"
)

// readText makes a log record of each line that is not blank, as an agent that follows a pod's log file does.
// All the records share one resource, so they are one request, for [Source.Cut].
func readText(path string, text []byte) ([]Request, error) {
	if bytes.IndexByte(text, 0) >= 0 {
		return nil, fmt.Errorf("%s is neither a zstd stream nor plain text", path)
	}
	w, data := newWorld(Generator{}), plog.NewLogs()
	resource := data.ResourceLogs().AppendEmpty()
	w.pods[0].describe(resource.Resource())
	records := resource.ScopeLogs().AppendEmpty().LogRecords()
	for line := range strings.Lines(strings.ToValidUTF8(string(text), "\uFFFD")) {
		if strings.TrimSpace(line) == "" {
			continue
		}
		w.now = w.now.Add(1 + w.latency(200*time.Microsecond))
		record := records.AppendEmpty()
		record.SetObservedTimestamp(pcommon.NewTimestampFromTime(w.now))
		record.Body().SetStr(strings.TrimRight(line, "\r\n"))
		record.Attributes().PutStr("log.file.name", filepath.Base(path))
	}
	if records.Len() == 0 {
		return nil, fmt.Errorf("%s holds no %s", path, Logs)
	}
	body, err := new(plog.ProtoMarshaler).MarshalLogs(data)
	if err != nil {
		return nil, err
	}
	request, err := Scan(Logs, body)
	return []Request{request}, err
}
