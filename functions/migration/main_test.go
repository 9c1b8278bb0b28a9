package main

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

// initLine matches what GODEBUG=inittrace=1 prints for one package: https://pkg.go.dev/runtime#hdr-Environment_Variables
var initLine = regexp.MustCompile(`(?m)^init \S+ @.* (\d+) bytes, \d+ allocs$`)

// Every cold start pays for what the imported packages build before main. Bytes follow that time closely, and unlike
// time they do not depend on the machine's load. An SDK client that builds its tables at start-up adds 200 KB or more.
func TestImportsAllocateLittleBeforeMain(t *testing.T) {
	const budget = 1100 << 10
	command := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^$")
	command.Env = append(os.Environ(), "GODEBUG=inittrace=1")
	trace, err := command.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, trace)
	}
	var total int
	var largest []string
	for _, line := range initLine.FindAllStringSubmatch(string(trace), -1) {
		bytes, err := strconv.Atoi(line[1])
		if err != nil {
			t.Fatal(err)
		}
		total += bytes
		if bytes > 20<<10 {
			largest = append(largest, line[0])
		}
	}
	if total == 0 {
		t.Fatalf("the trace lists no packages:\n%s", trace)
	}
	if total > budget {
		t.Errorf("packages allocate %d KB before main, and the budget is %d KB. The largest:\n%s", total>>10, budget>>10, strings.Join(largest, "\n"))
	}
}
