//go:build unix

package main

import (
	"os"
	"os/user"
	"strconv"
	"syscall"
)

// foreignOwner returns a file's owner as sudo names it, if that is not who runs this process.
func foreignOwner(path string) (name string, foreign bool) {
	info, err := os.Stat(path)
	if err != nil {
		return "", false
	}
	uid := int(info.Sys().(*syscall.Stat_t).Uid)
	if uid == os.Geteuid() {
		return "", false
	}
	if owner, err := user.LookupId(strconv.Itoa(uid)); err == nil {
		return owner.Username, true
	}
	return "#" + strconv.Itoa(uid), true
}
