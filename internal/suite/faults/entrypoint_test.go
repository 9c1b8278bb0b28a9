package faults_test

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/drain/entrypoint"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/ecs"
	"stackhand/internal/sandbox/iam"
	"stackhand/internal/sandbox/servicediscovery"
	"stackhand/internal/suite/suitetest"
)

// entrypoints gives every stack a rolling service in Cloud Map, whose containers start through stackhand-drain.
type entrypoints struct {
	*simulation
	stops []*taskStop
}

// taskStop is what one container did on SIGTERM.
type taskStop struct {
	task *ecs.Task
	// left is when the task was seen to be out of Cloud Map, and signalled when its command got the signal.
	told, left, signalled time.Time
	log                   strings.Builder
}

const (
	entrypointCluster = "rolling"
	entrypointTTL     = 15 * time.Second
	// longestHold is the StopTimeout, less the five seconds that the command gets to exit.
	longestHold = 115 * time.Second
)

var (
	entrypointDeregistered = rarePath("the entrypoint took its task out of Cloud Map")
	entrypointHeld         = rarePath("the entrypoint could not deregister, and held the signal")
)

func newEntrypoints(s *simulation) part {
	p := &entrypoints{simulation: s}
	s.Scheduler.DeregistrationLag = pick(s, 0, 45*time.Second)
	others := s.Scheduler.Terminate
	s.Scheduler.Terminate = func(task *ecs.Task) {
		if task.Cluster == entrypointCluster {
			p.terminate(task)
		} else if others != nil {
			others(task)
		}
	}
	if s.Switches.DeregisterNeedsRecordSets {
		s.Tolerate(suitetest.Denied, "DrainTaskPolicy: route53:ChangeResourceRecordSets")
	}
	return p
}

func (p *entrypoints) draw(name string) (string, func(*suitetest.Stack)) {
	resources := fmt.Sprintf(`
  Rolling:
    Type: AWS::ECS::Service
    Properties:
      Cluster: %s
      TaskDefinition: !Ref RollingTask
      DesiredCount: %d
      ServiceRegistries: [{RegistryArn: !GetAtt RollingDiscovery.Arn}]
  RollingTask:
    Type: AWS::ECS::TaskDefinition
    Properties: {ContainerDefinitions: [{Name: app, Image: %s-%s, StopTimeout: 120, EntryPoint: [stackhand-drain]}]}
  RollingDiscovery:
    Type: AWS::ServiceDiscovery::Service
    Properties: {NamespaceId: ns-1, DnsConfig: {DnsRecords: [{Type: A, TTL: %.0f}]}, HealthCheckCustomConfig: {}}
`, entrypointCluster, pick(p.simulation, 1, 1, 2), name, pick(p.simulation, "a", "b"), entrypointTTL.Seconds())
	return resources, func(stack *suitetest.Stack) {
		registry := p.CloudMap.Registry(stack.Resource("RollingDiscovery").PhysicalID)
		for _, task := range p.Scheduler.Workload(stack.Resource("Rolling").PhysicalID).Running() {
			if registry.Instances[task.ID] == nil {
				p.t.Errorf("task %s of %s runs, and is not in Cloud Map", task.ID, stack.Name)
			}
		}
	}
}

// terminate runs the entrypoint's logic, with the exported policy as its rights.
func (p *entrypoints) terminate(task *ecs.Task) {
	stop := &taskStop{task: task, told: p.Now()}
	p.stops = append(p.stops, stop)
	service, registry := p.Scheduler.ServiceOf(task)
	p.Go(func() { p.awaitRemoval(stop, registry) })

	options, err := entrypoint.Parse([]string{"--stop-timeout", "120", "--", "app"})
	p.must(err)
	host := task.ID + ".metadata.test"
	p.Sites[host] = cloud.Site{Name: "metadata", Serve: func(*cloud.Call) (cloud.Response, error) {
		body, err := json.Marshal(map[string]string{"Cluster": task.Cluster, "TaskARN": task.ARN, "ServiceName": service.Name})
		return cloud.Response{Body: body}, err
	}}
	cfg := p.Config(iam.NameOf(p.CloudFormation.Export("stackhand-DrainTaskPolicy")))
	if !service.HasCredentials(task) {
		cfg.Credentials = aws.CredentialsProviderFunc(func(context.Context) (aws.Credentials, error) {
			return aws.Credentials{}, errors.New("the agent has no credentials for this task")
		})
	}
	drainer := entrypoint.Drainer{Options: options, MetadataURI: "http://" + host, Agent: p.Account, AWS: cfg, Clock: p.Sim, Log: &stop.log}
	drainer.Drain(context.Background())
	stop.signalled = p.Now()
}

func (p *entrypoints) awaitRemoval(stop *taskStop, registry *servicediscovery.Registry) {
	for registry.Instances[stop.task.ID] != nil {
		p.Pass(time.Second)
	}
	stop.left = p.Now()
}

func (p *entrypoints) verify() {
	for _, stop := range p.stops {
		if problem := p.problemOf(stop); problem != "" {
			p.t.Errorf("task %s, told to stop at %s, %s:\n%s", stop.task.ID, stop.told.Format(storyTime), problem, &stop.log)
		}
	}
}

// problemOf requires that the command is signalled in time, and not while a client can have the task's record.
func (p *entrypoints) problemOf(stop *taskStop) string {
	deregistered := strings.Contains(stop.log.String(), "has left Cloud Map")
	refused := p.Switches.DeregisterNeedsRecordSets || p.Switches.StoppingTaskLosesCredentials
	p.tookIf(deregistered, entrypointDeregistered)
	p.tookIf(strings.Contains(stop.log.String(), "could not deregister"), entrypointHeld)
	switch {
	case stop.signalled.IsZero() && p.met(stop, cloud.CrashBefore, cloud.CrashAfter):
		return "" // nothing drains a container that crashes
	case stop.signalled.IsZero() || stop.signalled.Sub(stop.told) > longestHold:
		return "left its command too little time to exit"
	case stop.signalled.Before(stop.left.Add(p.CloudMap.Propagation + entrypointTTL)):
		return "signalled its command while clients could have its record"
	case !deregistered && !refused && !p.met(stop, cloud.Hang, cloud.ResetBefore, cloud.ResetAfter, cloud.Throttle, cloud.ServerError):
		return "did not deregister itself"
	}
	return ""
}

// met reports whether an entrypoint's call had one of the faults while the task was stopping.
func (p *entrypoints) met(stop *taskStop, faults ...cloud.Fault) bool {
	return slices.ContainsFunc(p.Calls, func(c *cloud.Call) bool {
		own := strings.Contains(c.Principal, "DrainTaskPolicy") || c.Service == "metadata"
		return own && slices.Contains(faults, c.Fault) && !c.At.Before(stop.told) && c.At.Sub(stop.told) <= longestHold
	})
}
