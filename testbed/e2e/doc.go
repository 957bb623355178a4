// Package e2e tests the built collector from outside. Each test has a short form, and a full form under -full.
package e2e
