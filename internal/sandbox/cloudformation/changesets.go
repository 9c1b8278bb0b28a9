package cloudformation

import (
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/sim"
)

const (
	planningTime = 5 * time.Second
	noChanges    = "The submitted information didn't contain changes. Submit different information to create a change set."
)

// ChangeSet is a change set that creates or updates a stack.
type ChangeSet struct {
	ID, Name string
	Stack    *Stack
	Input    Input
	// Execution is empty until it is executed.
	Execution string

	options changeSetOptions
	created time.Time
	// parent is the change set that this one is nested in.
	parent  *ChangeSet
	plan    *plan
	changes []*resourceChange
	// reviews holds the nested stacks that it will create, by logical id.
	reviews map[string]*Stack
	failure string
	// planned fires when it is no longer CREATE_IN_PROGRESS.
	planned sim.Signal
	// revision is the revision of the stack that it was worked out against.
	revision int
}

type changeSetOptions struct {
	name, description string
	includeNested     bool
	// setsRollback is true if it came with OnStackFailure or a DeploymentConfig, which its execution cannot override.
	setsRollback bool
}

// Root returns the change set that this one is nested in at any depth, or itself.
func (cs *ChangeSet) Root() *ChangeSet {
	if cs.parent == nil {
		return cs
	}
	return cs.parent.Root()
}

func (cs *ChangeSet) status() (status, execution string) {
	switch {
	case !cs.Root().planned.Fired():
		return "CREATE_IN_PROGRESS", "UNAVAILABLE"
	case cs.failure != "":
		return "FAILED", "UNAVAILABLE"
	case cs.revision != cs.Stack.revision:
		return "CREATE_COMPLETE", cmp.Or(cs.Root().Execution, "OBSOLETE")
	case cs.parent != nil:
		return "CREATE_COMPLETE", "UNAVAILABLE"
	}
	return "CREATE_COMPLETE", "AVAILABLE"
}

// DeployByChangeSet is Deploy as sam deploy and cdk deploy do it, so a new stack passes through REVIEW_IN_PROGRESS.
// It waits the few seconds that the change set takes, and returns once its execution has started.
func (s *Service) DeployByChangeSet(in Input) (*Stack, error) {
	st, err := s.Find(in.Name)
	if err != nil {
		st = s.newStack(in, nil)
	}
	cs, err := s.createChangeSet(st, in, changeSetOptions{name: "deploy-" + s.account.Hex(8), includeNested: true})
	if err != nil {
		return s.byName[st.ID], err
	}
	s.account.Wait(sim.Forever, &cs.planned)
	switch cs.failure {
	case "":
		err = s.execute(cs, in.Token)
	case noChanges:
		err = ErrNoUpdates
	default:
		err = invalid("%s", cs.failure)
	}
	if err != nil {
		s.deleteChangeSet(cs)
	}
	return st, err
}

// createChangeSet takes a stack that exists, or a new one, which it puts in review.
func (s *Service) createChangeSet(st *Stack, in Input, o changeSetOptions) (*ChangeSet, error) {
	if st.Status != "" && st.Status != inReview {
		if err := checkUpdatable(st); err != nil {
			return nil, err
		}
	}
	if slices.ContainsFunc(s.ChangeSets, func(cs *ChangeSet) bool { return cs.Stack == st && cs.Name == o.name }) {
		return nil, cloud.Errorf("AlreadyExistsException", "ChangeSet %s already exists", o.name)
	}
	cs, err := s.planChangeSet(st, in, o, nil)
	if err != nil {
		return nil, err
	}
	s.account.After(planningTime, func() {
		s.askChangeSetHooks(cs)
		s.account.Fire(&cs.planned)
	})
	return cs, nil
}

