package ecs

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"time"

	"stackhand/internal/sandbox/iam"
	"stackhand/internal/sandbox/sim"
)

const (
	trafficShift = "PRODUCTION_TRAFFIC_SHIFT"
	longestStage = 24 * time.Hour
)

// Deployment is one deployment of a service.
type Deployment struct {
	ARN string
	// Status is IN_PROGRESS, SUCCESSFUL, ROLLBACK_IN_PROGRESS, ROLLBACK_SUCCESSFUL or ROLLBACK_FAILED.
	Status, Stage string
	// Alarm, once fired, rolls a blue/green deployment back, as an alarm or StopServiceDeployment does.
	Alarm sim.Signal
	// HookFailures holds the time and the error of each hook that failed a stage.
	HookFailures []HookFailure

	workload    *Workload
	blue, green *revision
	hooks       []lifecycleHook
}

// HookFailure is why ECS gave up on a lifecycle hook.
type HookFailure struct {
	At  time.Time
	Err error
}

type deploymentConfiguration struct {
	Strategy, BakeTimeInMinutes string
	LifecycleHooks              []lifecycleHook
}

type lifecycleHook struct {
	HookTargetARN, RoleARN string
	LifecycleStages        []string
	HookDetails            json.RawMessage
}

type hookRequest struct {
	ExecutionID string          `json:"executionId"`
	Stage       string          `json:"lifecycleStage"`
	ResourceARN string          `json:"resourceArn"`
	HookDetails json.RawMessage `json:"hookDetails,omitempty"`
	Details     struct {
		Service string         `json:"serviceArn"`
		Target  string         `json:"targetServiceRevisionArn"`
		Weights map[string]int `json:"productionTrafficWeights"`
	} `json:"executionDetails"`
}

func (w *Workload) deploy(green *revision, config deploymentConfiguration, cancelled *sim.Signal) error {
	account := w.scheduler.account
	d := &Deployment{
		ARN: account.ARN("ecs", "service-deployment/"+w.Cluster+"/"+w.Name+"/"+account.Hex(21)), Status: "IN_PROGRESS",
		workload: w, blue: w.current, green: green, hooks: config.LifecycleHooks,
	}
	w.Deployments = append(w.Deployments, d)
	w.scheduler.deployments[d.ARN] = d
	green.unshifted = config.Strategy == "BLUE_GREEN"
	if config.Strategy != "BLUE_GREEN" {
		w.scale(green, true)
	} else if shifted, err := d.advance(config, &d.Alarm, cancelled); err != nil {
		d.rollBack(shifted)
		return fmt.Errorf("the ECS deployment was rolled back: %w", err)
	}
	w.current = green
	d.Stage = "CLEAN_UP"
	w.scale(d.blue, false)
	d.Status = "SUCCESSFUL"
	return nil
}

func (d *Deployment) advance(config deploymentConfiguration, stops ...*sim.Signal) (shifted bool, err error) {
	for _, stage := range []string{"PRE_SCALE_UP", "POST_SCALE_UP", trafficShift, "POST_PRODUCTION_TRAFFIC_SHIFT"} {
		if stage == "POST_SCALE_UP" {
			d.workload.scale(d.green, true)
		}
		shifted = shifted || stage == trafficShift
		if err = d.runStage(stage, d.green, stops); err != nil {
			return shifted, err
		}
	}
	d.green.unshifted = false
	for _, t := range d.workload.Running() {
		if t.revision == d.green && d.workload.scheduler.account.Switches.TasksRegisterAfterShift {
			d.workload.register(t, 80)
		}
	}
	d.Stage = "BAKE_TIME"
	minutes, _ := strconv.Atoi(config.BakeTimeInMinutes)
	if d.workload.scheduler.account.Wait(time.Duration(minutes)*time.Minute, stops...) {
		return true, errStopped
	}
	return true, nil
}

var errStopped = errors.New("it was stopped")

func (d *Deployment) rollBack(shifted bool) {
	outcome := "ROLLBACK_SUCCESSFUL"
	d.Status = "ROLLBACK_IN_PROGRESS"
	if shifted && d.blue != nil && d.runStage(trafficShift, d.blue, nil) != nil {
		outcome = "ROLLBACK_FAILED"
	}
	d.workload.scale(d.green, false)
	d.Status = outcome
	d.workload.scheduler.account.After(time.Minute, d.keepDesiredCount)
}

// keepDesiredCount brings the old revision to the count that the failed deployment asked for. The count belongs to the
// service, so it stays unless CloudFormation sets it back.
func (d *Deployment) keepDesiredCount() {
	w := d.workload
	if d.blue != nil && d == w.Deployments[len(w.Deployments)-1] {
		w.reconcile(d.blue)
	}
}

func (d *Deployment) runStage(stage string, winner *revision, stops []*sim.Signal) error {
	d.Stage = stage
	in := hookRequest{Stage: stage, ResourceARN: d.ARN}
	in.Details.Service = d.workload.ARN
	in.Details.Target = d.green.arn
	in.Details.Weights = map[string]int{}
	if stage == trafficShift {
		in.Details.Weights[d.green.arn], in.Details.Weights[cmp.Or(d.blue, d.green).arn] = 0, 0
		in.Details.Weights[winner.arn] = 100
	}
	c := d.workload.scheduler
	for _, hook := range d.hooks {
		// A hook whose code the sandbox does not have is taken to pass.
		if f, err := c.functions.Find(hook.HookTargetARN); err != nil || !c.functions.HasCode(f) || !slices.Contains(hook.LifecycleStages, stage) {
			continue
		}
		in.ExecutionID = c.account.UUID()
		in.HookDetails = hook.HookDetails
		if err := c.await(hook, in, d.Status == "ROLLBACK_IN_PROGRESS", stops); err != nil {
			d.HookFailures = append(d.HookFailures, HookFailure{c.account.Now(), err})
			return err
		}
	}
	return nil
}

// Deployments returns every deployment of the service, also if that was deleted or created again.
func (c *Scheduler) Deployments(serviceARN string) []*Deployment {
	return slices.DeleteFunc(slices.Collect(maps.Values(c.deployments)), func(d *Deployment) bool { return d.workload.ARN != serviceARN })
}

func (c *Scheduler) await(hook lifecycleHook, in hookRequest, rollback bool, stops []*sim.Signal) error {
	payload, _ := json.Marshal(in)
	for end := c.account.Now().Add(longestStage); c.account.Now().Before(end); {
		run, err := c.functions.Invoke(iam.NameOf(hook.RoleARN), hook.HookTargetARN, payload)
		if err != nil {
			return err
		}
		var out struct {
			HookStatus    string
			CallBackDelay int
		}
		_ = json.Unmarshal(run.Result, &out)
		switch {
		case out.HookStatus == "SUCCEEDED", out.HookStatus == "IN_PROGRESS" && rollback && c.account.Switches.RollbackIgnoresInProgress:
			return nil
		case out.HookStatus != "IN_PROGRESS":
			return fmt.Errorf("the lifecycle hook at %s answered %s", in.Stage, run.Result)
		case c.account.Wait(time.Duration(cmp.Or(out.CallBackDelay, 30))*time.Second, stops...):
			return errStopped
		}
	}
	return fmt.Errorf("the lifecycle hook at %s timed out", in.Stage)
}
