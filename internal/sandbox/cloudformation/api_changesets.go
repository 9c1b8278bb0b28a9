package cloudformation

import (
	"cmp"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"stackhand/internal/sandbox/cloud"
)

type createdChangeSet struct {
	ID      string `xml:"Id"`
	StackID string `xml:"StackId"`
}

func (s *Service) serveCreateChangeSet(c *cloud.Call, form url.Values) (createdChangeSet, error) {
	st, err := s.changeSetTarget(c, form)
	if err != nil {
		return createdChangeSet{}, err
	}
	o := changeSetOptions{
		name: form.Get("ChangeSetName"), description: form.Get("Description"), includeNested: form.Get("IncludeNestedStacks") == "true",
		setsRollback: form.Has("OnStackFailure") || hasDeploymentConfig(form),
	}
	in, err := s.readInput(c, st, form)
	if err = cmp.Or(checkName("changeSetName", o.name), err); err != nil {
		return createdChangeSet{}, err
	}
	for _, name := range declaredTransforms(in.Body) {
		if own, isAWS := strings.CutPrefix(name, "AWS::"); isAWS {
			if err = c.Authorize("arn:" + s.account.Partition + ":cloudformation:" + s.account.Region + ":aws:transform/" + own); err != nil {
				return createdChangeSet{}, err
			}
		}
	}
	if st == nil {
		st = s.newStack(in, nil)
	}
	cs, err := s.createChangeSet(st, in, o)
	if err != nil {
		return createdChangeSet{}, err
	}
	return createdChangeSet{cs.ID, st.ID}, nil
}

// changeSetTarget returns the stack that a new change set is for, or nil if the change set has to make it.
func (s *Service) changeSetTarget(c *cloud.Call, form url.Values) (*Stack, error) {
	if err := s.authorizeOnStack(c, form); err != nil {
		return nil, err
	}
	name := form.Get("StackName")
	st, _ := s.Find(name)
	exists := st != nil && st.Status != inReview
	switch kind := cmp.Or(form.Get("ChangeSetType"), "UPDATE"); {
	case kind != "CREATE" && kind != "UPDATE":
		return nil, cloud.Unsupported("a change set of type " + kind)
	case kind == "CREATE" && exists:
		return nil, invalid("Stack [%s] already exists and cannot be created again with the changeSet [%s].", name, form.Get("ChangeSetName"))
	case kind == "UPDATE" && !exists:
		return nil, invalid("Stack [%s] does not exist", name)
	}
	return st, nil
}

// namedChangeSet authorises on the stack, as AWS does.
func (s *Service) namedChangeSet(c *cloud.Call, form url.Values) (*ChangeSet, error) {
	name := form.Get("ChangeSetName")
	st, _ := s.Find(form.Get("StackName"))
	for _, cs := range s.ChangeSets {
		if cs.ID == name || cs.Name == name && cs.Stack == st {
			return cs, c.Authorize(cs.Stack.ID)
		}
	}
	return nil, cloud.Errorf("ChangeSetNotFound", "ChangeSet [%s] does not exist", name).WithStatus(http.StatusNotFound)
}

type changeSetView struct {
	ID                                     string `xml:"ChangeSetId"`
	StackID                                string `xml:"StackId"`
	ParentID                               string `xml:"ParentChangeSetId,omitempty"`
	RootID                                 string `xml:"RootChangeSetId,omitempty"`
	ChangeSetName, StackName, CreationTime string
	Status, ExecutionStatus                string
	StatusReason, Description, NextToken   string `xml:",omitempty"`
	IncludeNestedStacks                    bool
	DeploymentConfig                       *deploymentConfigView
	Parameters                             []parameterView `xml:"Parameters>member"`
	Tags                                   []tagView       `xml:"Tags>member"`
	Capabilities                           []string        `xml:"Capabilities>member"`
	NotificationARNs                       []string        `xml:"NotificationARNs>member"`
	Changes                                []changeView    `xml:"Changes>member"`
}

type changeView struct {
	Type           string
	ResourceChange resourceChange
}

func (s *Service) serveDescribeChangeSet(c *cloud.Call, form url.Values) (changeSetView, error) {
	cs, err := s.namedChangeSet(c, form)
	if err != nil {
		return changeSetView{}, err
	}
	v := changeSetView{
		ID: cs.ID, ChangeSetName: cs.Name, StackID: cs.Stack.ID, StackName: cs.Stack.Name, CreationTime: cloud.Timestamp(cs.created),
		Description: cs.options.description, IncludeNestedStacks: cs.options.includeNested, DeploymentConfig: viewDeploymentConfig(cs.Input),
		Parameters: viewParameters(cs.plan), Tags: viewTags(cs.Input.Tags), Capabilities: cs.Input.Capabilities, NotificationARNs: cs.Input.NotificationARNs,
	}
	if cs.parent != nil {
		v.ParentID = cs.parent.ID
		v.RootID = cs.Root().ID
	}
	v.Status, v.ExecutionStatus = cs.status()
	if v.Status != "CREATE_IN_PROGRESS" {
		v.StatusReason = cs.failure
		v.Changes, v.NextToken = page(viewChanges(cs.changes, form.Get("IncludePropertyValues") == "true"), form)
	}
	return v, nil
}

// viewChanges gives contexts only with property values. AWS then leaves out a resource that changes only because it
// reads an attribute of a modified one.
func viewChanges(changes []*resourceChange, withValues bool) (views []changeView) {
	hasOtherCause := func(d changeDetail) bool { return d.Evaluation != "Dynamic" || d.ChangeSource != "ResourceAttribute" }
	for _, change := range changes {
		view := changeView{"Resource", *change}
		if !withValues {
			view.ResourceChange.BeforeContext = ""
			view.ResourceChange.AfterContext = ""
		} else if change.Action == "Modify" && !slices.ContainsFunc(change.Details, hasOtherCause) {
			continue
		}
		views = append(views, view)
	}
	return views
}

func (s *Service) serveExecuteChangeSet(c *cloud.Call, form url.Values) (struct{}, error) {
	cs, err := s.namedChangeSet(c, form)
	if err != nil {
		return struct{}{}, err
	}
	if form.Has("DisableRollback") && cs.options.setsRollback {
		return struct{}{}, errTwoRollbackOptions
	}
	// The API reference gives true as the default, but recordings of AWS show false.
	if !cs.options.setsRollback {
		cs.Input.DisableRollback = form.Get("DisableRollback") == "true"
	}
	return struct{}{}, s.execute(cs, form.Get("ClientRequestToken"))
}

func (s *Service) serveDeleteChangeSet(c *cloud.Call, form url.Values) (struct{}, error) {
	cs, err := s.namedChangeSet(c, form)
	if cs == nil { // the API's model has no error for a change set that is already gone
		return struct{}{}, nil
	}
	if err != nil {
		return struct{}{}, err
	}
	if cs.parent != nil {
		return struct{}{}, invalid("Nested change set %s must be deleted from its root change set.", cs.ID)
	}
	if status, execution := cs.status(); status == "CREATE_IN_PROGRESS" || execution == "EXECUTE_IN_PROGRESS" {
		return struct{}{}, cloud.Errorf("InvalidChangeSetStatus", "Cannot delete ChangeSet in its current status")
	}
	s.deleteChangeSet(cs)
	return struct{}{}, nil
}
