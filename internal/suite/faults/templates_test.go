package faults_test

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"stackhand/internal/suite/suitetest"
)

// secret is a NoEcho parameter of every simulated stack.
const secret = "correct-horse-battery"

// stageParameter is in SSM, for each deployment and revert to resolve.
const stageParameter = "/simulation/stage"

const templateHeader = "Parameters: {Secret: {Type: String, NoEcho: true}, " +
	"Stage: {Type: 'AWS::SSM::Parameter::Value<String>', Default: " + stageParameter + "}}\nResources:\n"

// stackPlan is what stays the same for one stack name throughout a history.
type stackPlan struct {
	name string
	// nested holds the features whose resources are in the nested stack Child.
	nested map[string]bool
	// stack is the latest stack of this name, or nil.
	stack *suitetest.Stack
	// calm leaves the latest template's deployment undisturbed by the operator. A part sets it to reach what follows a success.
	calm bool
}

// Three native resources are there to be broken. Custom resources wait for the first, and the last waits for them.
func (p *stackPlan) first() string   { return "First" + p.name }
func (p *stackPlan) sibling() string { return "Sibling" + p.name }
func (p *stackPlan) last() string    { return "Last" + p.name }

func (p *stackPlan) exists() bool { return p.stack != nil && p.stack.Status != "DELETE_COMPLETE" }
func (p *stackPlan) failed() bool {
	return p.stack != nil && strings.HasSuffix(p.stack.Status, "_FAILED")
}

type check struct {
	feature string
	holds   func(*suitetest.Stack)
}

func (s *simulation) drawStacks() {
	s.CloudFormation.Parameters[stageParameter] = "production"
	for _, name := range stackNames {
		plan := &stackPlan{name: name, nested: map[string]bool{}}
		hasChild := s.chance(25)
		for _, p := range s.parts {
			plan.nested[p.name] = hasChild && s.chance(65)
		}
		s.stacks = append(s.stacks, plan)
	}
}

func (s *simulation) plan(name string) *stackPlan { return s.stacks[slices.Index(stackNames, name)] }

// stackOf returns the stack that holds a feature's resources.
func (s *simulation) stackOf(plan *stackPlan, feature string) *suitetest.Stack {
	if !plan.nested[feature] {
		return plan.stack
	}
	child, err := s.CloudFormation.Find(plan.stack.Resource("Child").PhysicalID)
	if err != nil {
		s.t.Fatal(err)
	}
	s.took(nestedStackChecked)
	return child
}

var (
	nestedStackChecked = rarePath("a nested stack was checked")
	// orderedResource matches the resources that come between the first and the last.
	orderedResource = regexp.MustCompile(`(?m)^  (\w+):\n    Type: (?:Custom::\w+|AWS::CloudFormation::Stack)\n`)
)

// drawTemplate returns a template that differs from every earlier one.
func (s *simulation) drawTemplate(plan *stackPlan) string {
	plan.calm = false
	release := len(s.checks)
	var root, child string
	var checks []check
	hasChild := false
	for _, p := range s.parts {
		resources, holds := p.draw(plan.name)
		checks = append(checks, check{p.name, holds})
		if plan.nested[p.name] {
			hasChild = true
			child += resources
		} else {
			root += resources
		}
	}
	if hasChild {
		url := fmt.Sprintf("https://templates.s3.amazonaws.com/%d.yaml", release)
		s.CloudFormation.Templates[url] = []byte(s.preamble + templateHeader + dashboard("Inner", release, nil) + child)
		root += fmt.Sprintf("  Child:\n    Type: AWS::CloudFormation::Stack\n"+
			"    Properties: {TemplateURL: %q, Parameters: {Secret: !Ref Secret}}\n", url)
	}
	var ordered []string
	for _, match := range orderedResource.FindAllStringSubmatch(root, -1) {
		ordered = append(ordered, match[1])
	}
	body := s.preamble + templateHeader + dashboard(plan.first(), release, nil) + dashboard(plan.sibling(), release, nil) +
		dashboard(plan.last(), release, ordered) + orderedResource.ReplaceAllString(root, "${0}    DependsOn: "+plan.first()+"\n")
	s.checks[body] = checks
	s.trace("template %d of %s is\n%s%s", release, plan.name, body, child)
	return body
}

// dashboard is a native resource that each release updates in place.
func dashboard(logicalID string, release int, dependsOn []string) string {
	return fmt.Sprintf("  %s: {Type: AWS::CloudWatch::Dashboard, DependsOn: [%s], Properties: {DashboardBody: '%d'}}\n",
		logicalID, strings.Join(dependsOn, ", "), release)
}

func (s *simulation) verifyNothingTellsTheSecret() {
	visible := s.Logs.All()
	for _, e := range s.StepFunctions.Executions {
		visible = append(visible, e.History...)
	}
	for _, r := range s.CloudFormation.Requests {
		for _, reply := range r.Replies {
			visible = append(visible, string(reply.Body))
		}
	}
	if i := slices.IndexFunc(visible, func(text string) bool { return strings.Contains(text, secret) }); i >= 0 {
		s.t.Errorf("the secret is in %s", visible[i])
	}
}
