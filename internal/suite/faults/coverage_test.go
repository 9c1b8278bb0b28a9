package faults_test

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"strings"
	"sync"
	"testing"
)

// A path is something that only some histories do. A run counts the seeds that take each.
type path struct {
	name string
	// isLimit is true for a limit of the promises, which no history has to meet.
	isLimit bool
	// leastShare is the percentage of seeds that must take it in a full run.
	leastShare int
}

var paths []*path

// rarePath declares a path that a full run must take.
func rarePath(name string) *path { return declare(path{name: name}) }

// promiseLimit declares a limit, by the words that begin its row under "Where the promises end" in docs/reliability.md.
func promiseLimit(name string) *path { return declare(path{name: name, isLimit: true}) }

func declare(p path) *path {
	paths = append(paths, &p)
	return &p
}

func (s *simulation) took(p *path) { s.taken[p] = true }

func (s *simulation) tookIf(condition bool, p *path) {
	if condition {
		s.took(p)
	}
}

// fullRun is the number of seeds from which every rare path is expected.
const fullRun = 1000

var (
	tally     = flag.String("tally", "", "a file that adds up the paths of a run that is split over several processes")
	tallySize = flag.Int("tally-seeds", 0, "how many seeds that run has in all")
)

type coverage struct {
	mutex sync.Mutex
	Seeds int
	// Taken is keyed by a path's name.
	Taken map[string]int
}

func (c *coverage) add(taken map[*path]bool) {
	c.mutex.Lock()
	defer c.mutex.Unlock()
	c.Seeds++
	for p := range taken {
		c.Taken[p.name]++
	}
}

// loadCoverage returns the counts of the run's earlier processes.
func loadCoverage(t *testing.T) *coverage {
	c := &coverage{Taken: map[string]int{}}
	if *tally == "" {
		return c
	}
	saved, err := os.ReadFile(*tally)
	if err == nil && len(saved) > 0 {
		err = json.Unmarshal(saved, c)
	}
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *coverage) save(t *testing.T) {
	saved, err := json.Marshal(c)
	if err == nil {
		err = os.WriteFile(*tally, saved, 0o600)
	}
	if err != nil {
		t.Fatal(err)
	}
}

// report judges the whole run, because the rarest paths are missing from many a thousand seeds by chance.
func (c *coverage) report(t *testing.T) {
	if c.Seeds < *tallySize {
		c.save(t)
		return
	}
	var rare, limits strings.Builder
	for _, p := range paths {
		count := c.Taken[p.name]
		if p.isLimit {
			fmt.Fprintf(&limits, "%6d  %s\n", count, p.name)
			continue
		}
		fmt.Fprintf(&rare, "%6d  %s\n", count, p.name)
		if c.Seeds >= fullRun && *only == "" && (count == 0 || count*100 < p.leastShare*c.Seeds) {
			t.Errorf("only %d of %d seeds took this path: %s", count, c.Seeds, p.name)
		}
	}
	// Printed, so that a run shows it without -v, which would list every seed.
	if c.Seeds >= 100 {
		fmt.Printf("Of %d seeds, so many took each rare path:\n%sSo many met each limit of the promises:\n%s", c.Seeds, &rare, &limits)
	}
}

func TestEveryLimitHasItsRowInTheDocs(t *testing.T) {
	page, err := os.ReadFile("../../../docs/reliability.md")
	if err != nil {
		t.Fatal(err)
	}
	_, rows, _ := strings.Cut(string(page), "## Where the promises end")
	for _, p := range paths {
		if p.isLimit && !strings.Contains(rows, "\n| "+p.name) {
			t.Errorf("no row begins with %q", p.name)
		}
	}
}
