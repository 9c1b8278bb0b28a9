package faults_test

import (
	"testing"

	"stackhand/internal/cli/selftest"
	"stackhand/internal/sandbox/cloud"
)

func TestEverySwitchThatIsSurvivedIsDrawn(t *testing.T) {
	for _, p := range selftest.Probes() {
		isSwitch := new(cloud.Switches).Set(p.Name, true) == nil
		if isSwitch && p.Survives == selftest.Yes && switchPaths[p.Name] == nil {
			t.Errorf("list switch %s with its feature, in features_test.go or addons_test.go", p.Name)
		}
	}
}
