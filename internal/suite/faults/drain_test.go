package faults_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/servicediscovery"
	"stackhand/internal/sandbox/sim"
	"stackhand/internal/suite/suitetest"
)

const (
	deregisterInstance = "servicediscovery:DeregisterInstance"
	foreignInstance    = "on-premises"
	// registeredAgain is in the alarm that the reconciler raises when it finishes the work of a hook that was killed.
	registeredAgain = "They are being registered again"
)

// serves checks that so many tasks of the image run, and that Cloud Map has just those, healthy, and the others.
func serves(t *testing.T, service *ecs.Workload, registry *servicediscovery.Registry, image string, count int, others ...string) {
	t.Helper()
	same(t, "running tasks", count, len(service.Running()))
	for _, task := range service.Running() {
		if instance := registry.Instances[task.ID]; task.Image != image || instance == nil || !instance.Healthy {
			t.Errorf("want %s, healthy in Cloud Map, but task %s runs %s and has instance %+v", image, task.ID, task.Image, instance)
		}
		others = append(others, task.ID)
	}
	same(t, "instances", slices.Sorted(slices.Values(others)), slices.Sorted(maps.Keys(registry.Instances)))
}

// liveDrain allows for what no hook can prevent: ECS gives up a deployment, or its rollback, when the hook crashes.
// The tasks that stay must be in Cloud Map all the same.
func liveDrain(t *testing.T, w *suitetest.World) {
	body := strings.NewReplacer("TTL: 300", "TTL: 55", `"DrainSeconds": 30`, `"DrainSeconds": 0`).Replace(suitetest.Example(t, "drain/template.yaml"))
	release := func(image string) *suitetest.Stack {
		stack := w.Start("shop", body, suitetest.Params{"Image": image, "Vpc": "vpc-1", "Subnets": "subnet-1"})
		w.Wait(sim.Forever, stack.Settled)
		return stack
	}
	crashed := func() bool { return killed(w, "drain") }
	stack := release("one")
	if crashed() {
		w.Destroy(w.Finish(stack, "ROLLBACK_COMPLETE"))
		stack = release("one")
	}
	w.Finish(stack, "CREATE_COMPLETE")
	service, registry := w.Scheduler.Workload(stack.Resource("Service").PhysicalID), w.CloudMap.Registry(stack.Resource("Discovery").PhysicalID)
	registry.Put(foreignInstance, map[string]string{"AWS_INIT_HEALTH_STATUS": "UNHEALTHY"})
	w.Pass(time.Minute)
	traffic := registry.StartTraffic(service.Answers)
	defer traffic.Stop()

	if release("two"); !stack.Succeeded() && crashed() {
		serves(t, service, registry, "one", 1, foreignInstance)
		release("two")
	}
	w.Finish(stack, "UPDATE_COMPLETE")
	serves(t, service, registry, "two", 1, foreignInstance)

	old := service.Running()[0]
	alarm := w.Go(func() {
		for registry.Instances[old.ID] != nil {
			w.Pass(time.Second)
		}
		w.Fire(&service.Deployments[len(service.Deployments)-1].Alarm)
	})
	w.Finish(release("three"), "UPDATE_ROLLBACK_COMPLETE")
	w.Kill(alarm)
	if service.Deployments[len(service.Deployments)-1].Status == "ROLLBACK_FAILED" && crashed() {
		w.Tolerate("DrainFailed", registeredAgain)
		w.Pass(4 * time.Minute)
	} else {
		w.Pass(time.Minute)
		same(t, "dropped requests", 0, traffic.Dropped)
	}
	serves(t, service, registry, "two", 1, foreignInstance)
	registry.Deregister(foreignInstance)
	w.Destroy(stack)
}

// drains gives every stack a blue/green service in Cloud Map.
type drains struct {
	*simulation
	ttl time.Duration
	// registries holds every Cloud Map service that was seen.
	registries map[*servicediscovery.Registry]bool
}

var serviceIDs = []string{"Api", "Api", "Api", "Web"}

func newDrains(s *simulation) part {
	d := drains{s, pick(s, 10*time.Second, time.Minute), map[*servicediscovery.Registry]bool{}}
	s.CloudMap.OperationTime = pick(s, time.Second, 3*time.Second, 40*time.Second)
	s.Scheduler.Terminate = d.checkDrained
	// Random faults hardly ever kill the hook while it puts tasks back, which is what the reconciler is for.
	if d.ttl == time.Minute {
		s.Inject("servicediscovery:RegisterInstance", cloud.CrashBefore, 1)
	}
	s.expect(func(f failure) bool { return f.says("the ECS deployment was rolled back: it was stopped") }) // by a cancel
	s.excuse(drainHeld, d.dueToLongOutage)
	s.excuse(hookLost, d.dueToLostHook)
	return d
}

