package edgecleanup

import (
	"context"
	"fmt"
	"slices"
	"sync/atomic"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"

	"stackhand/internal/engine/stack"
)

// lookupCheck tries the lookup by physical id on this very function, which is known to be in a stack.
type lookupCheck struct {
	// client calls the install's own region.
	client   *cloudformation.Client
	function string
	passed   atomic.Bool
}

func (c *lookupCheck) findsLambda(ctx context.Context) (bool, error) {
	if c.passed.Load() {
		return true, nil
	}
	owner, err := ownerOf(ctx, c.client, c.function)
	c.passed.Store(owner != "")
	return owner != "", err
}

// searchForVersion returns the resources of each other stack that has the version. A version has no tags, so if the
// lookup by physical id cannot be trusted, only a search of every stack finds them.
func (p *provider) searchForVersion(ctx context.Context, v version, listedStack string) (found []stack.Resource, err error) {
	if trusted, err := p.lookup.findsLambda(ctx); trusted || err != nil {
		return nil, err
	}
	p.log.Warn("searching every stack for " + v.arn + ", because a lookup by physical id does not find a function (assumption physical-id-lookup-misses-lambda)")
	live := slices.DeleteFunc(types.StackStatus("").Values(), func(s types.StackStatus) bool { return s == types.StackStatusDeleteComplete })
	pages := cloudformation.NewListStacksPaginator(p.cloudFormation, &cloudformation.ListStacksInput{StackStatusFilter: live})
	for pages.HasMorePages() {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, fmt.Errorf("list the stacks (assumption physical-id-lookup-misses-lambda): %w", err)
		}
		for _, summary := range page.StackSummaries {
			if aws.ToString(summary.StackId) == listedStack {
				continue
			}
			resources, err := p.edgeStacks.Resources(ctx, aws.ToString(summary.StackId))
			if err != nil {
				return nil, fmt.Errorf("search every stack (assumption physical-id-lookup-misses-lambda): %w", err)
			}
			if slices.ContainsFunc(resources, func(r stack.Resource) bool { return v.partsOf(r).Version }) {
				found = append(found, resources...)
			}
		}
	}
	return found, nil
}
