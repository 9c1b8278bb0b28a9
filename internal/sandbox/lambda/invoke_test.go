package lambda_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/service/lambda"

	"stackhand/internal/platform/clock"
	"stackhand/internal/suite/suitetest"
)

func TestACallerStopsWaitingAtItsDeadlineAndTheFunctionRunsOn(t *testing.T) {
	w := suitetest.New(t)
	finished := 0
	w.UserCode["Slow"] = func(context.Context, []byte) ([]byte, error) {
		w.Pass(20 * time.Second)
		finished++
		return []byte("null"), nil
	}
	stack := w.Apply("app", "Resources: {Slow: {Type: AWS::Lambda::Function, Properties: {Timeout: 30}}}", nil)
	ctx, cancel := clock.WithTimeout(t.Context(), w.Sim, 5*time.Second)
	defer cancel()
	start := w.Now()
	_, err := lambda.NewFromConfig(w.Config("")).Invoke(ctx, &lambda.InvokeInput{FunctionName: &stack.Resource("Slow").PhysicalID})
	if waited := w.Now().Sub(start); !errors.Is(err, context.DeadlineExceeded) || waited > 6*time.Second {
		t.Errorf("after %s, the error is %v", waited, err)
	}
	w.Pass(time.Minute)
	if finished != 1 {
		t.Errorf("the function finished %d times", finished)
	}
}
