package operation_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"stackhand/internal/engine/operation"
	"stackhand/internal/sandbox/cloud"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/suite/suitetest"
)

// retained is a toy that gets no Delete, so that only the end of its stack makes its record expire.
func retained(properties string) string {
	return strings.Replace(toy(properties), "Type: Custom::Toy", "Type: Custom::Toy\n    DeletionPolicy: Retain", 1)
}

func (w *world) ledgerEmpties() {
	w.t.Helper()
	w.Pass(10 * 24 * time.Hour)
	if items := w.DynamoDB.Items(w.Table()); len(items) != 0 {
		w.t.Errorf("%d records never expired, such as %s", len(items), items[0]["sk"].Text())
	}
}

func TestARecordThatIsWrittenAfterItsStackWasDeletedExpires(t *testing.T) {
	t.Run("by a late duplicate", func(t *testing.T) {
		w := newWorld(t)
		w.Destroy(w.Apply("app", retained("Value: a"), nil))
		w.Pass(30 * time.Minute)
		if err := w.CloudFormation.Send(w.request(0)); err != nil {
			t.Fatal(err)
		}
		w.ledgerEmpties()
	})
	t.Run("by a late request", func(t *testing.T) {
		w := newWorld(t)
		w.Apply("app", retained("Value: a"), nil)
		w.delay("Update", 30*time.Minute)
		w.Break("Beside", 0)
		w.Destroy(w.RollsBack("app", retained("Value: b"), nil))
		w.ledgerEmpties()
	})
	t.Run("by background work", func(t *testing.T) {
		w := newWorld(t)
		w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
			if op.Now().Sub(op.Started) < time.Hour {
				return new(operation.Again("more").Replying(nil)), nil
			}
			return nil, nil
		}
		w.Destroy(w.Apply("app", retained("Value: a"), nil))
		w.ledgerEmpties()
	})
}

func TestADeletedStacksRecordsExpireThoughItsEventIsLost(t *testing.T) {
	w := newWorld(t)
	w.loseEvents("aws.cloudformation")
	other := "  Other: {Type: Custom::Toy, Properties: {ServiceToken: !ImportValue stackhand-MigrationToken}}\n"
	w.Destroy(w.Apply("app", strings.Replace(retained("Value: a"), "Outputs:", other+"Outputs:", 1), nil))
	w.ledgerEmpties()
}

func TestADeletedStacksRecordsExpireThoughItsDeletesAreReadAsACleanup(t *testing.T) {
	w := newWorld(t)
	w.loseEvents("aws.cloudformation")
	w.CloudFormation.Pace = 10 * time.Second
	other := "  Other: {Type: Custom::Toy, Properties: {ServiceToken: !ImportValue stackhand-MigrationToken}}\n"
	body := strings.Replace(retained("Value: a"), "Outputs:", other+"Outputs:", 1)
	w.Apply("app", strings.Replace(body, "Outputs:", "  Old: {Type: AWS::S3::Bucket}\nOutputs:", 1), nil)
	app := w.Apply("app", body, nil)
	w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: 5 * time.Second}
	w.Destroy(app)
	suitetest.Contains(t, strings.Join(w.journal, ", "), "Delete  (cleanup)")
	w.ledgerEmpties()
}

// forceDeletionAfter deletes a stack whose deletion is about to fail, and forces it some time after that.
func (w *world) forceDeletionAfter(app *suitetest.Stack, wait time.Duration) {
	w.t.Helper()
	if err := w.CloudFormation.Delete(app); err != nil {
		w.t.Fatal(err)
	}
	w.Finish(app, "DELETE_FAILED")
	w.Pass(wait)
	if err := w.CloudFormation.ForceDelete(app); err != nil {
		w.t.Fatal(err)
	}
	w.Finish(app, "DELETE_COMPLETE")
}

func TestRecordsExpireThoughADeletionIsForcedMuchLaterAndItsEventIsLost(t *testing.T) {
	w := newWorld(t)
	w.loseEvents("aws.cloudformation")
	app := w.Apply("app", toy("Value: a"), nil)
	w.before = func(_ context.Context, op *toyOp) (*operation.Result, error) {
		if op.Stopping != "" {
			return nil, nil
		}
		return nil, errors.New("it is in use")
	}
	calls := len(w.Calls)
	w.forceDeletionAfter(app, 36*time.Hour)
	reads := 0
	for _, c := range w.Calls[calls:] {
		if c.Action == "DescribeStacks" {
			reads++
		}
	}
	if reads > 12 {
		t.Errorf("the stack was described %d times in 36 hours", reads)
	}
	w.ledgerEmpties()
}

func TestRecordsExpireThoughEveryDeleteWasFailedWithoutTheLedger(t *testing.T) {
	for _, timeout := range []int{30, 3600} {
		t.Run(fmt.Sprint("ServiceTimeout ", timeout), func(t *testing.T) {
			w := newWorld(t)
			w.loseEvents("aws.cloudformation")
			app := w.Apply("app", toy(fmt.Sprint("Value: a, ServiceTimeout: ", timeout)), nil)
			w.AddOutage(cloud.Outage{Service: "dynamodb", For: 70 * time.Minute})
			w.forceDeletionAfter(app, 0)
			w.ledgerEmpties()
		})
	}
}
