package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"stackhand/internal/api"
	"stackhand/internal/api/client"
	"stackhand/internal/platform/clock"
	"stackhand/internal/postdeploy/runs"
)

const rollbackHelp = `Revert the stack to the previous deployment that passed its post-deploy actions. The revert is vetted like one that
follows a failed action. The command shows the changes, asks, and follows the revert to its end. The run records your
IAM identity.

Exit codes:
  0  ROLLED_BACK       the stack was reverted
  1                    you did not confirm it
  2                    the command could not do its job
  4  ROLLBACK_REFUSED  the revert would have done harm, or there is nothing to go back to
  5  ROLLBACK_FAILED   the revert or an Undo failed
  6  SUPERSEDED        a newer deployment came first, or nobody confirmed it in 15 minutes`

func rollbackCommand() *cobra.Command {
	var c connection
	var yes bool
	command := &cobra.Command{
		Use:               "rollback STACK",
		Short:             "Revert a stack to the previous deployment that passed",
		Long:              rollbackHelp,
		Example:           "  stackhand rollback shop\n  stackhand rollback shop --yes --json",
		Args:              takesStack(1),
		ValidArgsFunction: c.completes(activeStacks),
		RunE: c.connected(func(cmd *cobra.Command, install *client.Client, args []string) error {
			r := rollback{cmd: cmd, install: install, screen: newScreen(cmd, progressWriter(cmd, c.json)), yes: yes}
			run, err := r.run(args[0])
			if err != nil {
				return err
			}
			r.line(string(run.Verdict), run.Reason)
			if c.json {
				if err = printJSON(cmd, run); err != nil {
					return err
				}
			}
			if run.Verdict == runs.RolledBack {
				return r.err
			}
			return exitErrorFor(api.Deployment{StackName: run.StackName, Outcome: api.Outcome(run.Verdict)})
		}),
	}
	command.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask")
	return c.addFlags(command)
}

type rollback struct {
	*screen
	cmd     *cobra.Command
	install *client.Client
	yes     bool
}

// run returns the rollback's run, with its verdict.
func (r rollback) run(stack string) (api.Run, error) {
	ctx := r.cmd.Context()
	run, err := r.install.RollBack(ctx, stack)
	if err != nil {
		return run, err
	}
	r.line("Planning the rollback of stack " + run.StackName + "...")
	run, err = r.install.AwaitRun(ctx, run, func(run api.Run) bool { return run.AwaitedApproval() != nil })
	if err != nil {
		return run, fmt.Errorf("%w; nothing is changed unless someone confirms run %s", err, run.ID)
	}
	if run.Verdict != "" {
		return run, nil
	}
	r.show(run)
	shown := len(run.Warnings)
	if !r.yes && !confirm(r.cmd, r.screen, "Roll the stack back?") {
		return run, r.decline(run)
	}
	if _, err = r.install.Decide(ctx, run, true, api.Decision{Action: runs.ConfirmAction}); err != nil {
		// The run may have ended while the question was open, and then its verdict says more.
		if latest, readErr := r.install.Run(ctx, run); readErr == nil && latest.Verdict != "" {
			return latest, nil
		}
		return run, err
	}
	r.line("Rolling back...")
	run, err = r.install.AwaitRun(ctx, run, func(api.Run) bool { return false })
	if err != nil {
		return run, fmt.Errorf("%w; the rollback goes on, and `stackhand wait %s` follows it", err, run.StackName)
	}
	r.warn(run.Warnings[min(shown, len(run.Warnings)):])
	return run, nil
}

func (r rollback) show(run api.Run) {
	r.line("Stack " + run.StackName + " would go back to the deployment of run " + run.Rollback.To + ".")
	changes := table{kind: "change", title: "Changes", header: []string{"RESOURCE", "TYPE", "ACTION"}}
	for _, c := range run.Rollback.Changes {
		changes.rows = append(changes.rows, row{cells: []string{c.LogicalID, c.Type, c.Action}})
	}
	r.table(changes)
	if more := run.Rollback.MoreChanges; more > 0 {
		r.line(fmt.Sprintf("The stack's change set lists %d more.", more))
	}
	for _, c := range run.Rollback.Changes {
		switch c.Type {
		case "Custom::Migration":
			r.line("warning: migration " + c.LogicalID + " runs its Undo, if it has one")
		case "AWS::CloudFormation::Stack":
			r.line("warning: the changes inside " + c.LogicalID + " are not listed, and a migration among them runs its Undo")
		}
	}
	r.warn(run.Warnings)
}

func (r rollback) warn(warnings []string) {
	for _, warning := range warnings {
		r.line("warning: " + warning)
	}
}

// decline ends the run, also after an interrupt, so that it does not hold back the next deployment.
func (r rollback) decline(run api.Run) error {
	ctx, cancel := clock.WithTimeout(context.WithoutCancel(r.cmd.Context()), r.install.Clock, 10*time.Second)
	defer cancel()
	_, err := r.install.Decide(ctx, run, false, api.Decision{Action: runs.ConfirmAction, Comment: "declined at the prompt"})
	return exitError{code: exitFailed, err: errors.Join(errors.New("the stack was not rolled back; to do it without being asked, pass --yes"), err)}
}
