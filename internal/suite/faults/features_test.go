package faults_test

import (
	"flag"
	"slices"

	"stackhand/internal/suite/suitetest"
)

var only = flag.String("features", "", "simulate only these features, separated by commas")

// features is what histories are drawn from. To add one, write a part in the feature's own file and list it here. The
// part can also declare:
//
//	rare paths that the full run must take, with rarePath and simulation.took
//	failures that it brings about on purpose, with simulation.expect
//	limits of the promises, with promiseLimit
var features = []feature{
	{name: "migration", share: 25, new: newMigrations, services: []string{"ecs", "logs"},
		switches: []string{"inactive-definition-hidden", "task-missing-long"}},
	{name: "build-migration", share: 10, new: newBuildMigrations, services: []string{"codebuild", "logs"}, switches: []string{"build-listed-late"}},
	{name: "continuation", share: 4, new: newLongMigrations, services: []string{"ecs"}},
	{name: "ip-set", share: 18, new: newIPSets, services: []string{"wafv2"},
		switches: []string{"unchanged-set-keeps-token", "stale-ip-set-reads", "throttled-update-writes", "new-set-has-no-tags-yet", "omitted-description-stays"}},
	{name: "drain", share: 14, new: newDrains, services: []string{"ecs", "servicediscovery"}},
	{name: "concurrency", share: 18, new: newConcurrency, switches: []string{"provisioned-freed-slowly", "unreserved-ignores-provisioned"}},
	{name: "edge-cleanup", share: 14, new: newEdgeFunctions, services: []string{"cloudfront"}, switches: []string{"retained-resources-stay-listed"}},
	{name: "post-deploy", share: 52, new: newPostDeploy, services: []string{"ecs", "codebuild", "s3", "sns", "events"},
		switches: []string{"change-set-id-late", "nested-change-sets-fail", "notifications-are-json", "ssm-parameters-read-by-caller", "build-listed-late"}},
	{name: "teardown", share: 8, new: newTeardown},
	{name: "handler", share: 14, new: newSearchIndexes},
}

type feature struct {
	name string
	// share is the chance, in percent, that a history uses it.
	share int
	new   func(*simulation) part
	// services can have outages in a history that uses it, besides those that every feature needs.
	services []string
	// switches are the sandbox's switches that it survives, besides those that every feature does.
	switches []string
}

// A part is one feature's share of a simulated account.
type part interface {
	// draw returns resources for a stack's next template, and a check that they have taken effect. The check is called
	// whenever the stack has come to rest on this template, with the root or nested stack that holds the resources.
	//
	// The resources are YAML, indented by two spaces, and may use the NoEcho parameter Secret. A custom resource has
	// its Type on the line after its logical id, and no DependsOn.
	draw(stack string) (resources string, holds func(*suitetest.Stack))
	// verify is called when every stack is gone.
	verify()
}

// An operatedPart also has a person act on each stack, once a round's deployments have come to rest.
type operatedPart interface {
	operate(*stackPlan)
}

type usedFeature struct {
	feature
	part
}

// drawFeatures mostly chooses one or two, so that they meet often without every history being long.
func (s *simulation) drawFeatures() {
	wanted := slices.DeleteFunc(slices.Clone(features), func(f feature) bool { return *only != "" && !isNamed(f) })
	if len(wanted) == 0 && len(s.addOns.features) > 0 {
		wanted = features
	}
	if len(wanted) == 0 {
		s.t.Fatalf("-features %s names no feature", *only)
	}
	all := s.chance(2)
	for len(s.parts) == 0 {
		for _, f := range wanted {
			if all || s.chance(f.share) {
				s.parts = append(s.parts, usedFeature{f, f.new(s)})
				s.note("the history uses %s", f.name)
			}
		}
	}
}
