package ipset

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/operation"
	"stackhand/internal/platform/digest"
	"stackhand/internal/platform/targettag"
	"stackhand/internal/resource/ipset/spec"
	"stackhand/internal/resource/ipset/wafset"
)

// maxInUseWait is how long a Delete waits for web ACLs to stop using the set. WAF's changes spread in seconds to minutes.
const maxInUseWait = 15 * time.Minute

// maxTagDelay is how long a set with no tags at all may be a new one of ours. AWS does not say how soon tags can be read.
const maxTagDelay = 2 * time.Minute

var errNotOwned = errors.New("it lacks the tags that mark it as this resource's")

type sharedSet struct {
	sets *wafset.Sets
	tag  targettag.Tag
}

type setOp = operation.Operation[spec.SetProperties, setState, setMemory]

type setState struct {
	Attempts int `json:"attempts,omitempty"`
	// UntaggedSince is when the set was first read with no tags.
	UntaggedSince time.Time `json:"untaggedSince,omitzero"`
}

type setMemory struct {
	// Name and Scope are saved before the set is made, and ARN after.
	Name  string     `json:"name,omitempty"`
	Scope spec.Scope `json:"scope,omitempty"`
	ARN   string     `json:"arn,omitempty"`
	// TagKeys holds the template's tags that may be on the set. Other people's tags are left alone.
	TagKeys []string `json:"tagKeys,omitempty"`
}

func (s sharedSet) step(ctx context.Context, op *setOp) (operation.Result, error) {
	switch {
	// A stopped Create needs no cleanup here: a Delete follows, and finds the set by its name.
	case op.Stopping != "":
		return operation.Done(nil), nil
	case op.Request == cfn.RequestDelete:
		return s.remove(ctx, op)
	case !s.sets.Serves(op.Props.Scope):
		return operation.Failed(errors.New("an IP set with Scope CLOUDFRONT lives in us-east-1, which this partition cannot reach; use REGIONAL")), nil
	case slices.ContainsFunc(op.Props.Tags, s.contradictsTargetTag):
		return operation.Failed(fmt.Errorf("the set's Tags would put it out of this install's reach, whose TargetTag is %s. Leave that key out: Stackhand sets it", s.tag)), nil
	case op.Memory.ARN == "":
		return s.create(ctx, op)
	}
	return s.update(ctx, op)
}

func (s sharedSet) contradictsTargetTag(tag spec.Tag) bool {
	return s.tag.HasKey(tag.Key) && (tag.Key != s.tag.Key || tag.Value != s.tag.Value)
}

func (s sharedSet) create(ctx context.Context, op *setOp) (operation.Result, error) {
	op.Memory.Name = cmp.Or(op.Props.Name, generatedName(op))
	op.Memory.Scope = op.Props.Scope
	if err := s.saveTagKeys(ctx, op); err != nil {
		return operation.Result{}, err
	}
	tags := s.wantedTags(op)
	tags[OwnerTag] = op.Stack
	tags[ResourceTag] = op.PhysicalID
	set, err := s.sets.Create(ctx, wafset.NewSet{
		Name: op.Memory.Name, Scope: op.Props.Scope, Family: op.Props.IPAddressVersion, Description: op.Props.Description, Tags: tags,
	})
	if errors.Is(err, wafset.ErrNameTaken) {
		return s.resumeCreate(ctx, op)
	}
	if err != nil {
		return operation.Result{}, err
	}
	op.Memory.ARN = set.ARN
	// Entries are authorized by the set's tags, so wait until those can be read.
	if _, _, err = s.findOwn(ctx, op); err != nil {
		return operation.Again("WAF to show the new IP set %s (%s)", set.Name, operation.Explain(err)), nil
	}
	return doneWith(set), nil
}

// resumeCreate handles a name that is taken. CreateIPSet has no idempotency token, so an earlier attempt of this
// operation may have created the set.
func (s sharedSet) resumeCreate(ctx context.Context, op *setOp) (operation.Result, error) {
	set, _, err := s.findOwn(ctx, op)
	switch {
	case errors.Is(err, wafset.ErrNotFound):
		return operation.Again("WAF to list IP set %s, whose name it says is taken", op.Memory.Name), nil
	case errors.Is(err, errNotOwned):
		return operation.Failed(fmt.Errorf("a %s IP set named %s exists already, and this resource did not make it. Choose another Name, or leave Name out. "+
			"A change of IPAddressVersion or of the logical id makes a new set, and so needs a new Name too", set.Scope, set.Name)), nil
	case err != nil:
		return operation.Result{}, err
	}
	op.Memory.ARN = set.ARN
	return operation.Again("the description and tags of IP set %s", set.Name).After(0), nil
}

func generatedName(op *setOp) string {
	stem := op.StackInfo.Name() + "-" + op.Resource
	return stem[:min(len(stem), 115)] + "-" + digest.Short(op.PhysicalID)[:12]
}

