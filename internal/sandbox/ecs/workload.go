package ecs

import (
	"cmp"
	"slices"
	"strconv"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/servicediscovery"
	"stackhand/internal/sandbox/sim"
)

// Scheduler runs the ECS services that register with one of the sandbox's Cloud Map services. Any other is inert.
// Their tasks follow no Script, and are not among Service.Tasks.
type Scheduler struct {
	// StartTime is from a task's launch to its registration, and again from there until it is healthy.
	StartTime time.Duration
	// DeregistrationLag is how long after SIGTERM ECS begins to deregister a task.
	DeregistrationLag time.Duration
	// Start, if set, is a task's container starting, and returns its port. Terminate, if set, is the container
	// getting SIGTERM, and returns once it no longer answers. Both may wait.
	Start     func(*Task) (port int)
	Terminate func(*Task)

	ecs         *Service
	account     *cloud.Account
	functions   *lambda.Service
	cloudMap    *servicediscovery.Service
	workloads   map[string]*Workload
	revisions   map[string]*revision
	deployments map[string]*Deployment
}

// Workload is one ECS service.
type Workload struct {
	ARN, Name, Cluster string
	Desired            int
	// Tasks and Deployments hold all that it ever had, in order.
	Tasks       []*Task
	Deployments []*Deployment

	scheduler *Scheduler
	current   *revision
	changed   *sim.Signal
}

type revision struct {
	arn, id    string
	workload   *Workload
	definition *Definition
	registry   *servicediscovery.Registry
	// active is true while ECS keeps it at the desired count.
	active bool
	// unshifted is true from the start of its blue/green deployment until the traffic has shifted.
	unshifted bool
}

type serviceProperties struct {
	ServiceName, Cluster, TaskDefinition, DesiredCount string
	ServiceRegistries                                  []struct{ RegistryARN string }
	DeploymentConfiguration                            deploymentConfiguration
}

// NewScheduler adds services to ECS.
func NewScheduler(s *Service, functions *lambda.Service, cloudMap *servicediscovery.Service) *Scheduler {
	c := &Scheduler{
		StartTime: 10 * time.Second, ecs: s, account: s.account, functions: functions, cloudMap: cloudMap,
		workloads: map[string]*Workload{}, revisions: map[string]*revision{}, deployments: map[string]*Deployment{},
	}
	c.addAPI()
	s.account.Types["AWS::ECS::Service"] = cloud.ResourceType{Create: c.create, Update: c.update, Delete: c.remove}
	return c
}

// Workload returns the service with the ARN, or nil if it is inert.
func (c *Scheduler) Workload(arn string) *Workload { return c.workloads[arn] }

// ServiceOf returns the service that started a task, and the Cloud Map service that it registers with.
func (c *Scheduler) ServiceOf(t *Task) (*Workload, *servicediscovery.Registry) {
	return t.revision.workload, t.revision.registry
}

func (c *Scheduler) create(r *cloud.Resource) error {
	name, _ := r.Properties["ServiceName"].(string)
	cluster, _ := r.Properties["Cluster"].(string)
	name = c.account.NameFor(r, name)
	r.PhysicalID = c.account.ARN("ecs", "service/"+clusterName(cluster)+"/"+name)
	r.Attributes = map[string]string{"Name": name, "ServiceArn": r.PhysicalID}
	return c.update(r, nil)
}

func (c *Scheduler) update(r, _ *cloud.Resource) error {
	var p serviceProperties
	if readable := r.Decode(&p) == nil; !readable || len(p.ServiceRegistries) == 0 {
		return c.remove(r)
	}
	definition, _ := c.ecs.Definition(p.TaskDefinition)
	registry := c.cloudMap.Registry(p.ServiceRegistries[0].RegistryARN)
	if definition == nil || registry == nil {
		return c.remove(r)
	}
	if c.account.Switches.BlueGreenRefusesRegistries && p.DeploymentConfiguration.Strategy == "BLUE_GREEN" {
		return cloud.Errorf("InvalidParameterException", "The BLUE_GREEN deployment strategy does not support service registries.")
	}
	w := c.workloads[r.PhysicalID]
	if w == nil {
		w = &Workload{ARN: r.PhysicalID, Name: r.Attributes["Name"], Cluster: clusterName(p.Cluster), Desired: 1, scheduler: c, changed: new(sim.Signal)}
		c.workloads[w.ARN] = w
		c.ecs.AddCluster(w.Cluster)
	}
	if desired, err := strconv.Atoi(p.DesiredCount); err == nil {
		w.Desired = desired
	}
	if w.current != nil && w.current.definition == definition && w.current.registry == registry {
		w.scale(w.current, true)
		return nil
	}
	next := &revision{id: strconv.Itoa(1e9 + len(w.Deployments)), workload: w, definition: definition, registry: registry}
	next.arn = c.account.ARN("ecs", "service-revision/"+w.Cluster+"/"+w.Name+"/"+next.id)
	c.revisions[next.arn] = next
	return w.deploy(next, p.DeploymentConfiguration, r.Cancelled)
}

func (c *Scheduler) remove(r *cloud.Resource) error {
	if w := c.workloads[r.PhysicalID]; w != nil {
		w.scale(w.current, false)
		delete(c.workloads, w.ARN)
	}
	return nil
}

