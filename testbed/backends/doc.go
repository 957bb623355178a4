// Package backends tests the built collector against programs that this project did not write.
package backends
