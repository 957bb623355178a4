package collector

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"path/filepath"
	"time"

	dto "github.com/prometheus/client_model/go"
	"github.com/prometheus/common/expfmt"
	"github.com/prometheus/common/model"
)

// Usage is what a process has used since it began.
type Usage struct {
	CPU         time.Duration // user and system, all threads
	PeakRSS     int64
	DiskWritten int64 // bytes that it has sent, or left to be sent, to a device
	WakeUps     int64 // how often one of its threads has gone to sleep
	Descriptors int   // open now
}

// Usage measures the running process. It needs Linux, and is [errors.ErrUnsupported] elsewhere.
func (c *Collector) Usage() (Usage, error) { return UsageOf(c.process.cmd.Process.Pid) }

// Scrape holds a collector's own metrics, by their names without unit or type suffixes.
type Scrape map[string]*dto.MetricFamily

// Scrape reads the running process's metrics.
func (c *Collector) Scrape(ctx context.Context) (Scrape, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+c.metrics.String()+"/metrics", http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Close = true // the next scrape may meet another process
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return nil, err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return nil, fmt.Errorf("scrape: %s", response.Status)
	}
	parser := expfmt.NewTextParser(model.UTF8Validation)
	return parser.TextToMetricFamilies(response.Body)
}

// Sum adds up the series of a counter or gauge that have the given labels, as key, value, key, value.
// A metric that has not been reported yet is 0.
func (s Scrape) Sum(name string, labels ...string) (sum float64) {
series:
	for _, metric := range s[name].GetMetric() {
		has := map[string]string{}
		for _, label := range metric.GetLabel() {
			has[label.GetName()] = label.GetValue()
		}
		for i := 0; i < len(labels); i += 2 {
			if has[labels[i]] != labels[i+1] {
				continue series
			}
		}
		sum += metric.GetCounter().GetValue() + metric.GetGauge().GetValue()
	}
	return sum
}

// Files maps paths to sizes.
type Files map[string]int64

// ListFiles finds the files below a folder, which may be changing or absent.
func ListFiles(dir string) (Files, error) {
	files := Files{}
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				files[path] = info.Size()
			}
		}
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		return err
	})
	return files, err
}

// Size is the size of all the files.
func (f Files) Size() (total int64) {
	for _, size := range f {
		total += size
	}
	return total
}

// Ending returns the files with an extension, such as ".seg".
func (f Files) Ending(extension string) Files {
	matching := Files{}
	for path, size := range f {
		if filepath.Ext(path) == extension {
			matching[path] = size
		}
	}
	return matching
}
