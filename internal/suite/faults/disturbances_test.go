package faults_test

import (
	"slices"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/sandbox/events"
	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/sandbox/sfn"
)

// commonServices can have an outage in any history. The ledger is listed twice, because most depends on it.
var commonServices = []string{
	"dynamodb", "dynamodb", "states", "cloudformation", "lambda", "sqs", cloud.Replies, cloud.LambdaQuota, cloud.StateTransitions,
}

// commonSwitches are the sandbox's switches that every feature survives.
var commonSwitches = []string{
	"rollback-stack-unlinked", "failed-custom-resource-rolled-back", "stack-reads-lag", "cleanup-moves-last-updated-time",
	"template-lags-update", "dependants-start-early", "replaced-resource-updated-back", "replacement-listed-late",
}

var (
	outagePaths      = map[string]*path{}
	switchPaths      = map[string]*path{}
	eventLost        = rarePath("EventBridge lost an event")
	machineCallFault = rarePath("a state machine's own call failed")
)

func init() {
	services := slices.Clone(commonServices)
	switches := slices.Clone(commonSwitches)
	for _, f := range slices.Concat(features, addOns) {
		services = append(services, f.services...)
		switches = append(switches, f.switches...)
	}
	for _, service := range slices.Compact(slices.Sorted(slices.Values(services))) {
		outagePaths[service] = rarePath("outage: " + service)
	}
	for _, name := range slices.Compact(slices.Sorted(slices.Values(switches))) {
		switchPaths[name] = rarePath("switch: " + name)
	}
}

// troubleChance is chance, but twice as likely under -harsh.
func (s *simulation) troubleChance(percent int) bool {
	if *harsh {
		percent *= 2
	}
	return s.chance(percent)
}

// disturb draws how unkind AWS is in this history.
func (s *simulation) disturb() {
	s.CloudFormation.Trouble = s.breakResource
	s.disturbDeliveries()
	s.disturbCalls()
	if s.troubleChance(30) {
		s.disturbMachineCalls()
	}
	if s.troubleChance(30) {
		s.disturbEvents()
	}
	if s.troubleChance(30) {
		s.makeReadsStale()
	}
	if s.troubleChance(30) {
		s.flipSwitches()
	}
	if s.troubleChance(45) {
		s.planOutages()
	}
}

// disturbDeliveries repeats and delays asynchronous invocations, and so reorders them.
func (s *simulation) disturbDeliveries() {
	s.Lambda.Deliveries = func(*lambda.Function, []byte) []time.Duration {
		delays := []time.Duration{pick(s, 0, 0, 0, s.within(5*time.Second), s.within(time.Minute))}
		for s.chance(15) {
			delays = append(delays, pick(s, 0, s.within(5*time.Second), s.within(4*time.Minute)))
		}
		return delays
	}
}

func (s *simulation) disturbCalls() {
	perMille := pick(s, 0, 5, 30)
	if *harsh && perMille == 0 {
		perMille = 30
	}
	s.note("%d calls in 1,000 fail", perMille)
	faults := append([]cloud.Fault{cloud.Hang, cloud.ResetBefore}, sweptFaults...)
	s.Intercept(func(c *cloud.Call) cloud.Fault {
		if !ours(c) || s.random.IntN(1000) >= perMille {
			return cloud.NoFault
		}
		return pick(s, faults...)
	})
}

func (s *simulation) disturbMachineCalls() {
	s.StepFunctions.InterceptInvoke = func(e *sfn.Execution, function string) sfn.InvokeFault {
		if !s.chance(5) {
			return sfn.NoInvokeFault
		}
		fault := pick(s, sfn.InvokeNotMade, sfn.InvokeResultLost, sfn.InvokeThrottled)
		s.took(machineCallFault)
		s.trace("execution %s calls %s: %s", e.Name, function, fault)
		if fault != sfn.InvokeThrottled && !strings.Contains(function, s.Install.Name+"-") {
			s.lostCalls = append(s.lostCalls, s.Now())
		}
		return fault
	}
}

// toleratedLateness is how late a run of the reconciler can be without harm.
const toleratedLateness = 90 * time.Second

