package faults_test

import (
	"bytes"
	"fmt"
	"slices"
	"strings"
	"time"

	"stackhand/internal/engine/stack"
	"stackhand/internal/postdeploy/runs"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/hooks"
	"stackhand/internal/suite/suitetest"
)

// hook has the guard check every deployment, gives some templates a hazard, and judges each of the guard's results.
type hook struct {
	*simulation
	calls []hookCall
}

// hookCall is one question to the hook, and its result.
type hookCall struct {
	hooks.Result
	stack             *suitetest.Stack
	from, until       time.Time
	hazardous, revert bool
	rootStatus        string
}

const (
	hazardID    = "Undrained"
	hookRefusal = "hook(s) failed"
)

var (
	hazardFound     = rarePath("the hook found a hazard")
	hookSawRevert   = rarePath("the hook let a revert go ahead")
	hookSawRun      = rarePath("the hook objected to a deployment during a post-deploy run")
	guardLost       = promiseLimit("Under `GuardMode=Fail`, a deployment or a revert is stopped if the CloudFormation hook is killed or cannot be invoked")
	takenForWayBack = promiseLimit("The CloudFormation hook does not check a deployment that it cannot tell from a rollback or a revert")
)

func newHook(s *simulation) part {
	h := &hook{simulation: s}
	s.note("GuardMode is %s", s.addOns.guardMode)
	// The gates and handlers of the other parts have no Trigger.
	s.preamble += "Metadata: {Stackhand: {Ignore: [stale-trigger]}}\n"
	askAboutStack := s.CloudFormation.Hook
	s.CloudFormation.Hook = func(st *suitetest.Stack, action string, body, previous []byte) error {
		ask := func() error { return askAboutStack(st, action, body, previous) }
		if action == "DELETE" {
			return ask()
		}
		return h.record(st, st.Root().Input.ChangeSetID, body, ask)
	}
	askAboutChangeSet := s.CloudFormation.ChangeSetHook
	s.CloudFormation.ChangeSetHook = func(cs *cloudformation.ChangeSet, body []byte, changes []cloudformation.ChangedResource) error {
		return h.record(cs.Stack, cs.Root().ID, body, func() error { return askAboutChangeSet(cs, body, changes) })
	}
	s.excuse(guardLost, func(f failure) bool {
		return f.says(hookRefusal) && slices.ContainsFunc(h.calls, func(c hookCall) bool {
			return c.revert && c.HookStatus == "" && c.stack.Root().ID == f.stackID && f.says(c.Message)
		})
	})
	return h
}

func (h *hook) record(st *suitetest.Stack, changeSetID string, body []byte, ask func() error) error {
	from := h.Now()
	err := ask()
	c := hookCall{
		Result: h.Hooks.Results[len(h.Hooks.Results)-1], stack: st, from: from, until: h.Now(), rootStatus: st.Root().Status,
		hazardous: bytes.Contains(body, []byte(hazardID)), revert: strings.Contains(changeSetID, stack.RevertPrefix),
	}
	h.calls = append(h.calls, c)
	h.trace("the hook's result for %s", c)
	return err
}

func (c hookCall) String() string {
	return fmt.Sprintf("%s at %s (hazard %t, revert %t): %s %.600s", c.stack.Name, c.from.Format(storyTime), c.hazardous, c.revert, c.HookStatus, c.Message)
}

// draw has fewer hazards under Fail, where each costs the history a deployment.
func (h *hook) draw(string) (string, func(*suitetest.Stack)) {
	if !h.chance(map[string]int{"Warn": 50, "Fail": 12}[h.addOns.guardMode]) {
		return "", func(*suitetest.Stack) {}
	}
	resources := "  " + hazardID + ": {Type: AWS::ECS::Service, Properties: {ServiceRegistries: [{RegistryArn: elsewhere}]}}\n"
	return resources, func(st *suitetest.Stack) {
		letThrough := slices.ContainsFunc(h.calls, func(c hookCall) bool { return c.stack == st && c.hazardous && c.HookStatus == "SUCCESS" })
		if h.addOns.guardMode == "Fail" && !letThrough {
			h.t.Errorf("stack %s stands on a hazard that the hook refused", st.Name)
		}
	}
}

