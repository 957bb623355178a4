package carrierexporter

import "golang.org/x/sys/unix"

// transientVolume says what takes a directory's files with it, or nothing if they last.
func transientVolume(directory string) string {
	var volume unix.Statfs_t
	if unix.Statfs(directory, &volume) != nil {
		return ""
	}
	switch uint32(volume.Type) { // signed on some platforms
	case unix.TMPFS_MAGIC, unix.RAMFS_MAGIC:
		return "tmpfs, which a reboot empties"
	case unix.OVERLAYFS_SUPER_MAGIC:
		return "a container's own file system, which goes with the container"
	}
	return ""
}
