package carrierexporter

import (
	"errors"
	"fmt"
	"strings"

	"github.com/xhit/go-str2duration/v2"
	"go.opentelemetry.io/collector/confmap"
)

// Unmarshal first refuses what decoding would misread or explain badly: the keys of a pasted
// stock config, and numbers without a unit, which it would take for bytes or nanoseconds.
func (c *Config) Unmarshal(conf *confmap.Conf) error {
	errs := stockKeyErrors(conf)
	for _, key := range sizeKeys {
		errs = append(errs, respell(conf, key, spellSize))
	}
	for _, key := range durationKeys {
		errs = append(errs, respell(conf, key, spellDuration))
	}
	if err := errors.Join(errs...); err != nil {
		return err
	}
	// print-config writes null for a destination that is not chosen, and decoding would choose it.
	for _, key := range []string{"grpc", "http"} {
		if conf.Get(key) == nil {
			conf.Delete(key)
		}
	}
	return conf.Unmarshal(c)
}

var sizeKeys = []string{"batch.max_size", "queue.ring_size", "queue.max_disk_size", "queue.replay_rate_limit"}

var durationKeys = []string{
	"timeout", "batch.flush_timeout", "queue.block_timeout", "queue.max_age", "queue.drain_timeout",
	"retry_on_failure.initial_interval", "retry_on_failure.max_interval", "retry_on_failure.max_elapsed_time",
	"grpc.keepalive.time", "grpc.keepalive.timeout", "grpc.tls.reload_interval",
	"http.timeout", "http.keepalive.idle_conn_timeout",
	"http.http2_read_idle_timeout", "http.http2_ping_timeout", "http.tls.reload_interval",
}

// confKey turns a key as the docs and errors write it into confmap's form.
func confKey(key string) string { return strings.ReplaceAll(key, ".", confmap.KeyDelimiter) }

// respell reads a key's value as it was written, whichever type YAML gave it, and replaces it with a form that decodes.
func respell(conf *confmap.Conf, key string, spell func(string) (string, error)) error {
	if !conf.IsSet(confKey(key)) {
		return nil
	}
	value := conf.Get(confKey(key))
	if value == nil {
		// Decoding would make it 0. The usual cause is an unset environment variable.
		return fmt.Errorf("%s has no value: give it one, or remove the key to get the default", key)
	}
	text := fmt.Sprint(value)
	spelled, err := spell(text)
	if err != nil {
		return fmt.Errorf("%s is %q: %w", key, text, err)
	}
	return conf.Merge(confmap.NewFromStringMap(map[string]any{confKey(key): spelled}))
}

func spellSize(text string) (string, error) {
	size, err := parseSize(text)
	return size.String(), err
}

func spellDuration(text string) (string, error) {
	d, err := str2duration.ParseDuration(strings.TrimSpace(text))
	if err != nil {
		return "", errors.New("use a number and one of the units ms, s, m (minutes), h, d and w, such as 30s or 7d")
	}
	return d.String(), nil
}
