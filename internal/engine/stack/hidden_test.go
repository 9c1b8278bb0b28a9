package stack_test

import (
	"errors"
	"slices"
	"testing"
	"time"

	"stackhand/internal/engine/stack"
	"stackhand/internal/sandbox/cloudformation"
	"stackhand/internal/suite"
	"stackhand/internal/suite/suitetest"
)

func TestAHiddenStackIsNotTakenForDeletedIfItsEventsEndWithACleanup(t *testing.T) {
	const kept = "Resources:\n  Kept: {Type: AWS::SNS::Topic}\n"
	const dropped = "  Dropped: {Type: AWS::SNS::Topic}\n"
	w := suitetest.New(t, suite.Options{})
	w.Apply("shop", kept+dropped, nil)
	shop := w.Apply("shop", kept, nil)
	cleanup := shop.Events[slices.IndexFunc(shop.Events, func(e cloudformation.Event) bool { return e.Status == "DELETE_COMPLETE" })]
	// In the sandbox an update ends at the same instant as its cleanup, so no read could fall between them.
	w.Pass(time.Second)
	shop.Events[len(shop.Events)-1].Time = w.Now()

	w.Switches.StackHiddenFromHook = true
	var err error
	w.CloudFormation.Hook = func(*suitetest.Stack, string, []byte, []byte) error {
		w.CloudFormation.StaleReads = cloudformation.StaleReads{Share: 1, MinLag: w.Now().Sub(cleanup.Time)}
		_, err = stack.NewReader(w.Config(""), nil).Get(t.Context(), shop.ID)
		w.CloudFormation.StaleReads = cloudformation.StaleReads{}
		return nil
	}
	w.Apply("shop", kept+dropped, nil)
	if !errors.Is(err, stack.ErrHidden) {
		t.Errorf("got %v, want ErrHidden", err)
	}
}
