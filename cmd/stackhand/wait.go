package main

import (
	"cmp"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"stackhand/internal/api"
	"stackhand/internal/api/client"
	"stackhand/internal/postdeploy/runs"
)

// timedOut is the outcome of the wait, not of the deployment.
const timedOut api.Outcome = "TIMED_OUT"

var waitCodes = map[api.Outcome]int{
	api.Outcome(runs.Succeeded):       exitOK,
	api.Outcome(runs.Failed):          exitFailed,
	api.Outcome(runs.RolledBack):      3,
	api.Outcome(runs.RollbackRefused): 4,
	api.Outcome(runs.RollbackFailed):  5,
	api.Outcome(runs.Superseded):      6,
	api.StackRolledBack:               7,
	api.StackFailed:                   8,
	timedOut:                          9,
}

const waitHelp = `Follow the stack's latest deployment, and its post-deploy actions, to the end. It may be started as soon as
the deployment has begun. Without --timeout, it waits for as long as CloudFormation works on the stack, and
for two hours more.

Exit codes:
  0  SUCCEEDED          the actions passed, or none were due
  1  FAILED             an action failed, and the deployment stands
  2                     the command could not do its job
  3  ROLLED_BACK        an action failed, and the stack was reverted
  4  ROLLBACK_REFUSED   an action failed, and a revert would have done harm
  5  ROLLBACK_FAILED    an action failed, and so did the revert or an Undo
  6  SUPERSEDED         a newer deployment, or the stack's deletion, came first
  7  STACK_ROLLED_BACK  CloudFormation rolled the deployment back, as after a failed gate
  8  STACK_FAILED       CloudFormation left the stack in a failed state
  9  TIMED_OUT          the time is up; the deployment goes on`

func waitCommand() *cobra.Command {
	var c connection
	var timeout time.Duration
	var logs bool
	command := &cobra.Command{
		Use:               "wait STACK",
		Short:             "Follow a deployment's actions, and exit with their verdict",
		Long:              waitHelp,
		Example:           "  sam deploy && stackhand wait shop --logs\n  stackhand wait shop --timeout 30m --json > verdict.json",
		Args:              takesStack(1),
		ValidArgsFunction: c.completes(activeStacks),
		RunE: c.connected(func(cmd *cobra.Command, install *client.Client, args []string) error {
			if timeout < 0 {
				return errors.New("--timeout cannot be negative")
			}
			progress := &progressPrinter{screen: newScreen(cmd, progressWriter(cmd, c.json)), printed: map[string]string{}, began: install.Clock.Now()}
			var watcher client.Watcher = progress
			output := newLogPrinter(install, args[0], progress.screen)
			if logs {
				watcher = progressWithLogs{progressPrinter: progress, logs: logWatcher{cmd.Context(), output}}
			}
			d, err := follow(cmd, install, args[0], waitLimit{timeout: timeout, given: cmd.Flags().Changed("timeout")}, watcher)
			output.finish(cmd.Context())
			progress.write("")
			if err != nil {
				return err
			}
			if err = appendJobSummary(d); err != nil {
				progress.line("warning: the job summary was not written: " + err.Error())
			}
			progress.printOutcome(d)
			if c.json {
				if err = printJSON(cmd, d); err != nil {
					return err
				}
			}
			return exitErrorFor(d)
		}),
	}
	command.Flags().DurationVar(&timeout, "timeout", 0, "give up after `DURATION` in all, such as 90s or 30m; 0 never does")
	command.Flags().BoolVar(&logs, "logs", false, "also print the output of the deployment's migrations, actions and handlers")
	return c.addFlags(command)
}

// progressWithLogs prints new output before the progress, so that an action's lines come before its result.
type progressWithLogs struct {
	*progressPrinter
	logs logWatcher
}

func (p progressWithLogs) OnUpdate(d api.Deployment) {
	p.logs.OnUpdate(d)
	p.progressPrinter.OnUpdate(d)
}

func follow(cmd *cobra.Command, install *client.Client, stack string, limit waitLimit, watcher client.Watcher) (api.Deployment, error) {
	ctx, cancel, watcher := limit.apply(cmd.Context(), install.Clock, watcher)
	defer cancel()
	d, err := install.Follow(ctx, stack, watcher)
	switch {
	case d.Outcome != "":
		return d, nil
	case cmd.Context().Err() != nil:
		return d, errors.New("interrupted; the deployment goes on")
	case ctx.Err() != nil && d.StackID != "":
		d.Outcome = timedOut
		d.Reason = fmt.Sprintf("still waiting for %s after %s", d.Waiting, limit)
		return d, nil
	}
	return d, cmp.Or(err, ctx.Err())
}

func exitErrorFor(d api.Deployment) error {
	switch code, known := waitCodes[d.Outcome]; {
	case !known:
		return fmt.Errorf("stack %s ended as %s, which this release does not know; upgrade the stackhand command", d.StackName, d.Outcome)
	case code != exitOK:
		return exitError{code: code}
	}
	return nil
}
