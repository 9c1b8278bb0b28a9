package ipset

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"

	"github.com/aws/aws-lambda-go/cfn"
	"github.com/aws/aws-sdk-go-v2/aws/arn"

	"stackhand/internal/engine/operation"
	"stackhand/internal/engine/stack"
	"stackhand/internal/resource/ipset/spec"
	"stackhand/internal/resource/ipset/wafset"
)

type entries struct{ sets *wafset.Sets }

type entriesOp = operation.Operation[spec.EntriesProperties, entriesState, entriesMemory]

type entriesState struct {
	Authorized bool `json:"authorized,omitempty"`
	Attempts   int  `json:"attempts,omitempty"`
}

type entriesMemory struct {
	// SetARN is saved once the stack has been allowed to use the set, and before anything is written to it.
	SetARN string `json:"setArn,omitempty"`
}

func (e entries) step(ctx context.Context, op *entriesOp) (operation.Result, error) {
	result, err := e.advance(ctx, op)
	if errors.Is(err, wafset.ErrNotFound) {
		return failUnlessRollback(op.Handle, fmt.Errorf("%w. Correct IPSetArn, or remove this resource", err)), nil
	}
	if _, refused := errors.AsType[wafset.RefusedError](err); refused {
		return operation.Failed(err), nil
	}
	return result, err
}

func (e entries) advance(ctx context.Context, op *entriesOp) (operation.Result, error) {
	switch {
	// A stopped operation needs no cleanup here: the rollback or Delete that follows replaces this owner's list.
	case op.Stopping != "", op.Request == cfn.RequestDelete && op.Memory.SetARN == "":
		return operation.Done(nil), nil
	case op.Request == cfn.RequestDelete:
		return e.put(ctx, op, nil)
	// A rollback skips the check, unless this resource has never been authorized for the set.
	case !op.State.Authorized && (op.StackInfo.Phase != stack.Rollback || op.Memory.SetARN == ""):
		if err := e.authorize(ctx, op); err != nil {
			return operation.Result{}, err
		}
		op.State.Authorized = true
		op.Memory.SetARN = op.Props.IPSetArn
		if err := op.Save(ctx); err != nil {
			return operation.Result{}, err
		}
	}
	return e.put(ctx, op, op.Props.Addresses)
}

func (e entries) authorize(ctx context.Context, op *entriesOp) error {
	set, err := spec.ParseARN(op.Props.IPSetArn)
	if err != nil {
		return err
	}
	// WAF finds a set by name and id, whatever account and region its ARN claims.
	home, _ := arn.Parse(op.StackInfo.ID)
	if region := e.sets.Region(set.Scope); set.Partition != home.Partition || set.Account != home.AccountID || set.Region != region || !e.sets.Serves(set.Scope) {
		return fmt.Errorf("IP set %s is out of this stack's reach: a %s set must be in account %s and region %s", set.ARN, set.Scope, home.AccountID, region)
	}
	tags, err := e.sets.Tags(ctx, set)
	if err != nil {
		return err
	}
	return op.Authorize(ctx, stack.Target{
		Type: "AWS::WAFv2::IPSet", PhysicalID: set.Name + "|" + set.ID + "|" + string(set.Scope), ARN: set.ARN, Owner: tags[OwnerTag],
		Tags: func(context.Context) (map[string]string, error) { return tags, nil },
	})
}

func (e entries) put(ctx context.Context, op *entriesOp, addresses []netip.Prefix) (operation.Result, error) {
	set, err := spec.ParseARN(op.Memory.SetARN)
	if err != nil {
		return operation.Result{}, err
	}
	if err = op.Begin(ctx); err != nil {
		return operation.Result{}, err
	}
	rollback := op.StackInfo.Phase == stack.Rollback
	outcome, err := e.sets.Put(ctx, set, wafset.Change{
		Owner:     wafset.Owner{Name: op.PhysicalID, Stack: op.Stack, LogicalID: op.Resource},
		Addresses: addresses,
		Claim:     op.Props.Claim,
		Rollback:  rollback,
		// In a rollback, Old holds the properties of the deployment that failed.
		Unclaim: rollback && op.Old != nil && op.Old.Claim && !op.Props.Claim,
	})
	if err != nil {
		return operation.Result{}, err
	}
	logOutcome(op.Log.With("ipSet", set.ARN), outcome)
	if !outcome.Done {
		return retry(e.sets, op.Handle, &op.State.Attempts, outcome), nil
	}
	return operation.Done(nil), nil
}

// addressesLogged keeps a line about a long list readable. `stackhand ipset show` has them all.
const addressesLogged = 20

func logOutcome(log *slog.Logger, outcome wafset.Outcome) {
	if outcome.Added+outcome.Removed+outcome.Claimed > 0 {
		log.Info("the IP set was updated", "added", outcome.Added, "removed", outcome.Removed, "claimed", outcome.Claimed)
	}
	var outside, shared []string
	for _, kept := range outcome.Kept {
		if len(kept.Owners) == 0 {
			outside = append(outside, kept.Address.String())
		} else {
			shared = append(shared, fmt.Sprint(kept.Address, " ", kept.Owners))
		}
	}
	if len(outside) > 0 {
		log.Warn("addresses that left the list stay in the IP set, because they were in it first. To remove one, list it with Claim: true, and then drop it",
			"count", len(outside), "addresses", outside[:min(len(outside), addressesLogged)])
	}
	if len(shared) > 0 {
		log.Info("addresses that left the list stay in the IP set, because other owners list them",
			"count", len(shared), "addresses", shared[:min(len(shared), addressesLogged)])
	}
	if count := len(outcome.Preexisting); count > 0 {
		log.Warn("listed addresses were in the IP set first, so dropping them will not remove them. Set Claim: true to take them over",
			"count", count, "addresses", outcome.Preexisting[:min(count, addressesLogged)])
	}
}
