package faults_test

import (
	"flag"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"stackhand/internal/sandbox/cloud"
)

// The flag cannot be called -trace, which go test takes for its own.
var traced = flag.Bool("details", false, "add templates, replies, faults and the functions' logs to the story of a failing seed")

const storyTime = "02 15:04:05.000"

type note struct {
	at   time.Time
	text string
}

// note adds a line to the story that a failing seed prints.
func (s *simulation) note(format string, args ...any) {
	s.notes = append(s.notes, note{s.Now(), "# " + fmt.Sprintf(format, args...)})
}

// trace adds a line that only -details prints.
func (s *simulation) trace(format string, args ...any) {
	if *traced {
		s.note(format, args...)
	}
}

func (s *simulation) tellStory(seed uint64) {
	if !s.t.Failed() {
		return
	}
	notes := slices.Clone(s.notes)
	for _, stack := range s.CloudFormation.Stacks[1:] {
		for _, e := range stack.Events {
			notes = append(notes, note{e.Time, fmt.Sprintf("%s %s %s %s", stack.Name, e.LogicalID, e.Status, e.Reason)})
		}
	}
	if *traced {
		notes = append(notes, s.details()...)
	}
	slices.SortStableFunc(notes, func(a, b note) int { return a.at.Truncate(time.Millisecond).Compare(b.at.Truncate(time.Millisecond)) })
	var story strings.Builder
	for _, n := range notes {
		fmt.Fprintf(&story, "%s %s\n", n.at.Format(storyTime), n.text)
	}
	replay := fmt.Sprintf("go test ./internal/suite/faults -run TestSimulation -first-seed %d -seeds 1 -details", seed)
	if *only != "" {
		replay += " -features " + *only
	}
	if *harsh {
		replay += " -harsh"
	}
	s.t.Logf("replay with: %s\n%s", replay, &story)
}

// boilerplate is what every log line has.
var boilerplate = regexp.MustCompile(`"(time|Install)":"[^"]*",|,"_aws":.*\]\}\]\}|arn:aws:\w+:[\w-]*:\d+:`)

func (s *simulation) details() []note {
	var notes []note
	for _, r := range s.CloudFormation.Requests {
		for _, reply := range r.Replies {
			notes = append(notes, note{reply.At, fmt.Sprintf("  reply to the %s of %s, sent %s: %s %s %v %s",
				r.Payload.RequestType, r.Payload.LogicalResourceID, r.Sent.Format(storyTime), reply.Status, reply.PhysicalResourceID, reply.Data, reply.Reason)})
		}
	}
	for _, c := range s.Calls {
		if c.Fault != cloud.NoFault && !s.wasDown(c.At, c.At, c.Service) {
			notes = append(notes, note{c.At, fmt.Sprintf("  fault: %s, %s by %s", c.Fault, c.Name(), c.Principal)})
		}
	}
	for _, task := range s.ECS.Tasks {
		notes = append(notes, note{task.Created, fmt.Sprintf("  task %s runs %v on %s until %s: %v",
			task.ID, task.Command, task.Image, task.Stopped.Format(storyTime), task.ExitCodes)})
	}
	for _, line := range s.Logs.Timeline() {
		notes = append(notes, note{line.At, "  log " + line.Group.Name + ": " + boilerplate.ReplaceAllString(line.Text, "")})
	}
	return notes
}
