package watchdog

import (
	"slices"
	"strings"
)

// These are the ends of the names of the functions whose failure destination is the watchdog. The operation machine
// obeys whichever function a request is recorded under, so no other may be named.
var (
	providers = []string{"actions", "concurrency", "edgecleanup", "handler", "ipset", "migration"}
	// ruleTargets are those of them whose events from EventBridge are worth a retry. The concurrency function hears of
	// every function's update in the account, and its check only warns, so those events would just fill the queue.
	ruleTargets = []string{"actions", "edgecleanup"}
)

// isOneOf reports whether the function is this install's, and in the list.
func (w *watchdog) isOneOf(list []string, function string) bool {
	feature, own := strings.CutPrefix(function, w.Name+"-")
	return own && slices.Contains(list, feature)
}
