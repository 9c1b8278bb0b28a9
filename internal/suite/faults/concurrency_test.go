package faults_test

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"stackhand/internal/sandbox/lambda"
	"stackhand/internal/suite/suitetest"
)

// The scale test of 500 functions is TestFiveHundredFunctionsStayUnderTheRateWithLinearCalls, in internal/resource/concurrency.

// concurrencyOf holds reserved concurrency under the function's name, and provisioned under name:qualifier.
func concurrencyOf(w *suitetest.World, prefix string) map[string]int {
	all := map[string]int{}
	for name, f := range w.Lambda.Functions {
		if !strings.HasPrefix(name, prefix) {
			continue
		}
		if f.Reserved != nil {
			all[name] = *f.Reserved
		}
		for qualifier, p := range f.Provisioned {
			all[name+":"+qualifier] = p.Requested
		}
	}
	return all
}

func noRecordsLeft(t *testing.T, w *suitetest.World, partitionPrefix string) {
	t.Helper()
	for _, item := range w.DynamoDB.Items(w.Table()) {
		if strings.HasPrefix(item["pk"].Text(), partitionPrefix) {
			t.Errorf("the ledger still has %s: %s", item["pk"].Text(), item["body"].B)
		}
	}
}

// liveConcurrency keeps only the first of the example's seven functions in the list, and sets its limit by hand on the way.
func liveConcurrency(t *testing.T, w *suitetest.World) {
	w.Lambda.Allocate = func(f *lambda.Function, qualifier string, _ int) string {
		f.Provisioned[qualifier].SettlesAt = w.Now().Add(time.Second) // fewer polls to sweep
		return ""
	}
	body, _, _ := strings.Cut(suitetest.Example(t, "concurrency/template.yaml"), "        - {FunctionName: !Ref Billing")
	body = strings.Replace(body, "  Api:\n", "  Api:\n    DeletionPolicy: Retain\n", 1)
	stack := w.Apply("service", body, nil)
	api := stack.Resource("Api").PhysicalID
	same(t, "after the create", map[string]int{api: 10, api + ":live": 2}, concurrencyOf(w, ""))
	w.Apply("service", body, suitetest.Params{"Limit": "20"})
	same(t, "after the update", map[string]int{api: 20, api + ":live": 2}, concurrencyOf(w, ""))
	w.Lambda.Functions[api].Reserved = new(3)
	w.Break("Last", 0)
	w.RollsBack("service", body+"  Last: {Type: AWS::SNS::Topic, DependsOn: Concurrency}\n", suitetest.Params{"Limit": "30"})
	same(t, "after the rollback", map[string]int{api: 3, api + ":live": 2}, concurrencyOf(w, ""))
	w.Destroy(stack)
	same(t, "after the delete", map[string]int{api: 3}, concurrencyOf(w, ""))
	noRecordsLeft(t, w, "function#")
}

// concurrency has each stack set two functions that outlive it, from either of two resources, and one that all stacks set.
type concurrency struct {
	*simulation
	baseline map[string]int
}

func newConcurrency(s *simulation) part {
	for _, name := range []string{"limited-alpha-a", "limited-alpha-b", "limited-beta-a", "limited-beta-b", "limited-common", "limited-foreign"} {
		f := s.Lambda.Add(s.Region, name)
		f.Tags["stackhand:shared-with"] = "any"
		s.Lambda.Publish(f)
		f.Aliases["live"] = "1"
		f.Reserved = pick(s, nil, new(7))
		if s.chance(30) {
			f.Provisioned["live"] = &lambda.Provisioned{Requested: 1}
		}
	}
	return concurrency{s, concurrencyOf(s.World, "limited-")}
}

func (p concurrency) draw(name string) (string, func(*suitetest.Stack)) {
	prefix := "limited-" + name
	want := maps.Clone(p.baseline)
	maps.DeleteFunc(want, func(key string, _ int) bool { return !strings.HasPrefix(key, prefix) })
	var lists [2]string
	for _, function := range []string{prefix + "-a", prefix + "-b"} {
		entry := "FunctionName: " + function
		if p.chance(70) {
			want[function] = pick(p.simulation, 5, 10, 20)
			entry += fmt.Sprintf(", ReservedConcurrentExecutions: %d", want[function])
		}
		if p.chance(30) {
			want[function+":live"] = pick(p.simulation, 2, 4)
			entry += fmt.Sprintf(", ProvisionedConcurrency: [{Qualifier: live, ProvisionedConcurrentExecutions: %d}]", want[function+":live"])
		}
		lists[pick(p.simulation, 0, 0, 1)] += "{" + entry + "},"
	}
	if p.chance(50) {
		lists[0] += fmt.Sprintf("{FunctionName: limited-common, ReservedConcurrentExecutions: %d}", pick(p.simulation, 11, 12))
	}
	var resources string
	for i, id := range []string{pick(p.simulation, "Limits", "Limits", "Caps"), "MoreLimits"} {
		if lists[i] != "" || p.chance(50) {
			resources += fmt.Sprintf("  %s:\n    Type: Custom::SequencedConcurrency\n"+
				"    Properties: {ServiceToken: !ImportValue stackhand-ConcurrencyToken, Functions: [%s]}\n", id, lists[i])
		}
	}
	return resources, func(stack *suitetest.Stack) {
		live := concurrencyOf(p.World, prefix)
		keepsChange := func(id string) bool { return p.failedOnItsWayBack(stack, id) }
		if maps.Equal(want, live) || !slices.ContainsFunc([]string{"Limits", "Caps", "MoreLimits"}, keepsChange) {
			same(p.t, "the concurrency of stack "+name, want, live)
		}
	}
}

func (p concurrency) verify() {
	if p.deleteWithheld() {
		return
	}
	same(p.t, "concurrency", p.baseline, concurrencyOf(p.World, "limited-"))
	noRecordsLeft(p.t, p.World, "function#")
}