// findOwn returns the resource's set with its tags, or wafset.ErrNotFound, or errNotOwned.
func (s sharedSet) findOwn(ctx context.Context, op *setOp) (set spec.Ref, tags map[string]string, err error) {
	if op.Memory.ARN != "" {
		set, err = spec.ParseARN(op.Memory.ARN)
	} else {
		set, err = s.sets.Named(ctx, op.Memory.Scope, op.Memory.Name)
	}
	if err == nil {
		tags, err = s.sets.Tags(ctx, set)
	}
	if err == nil && len(tags) == 0 {
		if op.State.UntaggedSince.IsZero() {
			op.State.UntaggedSince = op.Now()
		}
		if op.Now().Sub(op.State.UntaggedSince) < maxTagDelay {
			err = wafset.ErrNoTagsYet
		}
	}
	if err == nil && (tags[OwnerTag] != op.Stack || tags[ResourceTag] != op.PhysicalID) {
		err = errNotOwned
	}
	return set, tags, err
}

func (s sharedSet) update(ctx context.Context, op *setOp) (operation.Result, error) {
	set, tags, err := s.findOwn(ctx, op)
	switch {
	case errors.Is(err, wafset.ErrNotFound):
		return failUnlessRollback(op.Handle, fmt.Errorf("IP set %s was deleted outside the stack. To make a new one, change Name or the logical id", set.Name)), nil
	case errors.Is(err, errNotOwned):
		return failUnlessRollback(op.Handle, fmt.Errorf("IP set %s was left alone: %w. Tag it %s = %s and %s = %s", set.Name, err, OwnerTag, op.Stack, ResourceTag, op.PhysicalID)), nil
	case err != nil:
		return operation.Result{}, err
	}
	if err = op.Begin(ctx); err != nil {
		return operation.Result{}, err
	}
	if err = s.retag(ctx, op, set, tags); err != nil {
		return operation.Result{}, err
	}
	previous := cmp.Or(op.Old, &op.Props).Description
	outcome, err := s.sets.SetDescription(ctx, set, previous, op.Props.Description)
	if err != nil {
		return operation.Result{}, err
	}
	if outcome.DescriptionKept {
		op.Log.Warn("the IP set still has its old description. Stackhand assumes that UpdateIPSet without Description erases it", "ipSet", set.ARN)
	}
	if !outcome.Done {
		return retry(s.sets, op.Handle, &op.State.Attempts, outcome), nil
	}
	return doneWith(set), nil
}

func (s sharedSet) retag(ctx context.Context, op *setOp, set spec.Ref, current map[string]string) error {
	wanted := s.wantedTags(op)
	stale := slices.DeleteFunc(slices.Clone(op.Memory.TagKeys), func(key string) bool { return has(wanted, key) || !has(current, key) })
	changed := maps.Clone(wanted)
	maps.DeleteFunc(changed, func(key, value string) bool { return has(current, key) && current[key] == value })
	if len(changed) > 0 {
		if err := s.saveTagKeys(ctx, op); err != nil {
			return err
		}
	}
	if err := s.sets.Retag(ctx, set, stale, changed); err != nil {
		return err
	}
	op.Memory.TagKeys = slices.Sorted(maps.Keys(wanted))
	return nil
}

func has(tags map[string]string, key string) bool {
	_, ok := tags[key]
	return ok
}

func (s sharedSet) wantedTags(op *setOp) map[string]string {
	tags := map[string]string{}
	for _, tag := range op.Props.Tags {
		tags[tag.Key] = tag.Value
	}
	if s.tag.IsSet() {
		tags[s.tag.Key] = s.tag.Value
	}
	return tags
}

// saveTagKeys saves the keys that are about to be set, so that a rollback can take them off again.
func (s sharedSet) saveTagKeys(ctx context.Context, op *setOp) error {
	keys := slices.AppendSeq(op.Memory.TagKeys, maps.Keys(s.wantedTags(op)))
	slices.Sort(keys)
	op.Memory.TagKeys = slices.Compact(keys)
	return op.Save(ctx)
}

func (s sharedSet) remove(ctx context.Context, op *setOp) (operation.Result, error) {
	if op.Memory.Name == "" {
		return operation.Done(nil), nil
	}
	set, _, err := s.findOwn(ctx, op)
	switch {
	case errors.Is(err, errNotOwned):
		op.Log.Warn("the IP set was not deleted: "+err.Error(), "ipSet", set.ARN)
		return operation.Done(nil), nil
	case errors.Is(err, wafset.ErrNotFound) && op.Memory.ARN == "":
		return operation.Done(nil), nil
	case errors.Is(err, wafset.ErrNotFound):
		return operation.Done(nil), s.sets.Forget(ctx, set)
	case err != nil:
		return operation.Result{}, err
	}
	err = s.sets.Delete(ctx, set)
	switch {
	case !errors.Is(err, wafset.ErrInUse):
		return operation.Done(nil), err
	case op.Now().Sub(op.Started) > maxInUseWait:
		return operation.Result{}, fmt.Errorf("%w after %.0f minutes. Remove the rule that refers to %s, and delete again", err, maxInUseWait.Minutes(), set.ARN)
	}
	return operation.Again("every web ACL and rule group to let go of IP set %s", set.Name), nil
}

func doneWith(set spec.Ref) operation.Result {
	return operation.Done(map[string]string{"Arn": set.ARN, "Id": set.ID, "Name": set.Name})
}
