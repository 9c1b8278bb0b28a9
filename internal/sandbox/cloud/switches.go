package cloud

// Switches holds the questions about AWS that no source settles. A field that is false gives the answer that
// Stackhand assumes, and one that is true gives the opposite answer. Services read a switch each time they need it,
// so it can be flipped at any time.
//
// Each field's comment says what the sandbox does when the switch is on. Its tag gives the switch's name, which users
// see and which never changes, and the assumption that the switch contradicts.
type Switches struct {
	// CloudFormation: stacks

	// RollbackStackUnlinked gives RollbackStack and ContinueUpdateRollback a LastUpdatedTime of their own, and drops
	// the update that they reverse from LastOperations.
	RollbackStackUnlinked bool `switch:"rollback-stack-unlinked" assumes:"After RollbackStack or ContinueUpdateRollback, a stack keeps the failed update's LastUpdatedTime and its entry in LastOperations"`
	// FailedCustomResourceRolledBack sends a custom resource whose Update failed a second Update, back to its old
	// properties, though rollback is disabled and the stack is still UPDATE_IN_PROGRESS. AWS does this to native
	// resources.
	FailedCustomResourceRolledBack bool `switch:"failed-custom-resource-rolled-back" assumes:"A stack's status tells a rollback's requests from the others, also when rollback is disabled"`
	// StackReadsLag makes each read of a stack five seconds stale, unless CloudFormation's StaleReads says otherwise.
	StackReadsLag bool `switch:"stack-reads-lag" assumes:"DescribeStacks shows an operation within three seconds of the call that starts it"`
	// LastUpdatedTimeMoves sets LastUpdatedTime at each resource's event in an update.
	LastUpdatedTimeMoves bool `switch:"last-updated-time-moves" assumes:"A stack's LastUpdatedTime does not move while it sends a deployment's requests"`
	// CleanupMovesLastUpdatedTime sets LastUpdatedTime when an update's cleanup begins.
	CleanupMovesLastUpdatedTime bool `switch:"cleanup-moves-last-updated-time" assumes:"A stack has a new LastUpdatedTime for each update, but not for its cleanup"`
	// TemplateLagsUpdate shows the old template and parameters during an update, and the new ones during its rollback.
	TemplateLagsUpdate bool `switch:"template-lags-update" assumes:"During an update GetTemplate and DescribeStacks give the new template and parameters, and during a rollback the old"`
	// DependantsStartEarly keeps a new native resource CREATE_IN_PROGRESS for 30 seconds after the resources that
	// refer to it have started. DependsOn still waits.
	DependantsStartEarly bool `switch:"dependants-start-early" assumes:"A custom resource gets its request only once the resources that it refers to are CREATE_COMPLETE"`
	// ReplacedResourceUpdatedBack sends a custom resource's old id an Update when its replacement is rolled back.
	ReplacedResourceUpdatedBack bool `switch:"replaced-resource-updated-back" assumes:"After a replacement is rolled back, the new id gets a Delete, and the old one no Update"`
	// ReplacementListedLate lists a replaced resource under its old physical id until the update's cleanup.
	ReplacementListedLate bool `switch:"replacement-listed-late" assumes:"ListStackResources shows a replaced resource's new physical id while the update is in progress"`
	// RetainedResourcesStayListed keeps listing a retained resource that has left the stack, with the status that it
	// had.
	RetainedResourcesStayListed bool `switch:"retained-resources-stay-listed" assumes:"ListStackResources no longer lists a retained resource, or lists it as DELETE_SKIPPED"`
	// PhysicalIDLookupMissesLambda makes DescribeStackResources find no stack for a function or a version.
	PhysicalIDLookupMissesLambda bool `switch:"physical-id-lookup-misses-lambda" assumes:"DescribeStackResources finds a stack by a function's name or a version's ARN"`
	// NotificationsAreJSON sends a stack's SNS notifications as JSON objects.
	NotificationsAreJSON bool `switch:"notifications-are-json" assumes:"A stack's SNS notifications are Key='value' lines"`
	// ReplyURLOffAWS puts ResponseURLs on a domain that is not AWS's.
	ReplyURLOffAWS bool `switch:"reply-url-off-aws" assumes:"A reply URL is on an AWS domain in every partition"`
	// ReplyURLSignedEarly signs a ResponseURL 30 minutes before its request is sent.
	ReplyURLSignedEarly bool `switch:"reply-url-signed-early" assumes:"A reply URL's X-Amz-Date is when the request was sent"`
	// RepeatedRequestKeepsURL gives a request the RequestId and ResponseURL of the same request in an earlier
	// deployment, if that one failed and its URL is still valid.
	RepeatedRequestKeepsURL bool `switch:"repeated-request-keeps-url" assumes:"A repeated RequestId comes with a reply URL that is signed anew"`
	// EventsLackProperties leaves ResourceProperties out of every stack event.
	EventsLackProperties bool `switch:"events-lack-properties" assumes:"While a provider has a request, the stack's events show it in progress, with the same type, physical id and properties"`

	// CloudFormation: change sets, hooks and macros

	// ChangeSetIDLate leaves ChangeSetId out of DescribeStacks while an operation is in progress.
	ChangeSetIDLate bool `switch:"change-set-id-late" assumes:"DescribeStacks shows a change set's id while it is executed"`
	// ChangeSetMissesMangledText makes a change set see no difference between text and its mangled form, in which each
	// character outside ASCII is a question mark.
	ChangeSetMissesMangledText bool `switch:"change-set-misses-mangled-text" assumes:"A change set sees mangled text as a static, direct modification"`
	// NestedChangeSetsFail fails each change set with IncludeNestedStacks whose template has a nested stack.
	NestedChangeSetsFail bool `switch:"nested-change-sets-fail" assumes:"A template that deploys can also be planned with IncludeNestedStacks"`
	// TemplateURLReadByServiceRole reads a TemplateURL with the rights of the stack's service role.
	TemplateURLReadByServiceRole bool `switch:"template-url-read-by-service-role" assumes:"CloudFormation reads a TemplateURL with the caller's rights, and not the service role's"`
	// NestedTemplatesReadByCaller reads nested stacks' templates with the caller's rights.
	NestedTemplatesReadByCaller bool `switch:"nested-templates-read-by-caller" assumes:"CloudFormation reads nested templates with the service role"`
	// SSMParametersReadByCaller needs the caller to have ssm:GetParameters for a parameter of an SSM type, even with a
	// service role.
	SSMParametersReadByCaller bool `switch:"ssm-parameters-read-by-caller" assumes:"CloudFormation resolves SSM parameters with the service role"`
	// HookTemplatesProcessed gives a hook both templates after their transforms.
	HookTemplatesProcessed bool `switch:"hook-templates-processed" assumes:"A hook gets a template as it was submitted, Transform included"`
	// HookPreviousTemplateProcessed gives a hook the previous template after its transforms, and the new one as
	// submitted.
	HookPreviousTemplateProcessed bool `switch:"hook-previous-template-processed" assumes:"A hook's previousTemplate is at the same stage as its template"`
	// HookPayloadOffAWS puts hooks' payloads on a domain that is not AWS's.
	HookPayloadOffAWS bool `switch:"hook-payload-off-aws" assumes:"A hook's payload URL is on an AWS domain"`
	// StackHiddenFromHook makes DescribeStacks say that a stack does not exist while its hooks run.
	StackHiddenFromHook bool `switch:"stack-hidden-from-hook" assumes:"A stack can be described while its hook runs"`
	// NestedRootIDLate gives a new nested stack no ParentId or RootId until its hooks have run.
	NestedRootIDLate bool `switch:"nested-root-id-late" assumes:"A nested stack has its RootId when its hook runs, even one that a change set is about to create"`
	// HookRoleLacksSourceAccount fails to assume a hook's role if its trust policy tests aws:SourceAccount.
	HookRoleLacksSourceAccount bool `switch:"hook-role-lacks-source-account" assumes:"A hook role's trust policy is given aws:SourceAccount"`

	// MacroGetsSSMNames gives a macro the name of an SSM-typed parameter in place of its value.
	MacroGetsSSMNames bool `switch:"macro-gets-ssm-names" assumes:"A macro is given the value of an SSM-typed parameter, and not its name"`
	// MacroLacksPreviousValues gives a macro no value for a parameter that is deployed with UsePreviousValue.
	MacroLacksPreviousValues bool `switch:"macro-lacks-previous-values" assumes:"A macro is given every parameter's value, also with UsePreviousValue"`
	// MacroInvokedByCaller invokes a macro's function with the caller's rights, even with a service role.
	MacroInvokedByCaller bool `switch:"macro-invoked-by-caller" assumes:"A stack's service role is what invokes a macro"`

	// Step Functions, S3 and DynamoDB

	// ECS and Cloud Map

	// BlueGreenRefusesRegistries rejects a service that has both BLUE_GREEN and ServiceRegistries.
	BlueGreenRefusesRegistries bool `switch:"blue-green-refuses-registries" assumes:"ECS accepts BLUE_GREEN for a service with ServiceRegistries and no load balancer"`

	// TasksRegisterAfterShift keeps a blue/green deployment's new tasks out of Cloud Map until the traffic shift is over.
	TasksRegisterAfterShift bool `switch:"tasks-register-after-shift" assumes:"A blue/green deployment's new tasks are registered in Cloud Map before the traffic shift"`

	// InstanceIDDiffers gives a task's Cloud Map instance an id of its own.
	InstanceIDDiffers bool `switch:"instance-id-differs" assumes:"The id of a task's Cloud Map instance is the task's id"`

	// ECSRegistersTasksAgain has ECS register a running task again a minute after somebody deregisters it.
	ECSRegistersTasksAgain bool `switch:"ecs-registers-tasks-again" assumes:"ECS does not register a task again after somebody else has deregistered it"`

	// RestoredInstanceOutlivesTask leaves an instance that somebody else registered in Cloud Map when its task stops.
	RestoredInstanceOutlivesTask bool `switch:"restored-instance-outlives-task" assumes:"When a task stops, ECS deregisters its instance even if somebody else registered it again"`

	// RollbackIgnoresInProgress calls a lifecycle hook once in a rollback, and takes IN_PROGRESS for SUCCEEDED.
	RollbackIgnoresInProgress bool `switch:"rollback-ignores-in-progress" assumes:"An ECS rollback waits for a lifecycle hook that responds IN_PROGRESS"`

	// DeregisterNeedsRecordSets authorizes route53:ChangeResourceRecordSets without aws:ViaAWSService.
	DeregisterNeedsRecordSets bool `switch:"deregister-needs-record-sets" assumes:"DeregisterInstance needs no route53:ChangeResourceRecordSets, or uses it with aws:ViaAWSService"`

	// SlowDNS makes DNS follow Cloud Map two minutes late.
	SlowDNS bool `switch:"slow-dns" assumes:"DNS follows a finished Cloud Map operation within 30 seconds"`

	// StoppingTaskLosesCredentials takes a task's credentials away when it gets SIGTERM.
	StoppingTaskLosesCredentials bool `switch:"stopping-task-loses-credentials" assumes:"A stopping task keeps its role's credentials until its containers exit"`

	// TaskMissingLong has DescribeTasks report a task that RunTask started as MISSING for ten minutes, and ListTasks
	// leave it out for four.
	TaskMissingLong bool `switch:"task-missing-long" assumes:"A task that was just started is reported as MISSING, if at all, for under five minutes"`

	// InactiveDefinitionHidden has DescribeTaskDefinition refuse a task definition that has been deregistered.
	InactiveDefinitionHidden bool `switch:"inactive-definition-hidden" assumes:"A deregistered task definition can still be described"`

	// CodeBuild

	// BuildListedLate leaves a build out of ListBuildsForProject for four minutes.
	BuildListedLate bool `switch:"build-listed-late" assumes:"ListBuildsForProject shows a build as soon as it has been started"`

	// Lambda and CloudFront

	// UpdateClearsReservation has a function's update remove reserved concurrency that its template does not set.
	UpdateClearsReservation bool `switch:"update-clears-reservation" assumes:"Updating a function that has no ReservedConcurrentExecutions property leaves its reserved concurrency alone"`

	// UnreservedIgnoresProvisioned reports UnreservedConcurrentExecutions without subtracting provisioned concurrency.
	UnreservedIgnoresProvisioned bool `switch:"unreserved-ignores-provisioned" assumes:"UnreservedConcurrentExecutions is reduced by the provisioned concurrency of functions that have no reservation"`

	// ProvisionedFreedSlowly keeps lowered provisioned concurrency out of the unreserved pool for ten minutes.
	ProvisionedFreedSlowly bool `switch:"provisioned-freed-slowly" assumes:"Lowered provisioned concurrency is free for other functions within two minutes"`

	// ReplicasNeedRole keeps an edge function's replicas for good if its execution role is deleted before they are gone.
	ReplicasNeedRole bool `switch:"replicas-need-role" assumes:"CloudFront removes an edge function's replicas even after its execution role has been deleted"`

	// WAF

	// UnchangedSetKeepsToken keeps the lock token when UpdateIPSet changes nothing.
	UnchangedSetKeepsToken bool `switch:"unchanged-set-keeps-token" assumes:"UpdateIPSet issues a new lock token even if nothing changed"`

	// StaleIPSetReads has GetIPSet show a set as it was 20 seconds ago.
	StaleIPSetReads bool `switch:"stale-ip-set-reads" assumes:"GetIPSet shows every update that has returned"`

	// ThrottledUpdateWrites applies the first UpdateIPSet with each lock token, and then responds that it was throttled.
	ThrottledUpdateWrites bool `switch:"throttled-update-writes" assumes:"An UpdateIPSet that gets a 4xx response wrote nothing"`

	// OmittedDescriptionStays keeps the description when UpdateIPSet has none.
	OmittedDescriptionStays bool `switch:"omitted-description-stays" assumes:"UpdateIPSet without Description erases the description"`

	// NewSetHasNoTagsYet lists no tags for a set in its first 30 seconds.
	NewSetHasNoTagsYet bool `switch:"new-set-has-no-tags-yet" assumes:"A new IP set's tags can be read as soon as the set can"`

	// IAM, API Gateway and EventBridge

	// APIAuthorizesRouteKey makes IAM check the route's own method and path, such as ANY and /v1/{proxy+}.
	APIAuthorizesRouteKey bool `switch:"api-authorizes-route-key" assumes:"Under the route ANY /v1/{proxy+}, IAM checks the request's own method and path"`
	// APIOmitsCaller leaves userArn out of the event that an API's function gets.
	APIOmitsCaller bool `switch:"api-omits-caller" assumes:"requestContext.authorizer.iam.userArn names the caller"`
}
