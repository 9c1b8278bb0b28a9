package api

import (
	"context"
	"strings"
)

// blueGreenAdvice names the assumption if ECS refused a service's strategy. ECS does that before it calls the drain
// hook, so the stack's events are the only place where Stackhand can learn of it.
func (b *deploymentBuilder) blueGreenAdvice(ctx context.Context) string {
	// The outcome does not depend on the advice, so events that cannot be read are no error.
	reasons, _ := b.engine.Stacks.FailureReasons(ctx, b.StackID, "AWS::ECS::Service", b.Deployment.Deployment)
	for _, reason := range reasons {
		reason = strings.ToLower(reason)
		if strings.Contains(reason, "blue") && strings.Contains(reason, "registr") {
			return ". If ECS refused BLUE_GREEN with ServiceRegistries, the assumption blue-green-refuses-registries does not hold here: " +
				"use stackhand-drain in place of the drain hook"
		}
	}
	return ""
}
