// Package otel runs the built collector in the OpenTelemetry project's own testbed.
package otel
