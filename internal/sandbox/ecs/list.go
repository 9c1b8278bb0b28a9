package ecs

import (
	"cmp"
	"time"

	"stackhand/internal/sandbox/cloud"
)

type listRequest struct{ Cluster, StartedBy, Family, DesiredStatus string }

type listResponse struct {
	TaskARNs []string `json:"taskArns"`
}

func (s *Service) listTasks(c *cloud.Call, in listRequest) (out listResponse, err error) {
	// Without a container instance, the action has no resource of its own.
	if err = c.Authorize("*"); err != nil {
		return out, err
	}
	if in.StartedBy != "" && in.Family+in.DesiredStatus != "" {
		return out, cloud.Errorf("InvalidParameterException", "cannot specify startedBy with other arguments")
	}
	for _, t := range s.Tasks {
		stopping := t.StopCode != ""
		if t.Cluster == clusterName(in.Cluster) && !s.forgotten(t) && !s.listedLate(t) && stopping == (in.DesiredStatus == "STOPPED") &&
			cmp.Or(in.StartedBy, t.StartedBy) == t.StartedBy && cmp.Or(in.Family, t.Definition.Family) == t.Definition.Family {
			out.TaskARNs = append(out.TaskARNs, t.ARN)
		}
	}
	return out, nil
}

// listedLate stays within the five minutes for which AWS says that a new task may not show.
func (s *Service) listedLate(t *Task) bool {
	return s.shownLate(t) && s.account.Now().Sub(t.Created) < 4*time.Minute
}
