package concurrency

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/resource/concurrency/spec"
	"stackhand/internal/resource/lambdaarn"
	"stackhand/internal/template"
)

const (
	functionType = "AWS::Lambda::Function"
	stackType    = "AWS::CloudFormation::Stack"
)

// templateFacts is what the family's templates say of the settings that this resource releases.
type templateFacts struct {
	// Native holds the settingKey of each one that a native property sets.
	Native []string `json:"native,omitempty"`
	// Elsewhere holds the functions that another resource of this type seems to list.
	Elsewhere []string `json:"elsewhere,omitempty"`
	// Unread holds the ids of the stacks whose templates are still to be read.
	Unread []string `json:"unread,omitempty"`
	// Stale is true if CloudFormation may have returned the template from before this update or rollback. Every release then waits until the
	// stack is at rest, and the templates are read again.
	Stale bool `json:"stale,omitempty"`
}

func (t *templateFacts) setsNatively(function, qualifier string) bool {
	return t != nil && slices.Contains(t.Native, settingKey(function, qualifier))
}

// readTemplates fills in State.Template one stack at a time, so that a large family gets further with each step.
func (j *job) readTemplates(ctx context.Context) (*operation.Result, error) {
	if j.State.Template == nil {
		j.State.Template = &templateFacts{Unread: slices.Compact([]string{j.Stack, cmp.Or(j.StackInfo.RootID, j.Stack)})}
	}
	facts := j.State.Template
	for len(facts.Unread) > 0 {
		found, err := j.readStack(ctx, facts.Unread[0])
		if err != nil {
			return nil, err
		}
		facts.Native = append(facts.Native, found.Native...)
		facts.Elsewhere = append(facts.Elsewhere, found.Elsewhere...)
		facts.Unread = append(facts.Unread[1:], found.Unread...)
		facts.Stale = facts.Stale || found.Stale
		if pause := j.pauseIfBatchFull(ctx, "nested stacks left to read", len(facts.Unread)); pause != nil {
			return pause, nil
		}
	}
	return nil, nil
}

// readStack returns what one stack's template says, with its nested stacks in Unread.
func (j *job) readStack(ctx context.Context, stackID string) (found templateFacts, err error) {
	j.batchCost += getFunctionCost
	resources, err := j.stacks.Resources(ctx, stackID)
	if err != nil {
		return found, err
	}
	var ours []stack.Resource
	for _, r := range resources {
		if r.Type == stackType && r.PhysicalID != j.Stack {
			found.Unread = append(found.Unread, r.PhysicalID)
		}
		if function, _, _ := settingOf(r); slices.Contains(j.Memory.Functions, function) {
			ours = append(ours, r)
		}
	}
	if len(ours) == 0 && stackID != j.Stack {
		return found, nil
	}
	root, err := j.readTemplate(ctx, stackID)
	if err != nil {
		return found, err
	}
	for _, r := range ours {
		function, qualifier, property := settingOf(r)
		set, err := j.setsProperty(ctx, root, r, property)
		if err != nil {
			return found, err
		}
		if set {
			found.Native = append(found.Native, settingKey(function, qualifier))
		}
	}
	if stackID != j.Stack {
		return found, nil
	}
	found.Elsewhere = j.listedByOthers(root, ours)
	if !j.Replied {
		found.Stale, err = j.mayPredateRequest(ctx, root, ours)
	}
	return found, err
}

// listedByOthers returns those of our functions that another resource of this type names, directly or through one of
// the stack's resources.
func (j *job) listedByOthers(root *template.Node, ours []stack.Resource) []string {
	mentioned := j.mentionedByOthers(root.Get("Resources"))
	for _, r := range ours {
		function, _, _ := settingOf(r)
		mentioned[function] = mentioned[function] || mentioned[r.LogicalID]
	}
	return slices.DeleteFunc(slices.Clone(j.Memory.Functions), func(name string) bool { return !mentioned[name] })
}

func (j *job) setsProperty(ctx context.Context, root *template.Node, r stack.Resource, property string) (bool, error) {
	value := root.Get("Resources", r.LogicalID, "Properties", property)
	if value.Get("Fn::If") == nil {
		return conditions{}.maySet(value), nil
	}
	described, err := j.describeStack(ctx, r.StackID)
	return newConditions(root.Get("Conditions"), described).maySet(value), err
}

// settingOf returns the setting that a native resource can have, and its property for that.
func settingOf(r stack.Resource) (function, qualifier, property string) {
	switch r.Type {
	case functionType:
		return r.PhysicalID, reserved, "ReservedConcurrentExecutions"
	case "AWS::Lambda::Alias", "AWS::Lambda::Version":
		parsed, _ := lambdaarn.Parse(r.PhysicalID)
		return parsed.Function, parsed.Qualifier, "ProvisionedConcurrencyConfig"
	}
	return "", "", ""
}

func (j *job) readTemplate(ctx context.Context, stackID string) (*template.Node, error) {
	body, err := j.stacks.Template(ctx, stackID)
	if err != nil {
		return nil, err
	}
	root, err := template.Parse(body)
	if err != nil {
		// CloudFormation garbles text outside ASCII, and a stack must not become undeletable over that.
		j.Log.Warn("the template is unreadable, and is taken to set no concurrency", "template", stack.NameOf(stackID), "error", err)
		return &template.Node{}, nil
	}
	return root, nil
}

// mentionedByOthers returns the words in the other resources' function names: logical ids, and names. A wrong guess
// only moves a restore to before or after the rest of the update.
func (j *job) mentionedByOthers(declarations *template.Node) map[string]bool {
	words := map[string]bool{}
	isSeparator := func(r rune) bool { return strings.ContainsRune("${}.: ", r) }
	for _, entry := range declarations.Each() {
		if entry.Key == j.Resource || entry.Value.Get("Type").Scalar() != spec.Type {
			continue
		}
		for n := range entry.Value.Get("Properties", "Functions").All() {
			for word := range strings.FieldsFuncSeq(n.Text, isSeparator) {
				words[word] = true
			}
		}
	}
	return words
}
