package carrierexporter

import (
	"context"
	"strings"

	"go.opentelemetry.io/collector/client"
	"go.uber.org/zap"

	"github.com/otelcarrier/carrier/internal/queuedir"
	"github.com/otelcarrier/carrier/internal/vfs"
)

func (c *carrier) warnOfTransientVolume() {
	q := &c.cfg.Queue
	if volume := transientVolume(q.Directory); q.usesDisk() && volume != "" {
		c.set.Logger.Warn("The queue is not on a lasting disk. Mount a volume at queue.directory, or change that key.",
			zap.String("directory", q.Directory), zap.String("volume", volume))
	}
}

// warnOfOrphans names the folders whose data nobody will send. Under durability: memory, that includes the exporter's own.
func (c *carrier) warnOfOrphans() {
	directory := c.cfg.Queue.Directory
	for _, folder := range queuedir.Orphans(vfs.OS{}, directory, c.registry.folders(directory)) {
		message := "A queue folder holds data that no exporter owns, as after a rename. " +
			"Bring its exporter back under the old id, or send the data to this exporter's backend with the command given here."
		sender := "--exporter " + shellWord(c.set.ID.String())
		if !c.cfg.Queue.usesDisk() {
			sender = "--config FILE"
		}
		if folder == queuedir.Folder(directory, c.set.ID) {
			message = "This exporter has a backlog on disk, which durability: memory does not send. " +
				"Change queue.durability back until it is sent, or send it with the command given here."
		}
		c.set.Logger.Warn(message, zap.String("folder", folder), zap.String("command", "carrierctl drain "+shellWord(folder)+" "+sender))
	}
}

// shellWord quotes a path if a shell would split or expand it.
func shellWord(path string) string {
	if !strings.ContainsAny(path, " \t\n\"'`$&|;<>()[]{}*?!#~") {
		return path
	}
	return "'" + strings.ReplaceAll(path, "'", `'\''`) + "'"
}

// warnOfMissingMetadata warns once. A receiver that passes metadata on always has some, such as the host's name.
func (c *carrier) warnOfMissingMetadata(ctx context.Context) {
	if len(c.cfg.Queue.MetadataKeys) == 0 {
		return
	}
	for range client.FromContext(ctx).Metadata.Keys() {
		return
	}
	c.missingMetadata.Do(func() {
		c.set.Logger.Warn("queue.metadata_keys is set, but a request came with no metadata at all, so it has no tenant. " +
			"Set include_metadata: true on each protocol of the receiver, and take out any batch processor.")
	})
}
