package entrypoint

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"

	"stackhand/internal/drain/cloudmap"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/clock"
	"stackhand/internal/platform/text"
)

const (
	// attemptTime bounds one attempt, so that a call that hangs leaves time for another.
	attemptTime   = 5 * time.Second
	retryInterval = time.Second
	// removalTime is what the warning at start allows for the deregistration itself.
	removalTime = 5 * time.Second
	// preparationTime is how long the lookup at start is retried.
	preparationTime = 15 * time.Second
)

// Drainer decides how long SIGTERM is held back, and takes the task out of Cloud Map meanwhile.
type Drainer struct {
	Options Options
	// MetadataURI is empty outside ECS. Agent is the client for it.
	MetadataURI string
	Agent       aws.HTTPClient
	AWS         aws.Config
	Clock       clock.Clock
	Log         io.Writer

	found atomic.Pointer[registration]
}

// NewDrainer returns the Drainer of a real container.
func NewDrainer(o Options, getenv func(string) string, log io.Writer) *Drainer {
	return &Drainer{Options: o, MetadataURI: getenv(metadataVariable), Agent: agentClient(), AWS: awsConfig(getenv), Clock: clock.Wall{}, Log: log}
}

func logf(log io.Writer, format string, args ...any) {
	_, _ = fmt.Fprintln(log, "stackhand-drain: "+text.Printable(fmt.Sprintf(format, args...)))
}

// Prepare looks the task up ahead of time, and warns of whatever will spoil the drain.
func (d *Drainer) Prepare(ctx context.Context) {
	if d.Options.NoDeregister {
		d.checkFit(*d.Options.Wait, "--wait")
		return
	}
	if d.MetadataURI == "" {
		logf(d.Log, "%s is not set, so this is not an ECS task and nothing will be deregistered", metadataVariable)
		return
	}
	ctx, cancel := clock.WithTimeout(ctx, d.Clock, preparationTime)
	defer cancel()
	switch found, err := d.find(ctx); {
	case err != nil:
		logf(d.Log, "warning: %s; will try again on SIGTERM", awserr.Explain(err))
	case found.registry.ID == "":
		logf(d.Log, "this task is not in Cloud Map, so nothing will be deregistered")
	default:
		logf(d.Log, "task %s is in Cloud Map service %s, with a TTL of %s", found.task, found.registry.ID, found.registry.TTL)
		d.checkFit(removalTime+d.wait(found.registry.TTL), "deregistering, the TTL and the drain time")
	}
}

func (d *Drainer) checkFit(needed time.Duration, what string) {
	if o := d.Options; needed > o.Budget() {
		logf(d.Log, "warning: %s cannot fit: that takes %s, and --stop-timeout less --shutdown leaves %s. Requests may be dropped. "+
			"Lower the TTL or the wait, or raise StopTimeout and --stop-timeout to %s (Fargate allows 2m)", what, needed, o.Budget(), needed+o.Shutdown)
	}
}

func (d *Drainer) wait(ttl time.Duration) time.Duration {
	if d.Options.Wait != nil {
		return *d.Options.Wait
	}
	return ttl + d.Options.Drain
}

// Drain returns when the command should be stopped, and at the latest when the Budget is spent.
func (d *Drainer) Drain(ctx context.Context) {
	start := d.Clock.Now()
	ctx, cancel := clock.WithTimeout(ctx, d.Clock, d.Options.Budget())
	defer cancel()
	wait, err := d.leaveCloudMap(ctx)
	left := max(d.Options.Budget()-d.Clock.Now().Sub(start), 0)
	if err != nil {
		// ECS deregisters the task too, at a time that we cannot see, so the longest wait is the safest.
		logf(d.Log, "warning: could not deregister: %s", awserr.Explain(err))
		wait = d.wait(left)
	}
	logf(d.Log, "waiting %s before stopping the command", min(wait, left).Round(time.Millisecond))
	_ = d.Clock.Sleep(ctx, wait)
}

// leaveCloudMap takes the task out of Cloud Map, and returns how long to wait from then.
func (d *Drainer) leaveCloudMap(ctx context.Context) (time.Duration, error) {
	unregistered := aws.ToDuration(d.Options.Wait)
	if d.Options.NoDeregister || d.MetadataURI == "" {
		return unregistered, nil
	}
	found, err := d.find(ctx)
	if err != nil || found.registry.ID == "" {
		return unregistered, err
	}
	operation := ""
	if err = d.retry(ctx, func(ctx context.Context) error { return found.deregister(ctx, &operation) }); err != nil {
		return 0, err
	}
	logf(d.Log, "task %s has left Cloud Map. If clients still reach it after the wait, raise --drain (assumption slow-dns)", found.task)
	return d.wait(d.longestTTL(ctx, found)), nil
}

// longestTTL allows for a TTL that has changed since the task started. The one known is good enough if the call fails.
func (d *Drainer) longestTTL(ctx context.Context, found *registration) time.Duration {
	ctx, cancel := clock.WithTimeout(ctx, d.Clock, attemptTime)
	defer cancel()
	current, _ := cloudmap.Describe(ctx, found.client, found.registry.ID)
	return max(found.registry.TTL, current.TTL)
}

func (d *Drainer) find(ctx context.Context) (*registration, error) {
	if found := d.found.Load(); found != nil {
		return found, nil
	}
	err := d.retry(ctx, func(ctx context.Context) error {
		found, err := d.lookUp(ctx)
		if err == nil {
			d.found.Store(found)
		}
		return err
	})
	return d.found.Load(), err
}

// retry repeats an attempt until it works, is denied, or the context ends.
func (d *Drainer) retry(ctx context.Context, attempt func(context.Context) error) error {
	for {
		bounded, cancel := clock.WithTimeout(ctx, d.Clock, attemptTime)
		err := attempt(bounded)
		cancel()
		if awserr.Denied(err) || errors.Is(err, errNoRole) {
			return fmt.Errorf("%w; attach Stackhand's DrainTaskPolicy to the task role. That policy assumes that Cloud Map "+
				"needs no direct route53:ChangeResourceRecordSets", err)
		}
		if err == nil || d.Clock.Sleep(ctx, retryInterval) != nil {
			return err
		}
	}
}

// deregister returns nil once the task is out. If ECS is removing it too, the calls are refused until it is.
func (r *registration) deregister(ctx context.Context, operation *string) (err error) {
	if *operation == "" {
		*operation, err = cloudmap.Deregister(ctx, r.client, r.registry.ID, r.task)
		if *operation == "" {
			return err
		}
	}
	outcome, err := cloudmap.Check(ctx, r.client, *operation)
	switch {
	case err != nil:
		return err
	case outcome.Failure != "":
		*operation = ""
		return errors.New(outcome.Failure)
	case !outcome.Ended:
		return fmt.Errorf("operation %s of Cloud Map is still pending", *operation)
	}
	return nil
}