func (d drains) draw(name string) (string, func(*suitetest.Stack)) {
	if d.chance(15) {
		return "", func(*suitetest.Stack) {}
	}
	id := pick(d.simulation, serviceIDs...)
	image := pick(d.simulation, "a", "b", "c")
	count := pick(d.simulation, 1, 1, 2, 3)
	resources := fmt.Sprintf(`
  %s:
    Type: AWS::ECS::Service
    Properties:
      ServiceName: %[6]s-%[1]s
      Cluster: drained
      TaskDefinition: !Ref ServiceTask
      DesiredCount: %[2]d
      ServiceRegistries: [{RegistryArn: !GetAtt Discovery.Arn}]
      DeploymentConfiguration:
        Strategy: BLUE_GREEN
        LifecycleHooks:
          - HookTargetArn: !ImportValue stackhand-DrainHook
            RoleArn: !ImportValue stackhand-DrainHookRole
            LifecycleStages: [PRODUCTION_TRAFFIC_SHIFT]
            HookDetails: {DrainSeconds: %d}
  ServiceTask: {Type: AWS::ECS::TaskDefinition, Properties: {ContainerDefinitions: [{Name: app, Image: %s}]}}
  Discovery:
    Type: AWS::ServiceDiscovery::Service
    Properties: {NamespaceId: ns-1, DnsConfig: {DnsRecords: [{Type: A, TTL: %.0f}]}, HealthCheckCustomConfig: {}}
`, id, count, pick(d.simulation, 0, 30), image, d.ttl.Seconds(), name)
	return resources, func(stack *suitetest.Stack) {
		registry := d.CloudMap.Registry(stack.Resource("Discovery").PhysicalID)
		d.registries[registry] = true
		d.checkService(d.Scheduler.Workload(stack.Resource(id).PhysicalID), registry, image, count)
	}
}

var (
	hookLost        = promiseLimit("An ECS deployment fails if the drain hook is killed or cannot be invoked")
	drainHeld       = promiseLimit("An outage that holds a drain for 15 minutes raises an alarm")
	tasksRegistered = rarePath("the reconciler registered a service's tasks again")
)

// dueToLostHook accepts a deployment that ECS gave up for want of the hook's response, and the reconciler's repair.
func (d drains) dueToLostHook(f failure) bool {
	if f.kind == failedResource {
		return f.says("the ECS deployment was rolled back") && isLostHook(f)
	}
	repaired := f.kind == "DrainFailed" && f.says(registeredAgain) &&
		slices.ContainsFunc(d.Scheduler.Deployments(f.service), func(deployment *ecs.Deployment) bool { return hookWasLost(deployment, f.at) })
	d.tookIf(repaired, tasksRegistered)
	return repaired
}

// hookWasLost reports whether, by then, ECS had given up on the hook because it was killed or could not be invoked.
func hookWasLost(deployment *ecs.Deployment, by time.Time) bool {
	return slices.ContainsFunc(deployment.HookFailures, func(failed ecs.HookFailure) bool {
		return !failed.At.After(by) && isLostHook(failure{reason: failed.Err.Error()})
	})
}

func isLostHook(f failure) bool { return f.says("Runtime.ExitError") || f.says("Rate Exceeded") }

// dueToLongOutage accepts the alarms of a drain that an outage has held for 15 minutes, and of the repair that follows it.
func (d drains) dueToLongOutage(f failure) bool {
	isHeld := func(f failure) bool {
		return f.kind == "DrainFailed" && f.says("an error that keeps coming back") &&
			d.wasDown(f.at.Add(-time.Minute), f.at) && d.wasDown(f.at.Add(-15*time.Minute), f.at.Add(-14*time.Minute))
	}
	return isHeld(f) || f.says(registeredAgain) && slices.ContainsFunc(d.alarms(), func(earlier failure) bool {
		return earlier.service == f.service && earlier.at.Before(f.at) && isHeld(earlier)
	})
}

// checkService checks that a service runs what its template says. After a failed deployment of which CloudFormation
// knows nothing, as in express mode, whatever does run must still be in Cloud Map.
func (d drains) checkService(service *ecs.Workload, registry *servicediscovery.Registry, image string, count int) {
	last := service.Deployments[len(service.Deployments)-1]
	running := service.Running()
	drifted := len(running) == 0 || running[0].Image != image
	// A cancel also stops a deployment that express mode has counted as complete.
	cancelled := last.Status == "ROLLBACK_SUCCESSFUL" && d.taken[expressMode] && d.taken[updateCancelled]
	if drifted && last.Status != "SUCCESSFUL" && (cancelled || hookWasLost(last, d.Now())) {
		d.tookIf(!cancelled, hookLost)
		count = len(running)
		for _, task := range running {
			image = task.Image
		}
	}
	serves(d.t, service, registry, image, count)
}

// checkDrained requires that a task which a deployment replaces was deregistered at least a TTL ago.
func (d drains) checkDrained(task *ecs.Task) {
	for _, name := range stackNames {
		for _, id := range slices.Compact(slices.Clone(serviceIDs)) {
			service := d.Scheduler.Workload(d.ARN("ecs", "service/drained/"+name+"-"+id))
			if service == nil || !slices.Contains(service.Tasks, task) {
				continue
			}
			last := service.Deployments[len(service.Deployments)-1]
			if last.Status == "IN_PROGRESS" && last.Stage == "CLEAN_UP" && !d.deregisteredBy(task, d.Now().Add(-d.ttl)) {
				d.t.Errorf("task %s of %s was stopped at %s, while clients could have its record", task.ID, service.Name, d.Now())
			}
		}
	}
}

func (d drains) deregisteredBy(task *ecs.Task, deadline time.Time) bool {
	for _, c := range slices.Backward(d.Calls) {
		if strings.HasSuffix(c.Name(), "egisterInstance") && c.Fault.LetsCallThrough() && bytes.Contains(c.Body, []byte(task.ID)) {
			return c.Name() == deregisterInstance && c.At.Before(deadline)
		}
	}
	return false
}

func (d drains) verify() {
	if d.deleteWithheld() {
		return
	}
	for registry := range d.registries {
		if len(registry.Instances) > 0 || d.CloudMap.Registry(registry.ID) != nil {
			d.t.Errorf("Cloud Map service %s is left, with %d instances", registry.ID, len(registry.Instances))
		}
	}
}
