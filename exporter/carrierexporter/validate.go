package carrierexporter

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"go.opentelemetry.io/collector/config/configtls"

	"github.com/otelcarrier/carrier/internal/destination"
	"github.com/otelcarrier/carrier/internal/engine"
	"github.com/otelcarrier/carrier/internal/otlpwire"
	"github.com/otelcarrier/carrier/internal/ringqueue"
)

const (
	minRingSize, maxRingSize   = 256 * kiB, 16 * giB
	minShardSize, maxShardSize = 64 * kiB, Size(ringqueue.MaxShardSize)
	minBatchSize, maxBatchSize = kiB, 256 * miB
	maxShards                  = 256
	maxSenders                 = 1024
	maxMetadataKeys            = 32
)

// Validate reports every bad value at once. The Collector validates the destination's keys
// through their own methods.
func (c *Config) Validate() error {
	q := &c.Queue
	return errors.Join(
		positive("timeout", c.Timeout),
		c.validateClient(),
		c.validateRetry(),
		within("batch.max_size", c.Batch.MaxSize, minBatchSize, maxBatchSize),
		notNegative("batch.max_items", c.Batch.MaxItems),
		positive("batch.flush_timeout", c.Batch.FlushTimeout),
		q.validateDirectory(),
		oneOf("queue.durability", q.Durability, durabilities),
		oneOf("queue.policy", q.Policy, policies),
		positive("queue.block_timeout", q.BlockTimeout),
		q.validateRingAndDisk(),
		q.validateTenantSize(),
		notNegative("queue.max_age", q.MaxAge),
		within("queue.senders", q.Senders, 1, maxSenders),
		oneOf("queue.order", cmp.Or(q.Order, "oldest_first"), orders),
		notNegative("queue.replay_rate_limit", q.ReplayRateLimit),
		q.validateMetadataKeys(),
		c.Destination.ValidateAgainst(c.Timeout, q.MetadataKeys),
		notNegative("queue.drain_timeout", q.DrainTimeout),
	)
}

// validateSignal runs when the Collector builds a pipeline, which its validate command does too.
func (c *Config) validateSignal(signal otlpwire.Signal) error {
	if http := c.Destination.HTTP.Get(); http != nil {
		if _, err := http.URL(signal); err != nil {
			return fmt.Errorf("http::%w", err)
		}
	}
	return nil
}

// validateClient checks the keys that the stock client configs leave to the start.
func (c *Config) validateClient() error {
	if grpc := c.Destination.GRPC.Get(); grpc != nil {
		return validateTLS("grpc.tls", grpc.ClientConfig.TLS)
	}
	http := c.Destination.HTTP.Get()
	if http == nil {
		return nil
	}
	if _, err := url.ParseRequestURI(http.ClientConfig.ProxyURL); err != nil && http.ClientConfig.ProxyURL != "" {
		return errors.New("http.proxy_url is not a URL such as http://proxy:3128") // the value may hold a password
	}
	return validateTLS("http.tls", http.ClientConfig.TLS)
}

// validateTLS passes over what needs the machine, a file or a TPM: configs are often validated on another.
func validateTLS(key string, tls configtls.ClientConfig) error {
	if tls.TPMConfig.Enabled {
		return nil
	}
	var unreadable *fs.PathError
	if _, err := tls.LoadTLSConfig(context.Background()); err != nil && !errors.As(err, &unreadable) {
		return fmt.Errorf("%s: %w", key, err)
	}
	return nil
}

func (c *Config) validateRetry() error {
	r := &c.Retry
	errs := []error{positive("retry_on_failure.initial_interval", r.InitialInterval)}
	if !r.Enabled {
		errs = append(errs, errors.New("retry_on_failure.enabled is false: only true is allowed, "+
			"because Carrier keeps what it has acknowledged; to shed data, set queue.max_age or queue.policy: overwrite"))
	}
	if r.MaxElapsedTime != 0 {
		errs = append(errs, fmt.Errorf("retry_on_failure.max_elapsed_time is %v: remove it, "+
			"because Carrier keeps data until it is delivered", r.MaxElapsedTime))
	}
	if r.MaxInterval < r.InitialInterval {
		errs = append(errs, fmt.Errorf("retry_on_failure.max_interval is %v: it must be at least initial_interval, %v",
			r.MaxInterval, r.InitialInterval))
	}
	if !(r.Multiplier >= 1) { // NaN too
		errs = append(errs, fmt.Errorf("retry_on_failure.multiplier is %v: it must be at least 1", r.Multiplier))
	}
	return errors.Join(errs...)
}

