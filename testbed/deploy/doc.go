// Package deploy tests the files in the repository's deploy folder against the built binaries.
package deploy
