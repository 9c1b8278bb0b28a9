package faults_test

import (
	"math/rand/v2"
	"slices"
	"strings"
)

// addOns are features that a history uses on top of the others. They and their switches are drawn from a random source
// of their own, before the install, so a seed that takes none is not changed by them.
var addOns = []feature{
	{name: "hook", share: 8, new: newHook, switches: []string{
		"hook-templates-processed", "hook-previous-template-processed", "hook-payload-off-aws",
		"stack-hidden-from-hook", "nested-root-id-late", "hook-role-lacks-source-account",
	}},
	{name: "macro", share: 5, new: newMacro, switches: []string{"macro-gets-ssm-names", "macro-invoked-by-caller"}},
	{name: "entrypoint", share: 5, new: newEntrypoints, services: []string{"ecs", "servicediscovery"},
		switches: []string{"deregister-needs-record-sets", "stopping-task-loses-credentials"}},
}

// addOnChoice is what a seed has drawn of the add-ons.
type addOnChoice struct {
	features []feature
	switches []string
	// guardMode is the install's GuardMode.
	guardMode string
}

func drawAddOns(seed uint64) addOnChoice {
	random := rand.New(rand.NewPCG(seed, 3))
	choice := addOnChoice{guardMode: "Off"}
	for _, f := range addOns {
		share := f.share
		if f.name == "macro" && choice.uses("hook") {
			share = 40 // two of the hook's switches change only a template that has a transform
		}
		used := random.IntN(100) < share
		if *only != "" {
			used = isNamed(f)
		}
		if !used {
			continue
		}
		for _, name := range f.switches {
			if random.IntN(100) < 25 {
				choice.switches = append(choice.switches, name)
			}
		}
		f.switches = nil // flipSwitches must not draw them again
		choice.features = append(choice.features, f)
	}
	if choice.uses("hook") {
		choice.guardMode = []string{"Warn", "Fail"}[random.IntN(2)]
	}
	return choice
}

// isNamed reports whether -features lists the feature.
func isNamed(f feature) bool { return slices.Contains(strings.Split(*only, ","), f.name) }

func (c addOnChoice) uses(name string) bool {
	return slices.ContainsFunc(c.features, func(f feature) bool { return f.name == name })
}

func (s *simulation) useAddOns() {
	for _, name := range s.addOns.switches {
		s.turnOn(name)
	}
	for _, f := range s.addOns.features {
		s.parts = append(s.parts, usedFeature{f, f.new(s)})
		s.note("the history uses %s", f.name)
	}
}
