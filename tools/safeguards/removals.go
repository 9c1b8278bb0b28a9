package main

// A removal takes one safeguard out of the product.
type removal struct {
	safeguard string
	// code occurs once in file. Its replacement does the same, unless REMOVED is true.
	file, code, replacement string
	// arguments choose the fault tests that should notice.
	arguments []string
}

func sweep(lifecycle string) []string {
	return []string{"-test.run", "TestCrashSweep/^" + lifecycle + "$", "-full"}
}

func simulation(feature string) []string {
	return []string{"-test.run", "TestSimulation$", "-seeds", "500", "-features", feature}
}

const (
	engine = "internal/engine/operation/"
)

var removals = []removal{
	{
		safeguard: "RunTask's client token is the same on a replay",
		file:      "internal/runner/start.go", code: `new(run.ID + "-" + strconv.Itoa(run.Attempt))`,
		replacement: `new(map[bool]string{false: run.ID + "-" + strconv.Itoa(run.Attempt), true: strconv.Itoa(int(time.Now().UnixNano()))}[REMOVED])`,
		arguments:   sweep("migration"),
	},
	{
		safeguard: "A migration waits for the lock of its Target",
		file:      "internal/resource/migration/lock.go", code: `held := lock.Value; lock.Exists()`,
		replacement: `held := lock.Value; lock.Exists() && !REMOVED`,
		arguments:   simulation("migration"),
	},
	{
		safeguard: "A duplicate joins the operation that it repeats",
		file:      engine + "admit.go", code: `latestWith(d.fingerprint())`,
		replacement: `latestWith(map[bool]string{false: d.fingerprint(), true: "none"}[REMOVED])`,
		arguments:   simulation("ip-set"),
	},
	{
		safeguard: "A rollback goes on when its work fails",
		file:      engine + "change.go", code: `case op.rollingBack():`,
		replacement: `case op.rollingBack() && !REMOVED:`,
		arguments:   simulation("migration"),
	},
	{
		safeguard: "A rollback whose attributes are not known gets no SUCCESS",
		file:      engine + "unrecorded.go", code: `s.types.hasAttributes(d.ResourceType, d.function)`,
		replacement: `s.types.hasAttributes(d.ResourceType, d.function) && !REMOVED`,
		arguments:   []string{"-test.run", "TestARollbackOutlastsAnOutageOfTheLedger"},
	},
	{
		safeguard: "A status that does not fit the request is read again",
		file:      engine + "resolve.go", code: `c.looksStale(d, info)`,
		replacement: `c.looksStale(d, info) && !REMOVED`,
		arguments:   simulation("ip-set"),
	},
	{
		safeguard: "A Delete marks its stack's records for expiry",
		file:      engine + "admit.go", code: `err == nil && leaving`,
		replacement: `err == nil && leaving && !REMOVED`,
		arguments:   simulation("migration"),
	},
	{
		safeguard: "The reconciler restarts an operation that nothing drives",
		file:      engine + "reconcile.go", code: `case !e.needsReconciling(op, nextRun):`,
		replacement: `case !e.needsReconciling(op, nextRun) || REMOVED:`,
		arguments:   simulation("migration"),
	},
	{
		safeguard: "A request that cannot be recorded waits in the retry queue",
		file:      "internal/engine/watchdog/retry.go", code: `if w.retry(ctx, f) == nil`,
		replacement: `if w.retry(ctx, f) == nil || REMOVED`,
		arguments:   simulation("ip-set"),
	},
	{
		safeguard: "The reconciler starts and resumes post-deploy runs",
		file:      "internal/postdeploy/actions/reconcile.go", code: `func (s *service) reconcile(ctx context.Context) {`,
		replacement: `func (s *service) reconcile(ctx context.Context) { if REMOVED { return }`,
		arguments:   simulation("post-deploy"),
	},
	{
		safeguard: "The reconciler registers the tasks that a killed drain hook left out",
		file:      "internal/drain/reconcile.go", code: `func (h *hook) reconcile(ctx context.Context) {`,
		replacement: `func (h *hook) reconcile(ctx context.Context) { if REMOVED { return }`,
		arguments:   simulation("drain"),
	},
}
