package edgecleanup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
)

// claim is the ledger record of one cleanup resource that still exists. No other resource may delete its version.
type claim struct {
	Stack      string `json:"stack"`
	Resource   string `json:"resource"`
	VersionARN string `json:"versionArn"`
}

func claimPartition(v version) string { return "edge#" + v.function }

func (j job) claimKey() ledger.Key {
	return ledger.Key{Partition: claimPartition(j.version), Sort: "holder#" + j.PhysicalID}
}

func (j job) saveClaim(ctx context.Context) error {
	_, err := ledger.Update(ctx, j.store, j.claimKey(), func(r *ledger.Record[claim]) error {
		r.Value = claim{j.Stack, j.Resource, j.arn}
		return nil
	})
	return err
}

func (j job) deleteClaim(ctx context.Context) error {
	r, err := ledger.Load[claim](ctx, j.store, j.claimKey())
	if err != nil {
		return err
	}
	return r.Delete(ctx, j.store)
}

func (p *parts) add(other parts) {
	p.Function = p.Function || other.Function
	p.Version = p.Version || other.Version
}

// partsOf reports whether a resource is the function or the version. A stack outside the edge region creates them with
// custom resources, which count if their physical id is the name or the ARN.
func (v version) partsOf(r stack.Resource) parts {
	custom := strings.HasPrefix(r.Type, "Custom::") || r.Type == "AWS::CloudFormation::CustomResource"
	named := r.PhysicalID == v.function && (custom || r.Type == functionType && inEdgeRegion(r.StackID))
	return parts{Function: named || r.PhysicalID == v.functionARN, Version: r.PhysicalID == v.arn}
}

// findUsage returns what live stacks still use, with their cleanup resources' claims on the function. The caller has
// listed the resources of one stack, or of its family. If it knows that stack to be ending, no stale read can say otherwise.
func (p *provider) findUsage(ctx context.Context, v version, listed stack.Info, resources []stack.Resource) (used parts, claims []claim, err error) {
	others, err := p.resourcesOfOwners(ctx, v, listed.ID)
	if err != nil {
		return used, nil, err
	}
	records, err := ledger.List[claim](ctx, p.store, claimPartition(v), "")
	if err != nil {
		return used, nil, err
	}
	usedBy := map[string]parts{}
	note := func(stackID string, hasVersion bool) {
		usedBy[stackID] = parts{Function: true, Version: hasVersion || usedBy[stackID].Version}
	}
	for _, r := range slices.Concat(resources, others) {
		// An alias or any version counts as using the function, because deleting the function would delete it too.
		if is := v.partsOf(r); is.Function || strings.HasPrefix(r.PhysicalID, v.functionARN+":") {
			note(r.StackID, is.Version)
		}
	}
	for _, r := range records {
		note(r.Value.Stack, r.Value.VersionARN == v.arn)
	}
	if listed.Ending() {
		delete(usedBy, listed.ID)
	}
	for _, stackID := range slices.Sorted(maps.Keys(usedBy)) {
		live, err := p.isLive(ctx, stackID)
		if err != nil {
			return used, nil, err
		}
		if !live {
			continue
		}
		used.add(usedBy[stackID])
		for _, r := range records {
			if r.Value.Stack == stackID {
				claims = append(claims, r.Value)
			}
		}
	}
	return used, claims, nil
}

// resourcesOfOwners lists the resources of any other stack that has the function or the version, such as one that
// imported it.
func (p *provider) resourcesOfOwners(ctx context.Context, v version, listedStack string) (resources []stack.Resource, err error) {
	functionOwner, err := ownerOf(ctx, p.cloudFormation, v.function)
	if err != nil {
		return nil, err
	}
	versionOwner, err := ownerOf(ctx, p.cloudFormation, v.arn)
	if err != nil {
		return nil, err
	}
	if functionOwner == "" {
		resources, err = p.resourcesOfTaggedOwner(ctx, v, listedStack)
		if err != nil {
			return nil, err
		}
	}
	if functionOwner == "" && versionOwner == "" && v.arn != "" {
		more, err := p.searchForVersion(ctx, v, listedStack)
		if err != nil {
			return nil, err
		}
		resources = append(resources, more...)
	}
	listed := map[string]bool{listedStack: true, "": true}
	for _, owner := range []string{functionOwner, versionOwner} {
		if listed[owner] {
			continue
		}
		more, err := p.edgeStacks.Resources(ctx, owner)
		if err != nil {
			return nil, err
		}
		listed[owner] = true
		resources = append(resources, more...)
	}
	return resources, nil
}

// resourcesOfTaggedOwner lists the stack that the function's tag names, if it still has the function. AWS does not
// promise that a lookup by physical id finds a function. An import changes the tag:
// https://github.com/aws-cloudformation/cloudformation-cli-java-plugin/pull/400
func (p *provider) resourcesOfTaggedOwner(ctx context.Context, v version, listedStack string) ([]stack.Resource, error) {
	function, err := p.readFunction(ctx, version{function: v.function, functionARN: v.functionARN})
	owner := function.tags[stackIDTag]
	if err != nil || owner == listedStack || !inEdgeRegion(owner) {
		return nil, err
	}
	if live, err := p.isLive(ctx, owner); err != nil || !live {
		return nil, err
	}
	resources, err := p.edgeStacks.Resources(ctx, owner)
	if err != nil {
		return nil, err
	}
	resources, err = p.withoutRetained(ctx, v, resources)
	if err != nil || !slices.ContainsFunc(resources, func(r stack.Resource) bool { return v.partsOf(r).Function }) {
		return nil, err
	}
	p.log.Warn("stack " + stack.NameOf(owner) + " has function " + v.function + ", but only its tag showed that (assumption physical-id-lookup-misses-lambda)")
	return resources, nil
}

