package e2e

import (
	"flag"
	"strings"
	"testing"
)

var allThroughRelay = flag.Bool("relay", false, "give every rig the relay in place of the stock receiver")

// throughRelay reports whether a test's rigs have the relay in place of the stock receiver.
func throughRelay(t *testing.T) bool { return *allThroughRelay || strings.HasPrefix(t.Name(), "TestRelay") }

// The flag -relay runs all the other tests so too.
func TestRelayKeepsTheExportersPromises(t *testing.T) {
	parallel(t)
	for name, test := range map[string]func(*testing.T){
		"restarts":  TestCleanRestartsAddNoDuplicate,
		"reload":    TestReload,
		"overwrite": TestOverwriteKeepsTheNewest,
		"full":      TestFullQueueRefusesAndLosesNothing,
		"tenants":   TestTenantsKeepTheirHeaders,
	} {
		t.Run(name, test)
	}
}