func (h *hook) verify() {
	for _, c := range h.calls {
		if !h.isRight(c) {
			h.t.Errorf("nothing explains the hook's result for %s", c)
		}
	}
}

func (h *hook) isRight(c hookCall) bool {
	says := failure{reason: c.Message}.says
	switch {
	case c.HookStatus == "":
		lost := says("Runtime.ExitError") && h.metFault(c) || says("Rate Exceeded") && h.wasDown(c.from, c.until, cloud.LambdaQuota)
		h.tookIf(lost && h.addOns.guardMode == "Fail", guardLost)
		return lost
	case says("could not check", "not show its current operation yet"): // only a revert has the hook compare status and events
		return c.HookStatus == "SUCCESS" && h.readLag() > 0 && (c.revert || h.lookedLikeWayBack(c))
	case says("could not check"):
		return c.HookStatus == "SUCCESS" && (h.metFault(c) || h.Switches.HookPayloadOffAWS && says("ExtraReplyHosts"))
	case c.revert && !h.isAbandonedPlan(c):
		h.took(hookSawRevert)
		return c.HookStatus == "SUCCESS"
	case says("never stops a rollback"):
		return h.lookedLikeWayBack(c)
	case says("has not ended"):
		h.took(hookSawRun)
		return slices.ContainsFunc(h.runsDuring(c), func(run runs.Run) bool { return says(run.ID) })
	case c.hazardous:
		h.took(hazardFound)
		return c.HookStatus == "FAILED" && says("findings (1): [dns-drain] "+hazardID)
	default:
		return c.HookStatus == "SUCCESS"
	}
}

// isAbandonedPlan reports whether the call is about a revert's change set that nothing will execute, because a person
// aborted its run while it was being planned.
func (h *hook) isAbandonedPlan(c hookCall) bool {
	return !strings.HasSuffix(c.rootStatus, "_IN_PROGRESS") && len(h.runsDuring(c)) == 0
}

// metFault reports whether one of the guard's own calls had a fault while it ran.
func (h *hook) metFault(c hookCall) bool {
	return slices.ContainsFunc(h.Calls, func(call *cloud.Call) bool {
		own := strings.Contains(call.Principal, "GuardRole") || call.Service == "hook-payloads"
		return own && call.Fault != cloud.NoFault && !call.At.Before(c.from) && !call.At.After(c.until)
	})
}

// runsDuring returns the post-deploy runs of the stack and its root that had not ended when the hook was asked.
func (h *hook) runsDuring(c hookCall) []runs.Run {
	all := slices.Concat(runsOf(h.t, h.World, c.stack), runsOf(h.t, h.World, c.stack.Root()))
	return slices.DeleteFunc(all, func(run runs.Run) bool { return run.Gate != "" || run.Ended.Before(c.from) })
}

// lookedLikeWayBack reports whether a read could show the stack or its root as rolling back, or a run could be reverting it.
func (h *hook) lookedLikeWayBack(c hookCall) bool {
	since := c.from.Add(-h.readLag() - time.Millisecond)
	looked := wasRollingBack(c.stack, since, c.until) || wasRollingBack(c.stack.Root(), since, c.until) ||
		slices.ContainsFunc(h.runsDuring(c), func(run runs.Run) bool {
			// A nested stack's deployment is let through beside any run that is past its actions. Its root is checked.
			mayRevert := run.Verdict != runs.Succeeded && (run.Verdict != runs.Failed || c.stack != c.stack.Root())
			return mayRevert && !run.Started.After(c.until)
		})
	h.tookIf(looked, takenForWayBack)
	return looked
}

// readLag returns how stale a read of a stack can be.
func (h *hook) readLag() time.Duration {
	if h.CloudFormation.StaleReads.MaxLag == 0 && h.Switches.StackReadsLag {
		return 5 * time.Second
	}
	return h.CloudFormation.StaleReads.MaxLag
}

func wasRollingBack(st *suitetest.Stack, from, until time.Time) bool {
	was := false
	for _, e := range st.Events {
		if e.PhysicalID != st.ID || e.Time.After(until) {
			continue
		}
		rollingBack := strings.Contains(e.Status, "ROLLBACK") && strings.HasSuffix(e.Status, "_IN_PROGRESS")
		was = rollingBack || was && e.Time.After(from)
	}
	return was
}