func (s *simulation) noteMissedRun(e events.Event) {
	if e.Source == "aws.events" {
		s.missedRuns = append(s.missedRuns, s.Now())
	}
}

// disturbEvents delays, repeats and loses EventBridge's events, those of the reconciler's schedule too.
func (s *simulation) disturbEvents() {
	s.Events.Delays = func(e events.Event) []time.Duration {
		draw := s.random.IntN(10)
		switch draw {
		case 0:
			s.took(eventLost)
			s.note("EventBridge loses %s: %.400s", e.DetailType, e.Detail)
			s.lostEvents = append(s.lostEvents, e)
			s.noteMissedRun(e)
			return nil
		case 1:
			delay := s.within(10 * time.Minute)
			s.note("EventBridge delays %s by %s: %.400s", e.DetailType, delay, e.Detail)
			if delay > toleratedLateness {
				s.noteMissedRun(e)
			}
			return []time.Duration{delay}
		case 2:
			return []time.Duration{0, s.within(10 * time.Minute)}
		default:
			return []time.Duration{0}
		}
	}
}

func (s *simulation) makeReadsStale() {
	s.CloudFormation.StaleReads = cloudformation.StaleReads{Share: pick(s, 0.1, 0.5, 1), MaxLag: pick(s, 2*time.Second, 10*time.Second, time.Minute)}
	s.note("reads are stale: %+v", s.CloudFormation.StaleReads)
}

func (s *simulation) flipSwitches() {
	names := slices.Clone(commonSwitches)
	for _, p := range s.parts {
		names = append(names, p.switches...)
	}
	for _, name := range names {
		// A write that was refused and took effect shows only in the next read, so that read has to be current.
		if !s.troubleChance(25) || name == "throttled-update-writes" && s.Switches.StaleIPSetReads {
			continue
		}
		s.turnOn(name)
	}
}

func (s *simulation) turnOn(name string) {
	if err := s.Switches.Set(name, true); err != nil {
		s.t.Fatal(err)
	}
	s.took(switchPaths[name])
	s.note("switch %s is on", name)
}

type outage struct {
	service     string
	from, until time.Time
}

// planOutages starts each outage soon after a stack event, so that it meets work in progress.
func (s *simulation) planOutages() {
	left := pick(s, 1, 1, 2)
	if *harsh {
		left = 2
	}
	s.CloudFormation.Watchers = append(s.CloudFormation.Watchers, func(e cloudformation.Event) {
		isMilestone := e.PhysicalID == e.Stack.ID || strings.HasPrefix(e.Type, "Custom::") && strings.HasSuffix(e.Status, "_IN_PROGRESS")
		if left > 0 && isMilestone && s.chance(8) {
			left--
			s.startOutage()
		}
	})
}

func (s *simulation) startOutage() {
	services := slices.Clone(commonServices)
	for _, p := range s.parts {
		services = append(services, p.services...)
	}
	o := cloud.Outage{
		Service: pick(s, services...),
		After:   pick(s, 0, s.within(3*time.Second), s.within(40*time.Second)),
		For:     time.Minute + s.within(pick(s, 9*time.Minute, 9*time.Minute, 89*time.Minute)),
		Fault:   pick(s, cloud.ServerError, cloud.Throttle, cloud.Hang, cloud.ResetBefore),
	}
	until := s.AddOutage(o)
	s.outages = append(s.outages, outage{o.Service, until.Add(-o.For), until})
	s.took(outagePaths[o.Service])
	s.note("%s is down (%s) from %s until %s", o.Service, o.Fault, until.Add(-o.For).Format(storyTime), until.Format(storyTime))
	// The account is not idle until then.
	s.After(o.After+o.For, func() {})
}

func (s *simulation) awaitEndOfOutages() {
	for _, o := range s.outages {
		s.Pass(max(o.until.Sub(s.Now()), 0))
	}
}

// wasDown reports whether one of the services had an outage at any moment between the two. No service means any.
func (s *simulation) wasDown(from, until time.Time, services ...string) bool {
	return slices.ContainsFunc(s.outages, func(o outage) bool {
		return (len(services) == 0 || slices.Contains(services, o.service)) && !o.from.After(until) && !o.until.Before(from)
	})
}
