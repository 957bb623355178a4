//go:build !linux

package carrierexporter

// transientVolume finds nothing: only Linux is asked.
func transientVolume(string) string { return "" }