func (s *Service) planChangeSet(st *Stack, in Input, o changeSetOptions, parent *ChangeSet) (*ChangeSet, error) {
	d, err := s.prepare(st, in)
	// A transform runs after the call has returned, so its failure is the change set's and not the call's.
	transformErr, transformFailed := asTransformFailure(err)
	if transformFailed {
		d = deployment{in, &plan{}}
	} else if err != nil {
		return nil, err
	}
	if st.Status == "" {
		st.Input = Input{Name: st.Name}
		s.register(st)
		s.SetStatus(st, inReview, userInitiated)
	}
	cs := &ChangeSet{
		ID: s.account.ARN("cloudformation", "changeSet/"+o.name+"/"+s.account.UUID()), Name: o.name, Stack: st, Input: d.input,
		options: o, created: s.now(), parent: parent, plan: d.plan, reviews: map[string]*Stack{}, revision: st.revision,
	}
	if transformFailed {
		cs.failure = transformErr.Message
	} else {
		s.diff(cs)
	}
	s.ChangeSets = append(s.ChangeSets, cs)
	return cs, nil
}

// askChangeSetHooks asks about a change set and those nested in it. A refusal of any fails the root.
func (s *Service) askChangeSetHooks(root *ChangeSet) {
	for _, cs := range slices.Clone(s.ChangeSets) {
		if s.ChangeSetHook == nil || cs.Root() != root || cs.failure != "" || root.failure != "" {
			continue
		}
		if err := s.ChangeSetHook(cs, s.hookBody(cs.Input, cs.plan), changedResources(cs.changes)); err != nil {
			cs.failure = err.Error()
			root.failure = err.Error()
		}
	}
}

func (s *Service) execute(cs *ChangeSet, token string) error {
	if _, execution := cs.status(); execution != "AVAILABLE" {
		return cloud.Errorf("InvalidChangeSetStatus", "ChangeSet [%s] cannot be executed in its current execution status of [%s]", cs.ID, execution)
	}
	st := cs.Stack
	d := deployment{cs.Input, cs.plan}
	d.input.Token = token
	d.input.ChangeSetID = cs.ID
	if st.Status == inReview {
		s.startCreate(st, d)
	} else if err := s.startUpdate(st, d); err != nil {
		return err
	}
	cs.Execution = "EXECUTE_IN_PROGRESS"
	for _, part := range s.ChangeSets {
		if part.Root() == cs {
			part.Stack.reviews = part.reviews
		}
	}
	s.discardChangeSets(st)
	st.executing = cs
	return nil
}

// endExecution notes how the change set that a stack was executing has ended.
func (s *Service) endExecution(st *Stack) {
	cs := st.executing
	if cs == nil {
		return
	}
	st.executing = nil
	cs.Execution = "EXECUTE_FAILED"
	if st.Status == "CREATE_COMPLETE" || st.Status == "UPDATE_COMPLETE" {
		cs.Execution = "EXECUTE_COMPLETE"
	}
	s.deleteReviews(cs)
}

// discardChangeSets deletes the stack's change sets that have not been executed.
func (s *Service) discardChangeSets(st *Stack) {
	for _, cs := range slices.Clone(s.ChangeSets) {
		if cs.Stack == st && cs.parent == nil && cs.Execution == "" {
			s.deleteChangeSet(cs)
		}
	}
}

// deleteChangeSet also deletes the change sets that are nested in it.
func (s *Service) deleteChangeSet(root *ChangeSet) {
	s.deleteReviews(root)
	s.ChangeSets = slices.DeleteFunc(s.ChangeSets, func(cs *ChangeSet) bool { return cs.Root() == root })
}

// deleteReviews deletes the nested stacks that a change set put in review and never created.
func (s *Service) deleteReviews(root *ChangeSet) {
	for _, cs := range s.ChangeSets {
		if cs.Root() == root && cs.parent != nil && cs.Stack.Status == inReview {
			cs.Stack.Deleted = s.now()
			s.SetStatus(cs.Stack, "DELETE_COMPLETE", "")
		}
	}
}

// asTransformFailure picks out the error of a transform that ran and failed.
func asTransformFailure(err error) (*cloud.Error, bool) {
	failure, ok := errors.AsType[*cloud.Error](err)
	return failure, ok && strings.HasPrefix(failure.Message, "Transform ")
}
