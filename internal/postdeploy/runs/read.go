package runs

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"stackhand/internal/engine/ledger"
	"stackhand/internal/engine/stack"
)

// ErrNoSuchRun means that the run has not begun, or has expired.
var ErrNoSuchRun = errors.New("there is no such run")

// Get reads one run.
func Get(ctx context.Context, store ledger.Store, stackID, runID string) (Run, error) {
	record, err := ledger.Load[Stored](ctx, store, Key(stackID, runID))
	if err != nil {
		return Run{}, err
	}
	if !record.Exists() {
		return Run{}, ErrNoSuchRun
	}
	return record.Value.Run, nil
}

// OfDeployment reads the post-deploy run of a deployment.
func OfDeployment(ctx context.Context, store ledger.Store, stackID string, d stack.Deployment) (Run, error) {
	return Get(ctx, store, stackID, ID(stackID, d.Started))
}

// List reads a stack's runs, those of its gates too, newest first.
func List(ctx context.Context, store ledger.Store, stackID string) ([]Run, error) {
	return newestFirst(ledger.List[Stored](ctx, store, stackID, runPrefix))
}

// Running reads the unended runs of every stack, newest first. It may lag by a moment.
func Running(ctx context.Context, store ledger.Store) ([]Run, error) {
	return newestFirst(RunningRecords(ctx, store))
}

// RunningRecords is Running for the function that drives the runs.
func RunningRecords(ctx context.Context, store ledger.Store) ([]*ledger.Record[Stored], error) {
	return ledger.ListRunning[Stored](ctx, store, runPrefix)
}

// Overdue reads the unended runs of every stack whose next step should have been taken by now. It may lag by a moment.
func Overdue(ctx context.Context, store ledger.Store, now time.Time) ([]Run, error) {
	records, err := RunningRecords(ctx, store)
	notDue := func(r *ledger.Record[Stored]) bool { return now.Before(r.Value.LeaseUntil.Add(-LeaseMargin)) }
	return newestFirst(slices.DeleteFunc(records, notDue), err)
}

func newestFirst(records []*ledger.Record[Stored], err error) ([]Run, error) {
	var all []Run
	for _, record := range slices.Backward(records) {
		all = append(all, record.Value.Run)
	}
	return all, err
}

// ActiveRun is a post-deploy run that has no verdict yet.
type ActiveRun struct {
	Run
	leaseUntil time.Time
}

// Driven reports whether an execution is working on the run. An earlier release's run has no lease until its next
// step, and counts as driven.
func (r ActiveRun) Driven(now time.Time) bool {
	return r.leaseUntil.IsZero() || now.Before(r.leaseUntil)
}

// Active reads one stack's post-deploy runs that have no verdict yet, oldest first. It does not lag.
func Active(ctx context.Context, store ledger.Store, stackID string) ([]ActiveRun, error) {
	s, err := OfStack(ctx, store, stackID)
	if err != nil {
		return nil, err
	}
	var active []ActiveRun
	for _, opening := range s.Open {
		record, err := ledger.Load[Stored](ctx, store, Key(stackID, opening.RunID))
		switch {
		case err != nil:
			return nil, err
		case !record.Exists():
			active = append(active, ActiveRun{opening.Run(stackID), cmp.Or(opening.Opened, s.Noticed).Add(LeaseMargin)})
		case record.Value.Run.Verdict == "":
			active = append(active, ActiveRun{record.Value.Run, record.Value.LeaseUntil})
		}
	}
	return active, nil
}

const day = 24 * time.Hour

func verdictsOf(t time.Time) string { return "verdicts#" + t.UTC().Format(time.DateOnly) }

// Index files an ended run under its day, for Recent.
func Index(ctx context.Context, store ledger.Store, run Run) error {
	key := ledger.Key{Partition: verdictsOf(run.Ended), Sort: run.Ended.UTC().Format("150405.000#") + run.ID}
	record := ledger.Record[Stored]{Key: key, Expires: run.Ended.Add(Retention), Value: Stored{Run: run}}
	if err := record.Save(ctx, store); !errors.Is(err, ledger.ErrConflict) {
		return err
	}
	return nil
}

// Recent reads the runs of every stack that ended between two times, newest first. It makes one query for each day.
func Recent(ctx context.Context, store ledger.Store, since, now time.Time) ([]Run, error) {
	var recent []Run
	for date := now.Truncate(day); date.Add(day).After(since) && now.Sub(date) <= Retention+day; date = date.Add(-day) {
		ended, err := newestFirst(ledger.List[Stored](ctx, store, verdictsOf(date), ""))
		if err != nil {
			return nil, err
		}
		recent = append(recent, slices.DeleteFunc(ended, func(r Run) bool { return r.Ended.Before(since) })...)
	}
	return recent, nil
}