func (q *QueueConfig) validateDirectory() error {
	switch {
	case !q.usesDisk():
		return nil
	case strings.TrimSpace(q.Directory) == "":
		return errors.New("queue.directory is empty: name a folder, or set queue.durability: memory")
	case strings.HasPrefix(q.Directory, "~"):
		return fmt.Errorf("queue.directory is %q: only a shell expands ~; write ${env:HOME} or the full path", q.Directory)
	}
	return nil
}

func (q *QueueConfig) validateRingAndDisk() error {
	if err := errors.Join(
		within("queue.ring_size", q.RingSize, minRingSize, maxRingSize),
		within("queue.shards", q.Shards, 0, maxShards),
	); err != nil {
		return err
	}
	fewest, most := int((q.RingSize+maxShardSize-1)/maxShardSize), int(min(q.RingSize/minShardSize, maxShards))
	if q.Shards != 0 && (q.Shards < fewest || q.Shards > most) {
		return fmt.Errorf("queue.shards is %d: a shard holds from %v to %v, so a ring_size of %v needs from %d to %d",
			q.Shards, minShardSize, maxShardSize, q.RingSize, fewest, most)
	}
	if least := Size(engine.MinDiskSize(int(q.RingSize), 1)); q.usesDisk() && q.MaxDiskSize < least {
		return fmt.Errorf("queue.max_disk_size is %v: it must be at least %v, to hold a log beside a mirror of %v; "+
			"raise it, or lower queue.ring_size", q.MaxDiskSize, (least+miB-1)/miB*miB, q.RingSize)
	}
	return nil
}

func (q *QueueConfig) validateTenantSize() error {
	switch {
	case q.MaxTenantSize == 0:
		return nil
	case len(q.MetadataKeys) == 0:
		return errors.New("queue.max_tenant_size is set, but there are no tenants: name their header in queue.metadata_keys")
	case !q.usesDisk():
		return errors.New("queue.max_tenant_size is set, but it limits the disk, which queue.durability: memory does not use")
	}
	return within("queue.max_tenant_size", q.MaxTenantSize, miB, max(q.MaxDiskSize, miB))
}

// fitRings has the signals share ring_size if the disk cannot hold a mirror of that size for each, and reports
// whether it did. Validate cannot know the number of signals, and what it accepts must start.
func (q *QueueConfig) fitRings(signals int) bool {
	if !q.usesDisk() || int64(q.MaxDiskSize) >= engine.MinDiskSize(int(q.RingSize), signals) {
		return false
	}
	q.RingSize = max(q.RingSize/Size(signals)/kiB*kiB, minRingSize)
	q.Shards = min((q.Shards+signals-1)/signals, int(q.RingSize/minShardSize))
	return true
}

func (q *QueueConfig) validateMetadataKeys() error {
	if len(q.MetadataKeys) > maxMetadataKeys {
		return fmt.Errorf("queue.metadata_keys has %d keys: at most %d are allowed", len(q.MetadataKeys), maxMetadataKeys)
	}
	var errs []error
	for i, key := range q.MetadataKeys {
		if slices.ContainsFunc(q.MetadataKeys[:i], func(earlier string) bool { return strings.EqualFold(earlier, key) }) {
			errs = append(errs, fmt.Errorf("queue.metadata_keys has %q twice: letter case does not tell keys apart", key))
		} else if err := destination.ValidateMetadataKey(key); err != nil {
			errs = append(errs, fmt.Errorf("queue.metadata_keys: %w", err))
		}
	}
	return errors.Join(errs...)
}

func within[T int | Size](key string, value, least, most T) error {
	if value < least || value > most {
		return fmt.Errorf("%s is %v: it must be from %v to %v", key, value, least, most)
	}
	return nil
}

func positive(key string, value time.Duration) error {
	if value <= 0 {
		return fmt.Errorf("%s is %v: it must be above 0", key, value)
	}
	return nil
}

func notNegative[T int | time.Duration | Size](key string, value T) error {
	if value < 0 {
		return fmt.Errorf("%s is %v: it must be 0 or more", key, value)
	}
	return nil
}

func oneOf[K ~string, V ~uint8](key string, value K, allowed map[K]V) error {
	if _, ok := allowed[value]; !ok {
		return fmt.Errorf("%s is %q: it must be one of %q", key, value, slices.Sorted(maps.Keys(allowed)))
	}
	return nil
}