// ownerOf returns the id of the stack that has a resource, or "". The response holds at most 100 resources, so it is
// only used to find the stack.
func ownerOf(ctx context.Context, client *cloudformation.Client, physicalID string) (string, error) {
	if physicalID == "" {
		return "", nil
	}
	out, err := client.DescribeStackResources(ctx, &cloudformation.DescribeStackResourcesInput{PhysicalResourceId: &physicalID})
	switch {
	case awserr.Is(err, "ValidationError") && strings.Contains(awserr.Message(err), "does not exist"):
		return "", nil
	case err != nil:
		return "", fmt.Errorf("find the stack that has %s: %w", physicalID, err)
	case len(out.StackResources) == 0:
		return "", nil
	}
	return aws.ToString(out.StackResources[0].StackId), nil
}

// familyResources returns nothing for a family that is being deleted, since that keeps nothing.
func (j job) familyResources(ctx context.Context) ([]stack.Resource, error) {
	if live, err := j.isLive(ctx, j.root()); err != nil || !live {
		return nil, err
	}
	resources, err := j.Family().All(ctx)
	if err != nil || j.StackInfo.Ending() {
		return resources, err
	}
	return j.withoutRetained(ctx, j.version, resources)
}

func (j job) root() string { return cmp.Or(j.StackInfo.RootID, j.Stack) }

// isLive is false if the stack or its root is deleted, is being deleted, or failed to be created.
func (p *provider) isLive(ctx context.Context, stackID string) (bool, error) {
	reader := p.stacks
	if inEdgeRegion(stackID) {
		reader = p.edgeStacks
	}
	described, err := reader.Get(ctx, stackID)
	if errors.Is(err, stack.ErrNotFound) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if status := string(described.StackStatus); strings.HasPrefix(status, "DELETE_") || strings.HasPrefix(status, "ROLLBACK_") {
		return false, nil
	}
	if root := aws.ToString(described.RootId); root != "" && root != stackID {
		return p.isLive(ctx, root)
	}
	return true, nil
}

// isStable reports whether the family's list of resources is final: the root is at rest, or is being deleted.
func (j job) isStable(ctx context.Context) (bool, error) {
	root, err := j.stacks.Get(ctx, j.root())
	if errors.Is(err, stack.ErrNotFound) {
		return true, nil
	}
	ending := stack.Info{Status: root.StackStatus}.Ending()
	return stack.PhaseOf(root.StackStatus) == stack.Idle || ending && j.StackInfo.Ending(), err
}

// extent is what a deletion removes.
type extent int

const (
	undecided extent = iota
	nothing
	versionOnly
	wholeFunction
)

// replacedByUpdate reports whether an update, and not a rollback, has given this resource another version of the function.
func (j job) replacedByUpdate(claims []claim) bool {
	own := func(c claim) bool { return c.Stack == j.Stack && c.Resource == j.Resource }
	return j.StackInfo.Phase != stack.Rollback && slices.ContainsFunc(claims, own)
}

// mayBeStale reports whether a use that was found may be over already.
func (j job) mayBeStale(used parts, claims []claim) bool {
	if j.StackInfo.Ending() {
		// A stale read can show the rest of a nested stack's family as live, when all of it is being deleted.
		return used.Function && j.StackInfo.RootID != "" && j.Now().Sub(j.Started) < stack.MaxStaleness
	}
	// A claim is always current, but a stack's list of resources may be from before the update dropped them.
	versionClaimed := slices.ContainsFunc(claims, func(c claim) bool { return c.VersionARN == j.arn })
	onlyListed := used.Version && !versionClaimed || used.Function && len(claims) == 0
	return onlyListed && j.Now().Sub(j.State.StableSince) < stack.MaxStaleness
}

// decideExtent is called before every attempt, because a stack may start to use the function at any time.
func (j job) decideExtent(ctx context.Context) (extent, error) {
	teardown := j.StackInfo.Ending()
	stable, err := j.isStable(ctx)
	if err != nil {
		return undecided, err
	}
	if !stable && !teardown {
		j.State.StableSince = time.Time{}
		return undecided, nil
	}
	if j.State.StableSince.IsZero() {
		j.State.StableSince = j.Now()
	}
	resources, err := j.familyResources(ctx)
	if err != nil {
		return undecided, err
	}
	used, claims, err := j.findUsage(ctx, j.version, j.StackInfo, resources)
	switch {
	case err != nil || used.Function && !stable || j.mayBeStale(used, claims):
		return undecided, err
	case used.Version:
		return nothing, nil
	case !used.Function && !j.State.VersionOnly && (teardown || j.Memory.Listed.Function):
		return wholeFunction, nil
	case j.State.VersionOnly || teardown || j.Memory.Listed.Version || j.replacedByUpdate(claims):
		return versionOnly, nil
	}
	return nothing, nil
}