// Answers reports whether the task with the id takes requests.
func (w *Workload) Answers(id string) bool {
	return slices.ContainsFunc(w.Tasks, func(t *Task) bool { return t.ID == id && t.answers })
}

// HasCredentials reports whether the task can still use its role.
func (w *Workload) HasCredentials(t *Task) bool {
	return !t.told.Fired() || !w.scheduler.account.Switches.StoppingTaskLosesCredentials
}

// Running returns the tasks that have not been told to stop.
func (w *Workload) Running() []*Task {
	return slices.DeleteFunc(slices.Clone(w.Tasks), func(t *Task) bool { return t.told.Fired() })
}

// scale brings a revision to the desired count or to nothing, and waits until it is steady.
func (w *Workload) scale(v *revision, active bool) {
	if v == nil {
		return
	}
	v.active = active
	w.reconcile(v)
	for slices.ContainsFunc(w.Tasks, func(t *Task) bool {
		return t.revision == v && t.Stopped.IsZero() && (t.told.Fired() || !t.healthy)
	}) {
		w.scheduler.account.Wait(sim.Forever, w.changed)
	}
}

func (w *Workload) reconcile(v *revision) {
	wanted := 0
	if v.active {
		wanted = w.Desired
	}
	for _, t := range w.Running() {
		if t.revision != v {
			continue
		}
		if wanted--; wanted < 0 {
			w.scheduler.ecs.Stop(t, "ServiceSchedulerInitiated", "Scaling activity initiated by deployment")
		}
	}
	for range wanted {
		w.launch(v)
	}
}

func (w *Workload) launch(v *revision) {
	c := w.scheduler
	t := &Task{
		ID: c.account.Hex(32), Cluster: w.Cluster, Definition: v.definition, StartedBy: "ecs-svc/" + v.id,
		Image: v.definition.Containers[0].Image, Created: c.account.Now(), LastStatus: "PROVISIONING", revision: v,
	}
	t.ARN = c.account.ARN("ecs", "task/"+t.Cluster+"/"+t.ID)
	w.Tasks = append(w.Tasks, t)
	c.ecs.byARN[t.ARN] = t
	c.account.Go(func() {
		w.bringUp(t)
		c.account.Wait(sim.Forever, &t.told)
		w.reconcile(v)
		w.takeDown(t)
	})
}

func (w *Workload) bringUp(t *Task) {
	c := w.scheduler
	c.account.Pass(c.StartTime)
	port := 0
	if c.Start != nil {
		port = c.Start(t)
	}
	t.LastStatus = "RUNNING"
	t.answers = true
	if !t.revision.unshifted || !c.account.Switches.TasksRegisterAfterShift {
		w.register(t, cmp.Or(port, 80))
	}
	c.account.Pass(c.StartTime)
	t.revision.registry.SetHealth(w.instanceID(t), true)
	t.healthy = true
	w.announce()
}

func (w *Workload) instanceID(t *Task) string {
	if w.scheduler.account.Switches.InstanceIDDiffers {
		return "i-" + t.ID[:17]
	}
	return t.ID
}

func (w *Workload) register(t *Task, port int) {
	account := w.scheduler.account
	registry := t.revision.registry
	id := w.instanceID(t)
	registry.Put(id, map[string]string{
		"AWS_INSTANCE_IPV4": "192.0.2." + strconv.Itoa(1+slices.Index(w.Tasks, t)%254), "AWS_INSTANCE_PORT": strconv.Itoa(port),
		"AWS_INIT_HEALTH_STATUS": "UNHEALTHY", "ECS_CLUSTER_NAME": w.Cluster, "ECS_SERVICE_NAME": w.Name,
	})
	registry.SetHealth(id, t.healthy)
	registry.Instances[id].Deregistered = func() {
		if account.Switches.ECSRegistersTasksAgain && !account.Wait(time.Minute, &t.told) {
			w.register(t, port)
		}
	}
}

func (w *Workload) deregister(t *Task) {
	id := w.instanceID(t)
	instance := t.revision.registry.Instances[id]
	registeredByOthers := instance != nil && instance.Deregistered == nil
	if !registeredByOthers || !w.scheduler.account.Switches.RestoredInstanceOutlivesTask {
		t.revision.registry.Deregister(id)
	}
}

// takeDown does what users complain of: SIGTERM does not wait for the deregistration, let alone for the TTL.
func (w *Workload) takeDown(t *Task) {
	c := w.scheduler
	deregistration := c.account.After(c.DeregistrationLag, func() { w.deregister(t) })
	if c.Terminate != nil {
		seconds := t.Definition.Containers[0].StopTimeout.value()
		container := c.account.Go(func() { c.Terminate(t) })
		c.account.Wait(cmp.Or(time.Duration(seconds)*time.Second, stopTimeout), &container.Ended)
		c.account.Kill(container)
	}
	t.answers = false
	c.account.Wait(sim.Forever, &deregistration.Ended)
	t.LastStatus = "STOPPED"
	t.Stopped = c.account.Now()
	c.ecs.publishStatus(t, "service:"+w.Name)
	w.announce()
}

func (w *Workload) announce() {
	w.scheduler.account.Fire(w.changed)
	w.changed = new(sim.Signal)
}
