#!/bin/sh
# Runs the collector under test with the feature gate that profiles need.
exec "$COLLECTOR_UNDER_TEST" --feature-gates=service.profilesSupport "$@"
