AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: Stackhand - custom resources, hooks and post-deploy actions for other CloudFormation stacks

Parameters:
  Name:
    Type: String
    Default: stackhand
    AllowedPattern: "(?!aws|ssm)[a-z][a-z0-9-]{0,31}"
    ConstraintDescription: must be up to 32 lower-case letters, digits and hyphens that start with a letter, and not with aws or ssm, which SSM reserves
    Description: Starts the name of every function and export. Never change it, because stacks hold these names.
  PassRoleArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The roles that tasks may be started with, as ARNs with wildcards. Empty allows any role of this account.
  TargetTag:
    Type: String
    Default: ""
    # The pattern also keeps quotes and policy variables out of TargetTagPolicy, which is built as text.
    AllowedPattern: "((?![aA][wW][sS]:)[A-Za-z0-9_.:/+@-]+=[A-Za-z0-9_.:/+@-]+)?"
    MaxLength: 128
    ConstraintDescription: "must be key=value, in up to 128 letters, digits and _ . : / + @ -, with a key that does not start with aws:"
    Description: A tag, as key=value. IAM then lets this install run, change and delete only what carries it.
  ExtraReplyHosts:
    Type: String
    Default: ""
    Description: Domains, beside AWS's own and separated by commas, that CloudFormation's ResponseURL may be on.
  VerifyRequests:
    Type: String
    Default: Report
    AllowedValues: ["Off", Report, Enforce]
    Description: What to do about a request that its stack's events do not confirm. Run stackhand selftest --only verify-requests before choosing Enforce.
  PermissionsBoundary:
    Type: String
    Default: ""
    Description: The ARN of a permissions boundary for every role.
  RolePath:
    Type: String
    Default: /
    AllowedPattern: '/([\w+=,.@-]+/)*'
    MaxLength: 512
    ConstraintDescription: must start and end with a slash, as /platform/ does
    Description: The IAM path of every role. Changing it replaces the roles.
  KmsKeyArn:
    Type: String
    Default: ""
    AllowedPattern: "(arn:[^:]+:kms:[^:]+:[0-9]+:key/.+)?"
    Description: The ARN of a KMS key for the ledger, snapshots, logs, topics and queues. Its policy must allow the services that docs/install.md lists.
  AuditLogs:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Log the state machines' failures, without payloads, and every call to the API.
  LogRetentionDays:
    Type: Number
    Default: 90
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
  FunctionTimeout:
    Type: Number
    Default: 30
    MinValue: 30
    MaxValue: 900
    Description: Raise it for sam local invoke only, where waits run inline. Deployed, a higher value delays recovery from a hang.

  # Migration
  EnableMigration:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

  # Concurrency
  EnableConcurrency:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

  # Edge cleanup
  EnableEdgeCleanup:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Has no effect in a partition without Lambda@Edge.

  # Post-deploy actions
  EnableActions:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

  # IP sets
  EnableIPSet:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

  # Handlers
  EnableHandler:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

  # Drain
  EnableDrain:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]

  # Guard and macro
  GuardMode:
    Type: String
    Default: "Off"
    AllowedValues: ["Off", Warn, Fail]
    Description: What the hook does about a hazard. It covers every stack in this account and region.
  EnableMacro:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
  MacroName:
    Type: String
    Default: Stackhand
    AllowedPattern: "[A-Za-z][A-Za-z0-9-]{0,63}"
    Description: What templates list under Transform. A second install in one account and region needs another.

  # API
  EnableApi:
    Type: String
    Default: "true"
    AllowedValues: ["true", "false"]
    Description: Has no effect in ap-east-2 and ap-southeast-6, where CloudFormation cannot create an HTTP API.

Rules:
  # Refused, so that nobody relies on a hook that is not there.
  GuardNeedsLambdaHooks:
    RuleCondition: !Not [!Equals [!Ref GuardMode, "Off"]]
    Assertions:
      - Assert: !Not [{"Fn::Contains": [[us-gov-east-1, us-gov-west-1, cn-north-1, cn-northwest-1], !Ref AWS::Region]}]
        AssertDescription: GuardMode must be Off in GovCloud and China, which have no Lambda hooks. Run stackhand check in your pipeline instead.

Conditions:
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasKey: !Not [!Equals [!Ref KmsKeyArn, ""]]
  HasTargetTag: !Not [!Equals [!Ref TargetTag, ""]]
  HasRolePath: !Not [!Equals [!Ref RolePath, /]]
  HasAuditLogs: !Equals [!Ref AuditLogs, "true"]
  LimitsPassRole: !Not [!Equals [!Join ["", !Ref PassRoleArns], ""]]

  # Migration
  MigrationEnabled: !Equals [!Ref EnableMigration, "true"]

  # Concurrency
  ConcurrencyEnabled: !Equals [!Ref EnableConcurrency, "true"]

  # Edge cleanup
  # Only the commercial partition has Lambda@Edge.
  EdgeCleanupEnabled: !And
    - !Equals [!Ref EnableEdgeCleanup, "true"]
    - !Equals [!Ref AWS::Partition, aws]
  # Only a stack in us-east-1 can have an edge function among its own resources.
  EdgeSweepEnabled: !And
    - !Condition EdgeCleanupEnabled
    - !Equals [!Ref AWS::Region, us-east-1]

  # Post-deploy actions
  ActionsEnabled: !Equals [!Ref EnableActions, "true"]
  ActionsAudited: !And [!Condition ActionsEnabled, !Condition HasAuditLogs]

  # IP sets
  IPSetEnabled: !Equals [!Ref EnableIPSet, "true"]

  # Handlers
  HandlerEnabled: !Equals [!Ref EnableHandler, "true"]

  # Drain
  DrainEnabled: !Equals [!Ref EnableDrain, "true"]

  # Guard and macro
  # GovCloud and China have no AWS::CloudFormation::LambdaHook. The regions are named, so that cfn-lint can follow this.
  GuardEnabled: !And
    - !Not [!Equals [!Ref GuardMode, "Off"]]
    - !Not
      - !Or
        - !Equals [!Ref AWS::Region, us-gov-east-1]
        - !Equals [!Ref AWS::Region, us-gov-west-1]
        - !Equals [!Ref AWS::Region, cn-north-1]
        - !Equals [!Ref AWS::Region, cn-northwest-1]
  GuardFails: !Equals [!Ref GuardMode, Fail]
  MacroEnabled: !Equals [!Ref EnableMacro, "true"]

  # API
  # These regions have no AWS::ApiGatewayV2 types.
  ApiEnabled: !And
    - !Equals [!Ref EnableApi, "true"]
    - !Not [!Equals [!Ref AWS::Region, ap-east-2]]
    - !Not [!Equals [!Ref AWS::Region, ap-southeast-6]]
  ApiAudited: !And [!Condition ApiEnabled, !Condition HasAuditLogs]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [arm64]
    # Lambda gives CPU in proportion to memory. The providers have more, so that a cold start is not starved of it.
    MemorySize: 128
    Timeout: !Ref FunctionTimeout
    Environment:
      Variables:
        STACKHAND_NAME: !Ref Name
        STACKHAND_TABLE: !Ref Ledger
        STACKHAND_OPERATION_MACHINE: !Ref OperationMachine
        STACKHAND_RETRY_QUEUE: !Ref RetryQueue
        STACKHAND_REPLY_HOSTS: !Ref ExtraReplyHosts
        STACKHAND_TARGET_TAG: !Ref TargetTag
        STACKHAND_VERIFY_REQUESTS: !Ref VerifyRequests
        # The watchdog can let a rollback of these go on without their provider or the ledger.
        STACKHAND_TYPES_WITHOUT_ATTRIBUTES: Custom::IPSetEntries Custom::PostDeployActions Custom::SequencedConcurrency
        # Declared so that sam local invoke --env-vars can set them.
        AWS_ENDPOINT_URL: ""
        STACKHAND_LOCAL_TABLE: ""
        STACKHAND_USE_AWS: ""

Resources:
  # Engine

  # Losing it would run every migration again, so it outlives the stack. Not RetainExceptOnCreate: a first install
  # that fails could not delete a protected table, and would end in ROLLBACK_FAILED.
  Ledger:
    # checkov:skip=CKV_AWS_119: KmsKeyArn sets the key. It is optional, because a key costs money.
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Retain
    UpdateReplacePolicy: Retain
    Properties:
      DeletionProtectionEnabled: true
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
        - {AttributeName: running, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      GlobalSecondaryIndexes:
        - IndexName: running
          KeySchema:
            - {AttributeName: running, KeyType: HASH}
            - {AttributeName: sk, KeyType: RANGE}
          Projection: {ProjectionType: ALL}
      TimeToLiveSpecification: {AttributeName: expires, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}
      SSESpecification: !If [HasKey, {SSEEnabled: true, SSEType: KMS, KMSMasterKeyId: !Ref KmsKeyArn}, !Ref AWS::NoValue]

  # DynamoDB, S3, SNS and SQS use the key with their caller's rights.
  KeyPolicy:
    Type: AWS::IAM::Policy
    Condition: HasKey
    Properties:
      PolicyName: key
      Roles:
        - !Ref WatchdogRole
        - !If [MigrationEnabled, !Ref MigrationRole, !Ref AWS::NoValue]
        - !If [ConcurrencyEnabled, !Ref ConcurrencyRole, !Ref AWS::NoValue]
        - !If [EdgeCleanupEnabled, !Ref EdgeCleanupRole, !Ref AWS::NoValue]
        - !If [ActionsEnabled, !Ref ActionsRole, !Ref AWS::NoValue]
        - !If [ActionsEnabled, !Ref NotificationRole, !Ref AWS::NoValue]
        - !If [IPSetEnabled, !Ref IPSetRole, !Ref AWS::NoValue]
        - !If [HandlerEnabled, !Ref HandlerRole, !Ref AWS::NoValue]
        - !If [DrainEnabled, !Ref DrainRole, !Ref AWS::NoValue]
        - !If [GuardEnabled, !Ref GuardRole, !Ref AWS::NoValue]
        - !If [ApiEnabled, !Ref ApiRole, !Ref AWS::NoValue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: kms:Decrypt
            Resource: !Ref KmsKeyArn
            Condition:
              StringLike: {kms:ViaService: dynamodb.*}
          - Effect: Allow
            Action: [kms:Decrypt, kms:GenerateDataKey]
            Resource: !Ref KmsKeyArn
            Condition:
              StringLike: {kms:ViaService: [s3.*, sns.*, sqs.*]}

  # It only denies, so it also limits any right that is added to these roles. It is text, because the tag's key is
  # part of a condition's key, where YAML cannot hold a function.
  TargetTagPolicy:
    Type: AWS::IAM::Policy
    Condition: HasTargetTag
    Properties:
      PolicyName: target-tag
      Roles:
        - !Ref OperationMachineRole
        - !If [MigrationEnabled, !Ref MigrationRole, !Ref AWS::NoValue]
        - !If [ConcurrencyEnabled, !Ref ConcurrencyRole, !Ref AWS::NoValue]
        - !If [EdgeCleanupEnabled, !Ref EdgeCleanupRole, !Ref AWS::NoValue]
        - !If [ActionsEnabled, !Ref ActionsRole, !Ref AWS::NoValue]
        - !If [ActionsEnabled, !Ref PostStackMachineRole, !Ref AWS::NoValue]
        - !If [IPSetEnabled, !Ref IPSetRole, !Ref AWS::NoValue]
        - !If [DrainEnabled, !Ref DrainRole, !Ref AWS::NoValue]
        - !If [ApiEnabled, !Ref ApiRole, !Ref AWS::NoValue]
      PolicyDocument: !Sub
        - |
          {"Version": "2012-10-17", "Statement": [
            {
              "Sid": "RunOnlyTaggedOrOwn",
              "Effect": "Deny",
              "Action": ["lambda:InvokeFunction", "states:StartExecution"],
              "NotResource": [
                "${Functions}-actions", "${Functions}-concurrency", "${Functions}-edgecleanup", "${Functions}-handler",
                "${Functions}-ipset", "${Functions}-migration", "${Functions}-transform", "${Functions}-watchdog",
                "${Machines}-operation", "${Machines}-post-stack"
              ],
              "Condition": {"StringNotEquals": {"aws:ResourceTag/${Key}": "${Value}"}}
            },
            {
              "Sid": "ChangeOnlyTagged",
              "Effect": "Deny",
              "Action": [
                "cloudformation:CreateChangeSet", "cloudformation:DeleteChangeSet", "cloudformation:ExecuteChangeSet",
                "codebuild:StartBuild", "codebuild:StopBuild", "ecs:RunTask", "ecs:StopTask",
                "lambda:DeleteFunction", "lambda:DeleteFunctionConcurrency", "lambda:PutFunctionConcurrency",
                "lambda:DeleteProvisionedConcurrencyConfig", "lambda:PutProvisionedConcurrencyConfig",
                "logs:DeleteLogGroup", "servicediscovery:DeregisterInstance", "servicediscovery:RegisterInstance",
                "states:StopExecution", "wafv2:DeleteIPSet", "wafv2:UntagResource", "wafv2:UpdateIPSet"
              ],
              "Resource": [
                "arn:${AWS::Partition}:cloudformation:*:*:stack/*", "arn:${AWS::Partition}:codebuild:*:*:project/*",
                "arn:${AWS::Partition}:ecs:*:*:task-definition/*", "arn:${AWS::Partition}:ecs:*:*:task/*",
                "arn:${AWS::Partition}:lambda:*:*:function:*", "arn:${AWS::Partition}:logs:*:*:log-group:*",
                "arn:${AWS::Partition}:servicediscovery:*:*:service/*", "arn:${AWS::Partition}:states:*:*:execution:*",
                "arn:${AWS::Partition}:wafv2:*:*:*"
              ],
              "Condition": {"StringNotEquals": {"aws:ResourceTag/${Key}": "${Value}"}}
            },
            {
              "Sid": "CreateOnlyTagged",
              "Effect": "Deny",
              "Action": ["ecs:RegisterTaskDefinition", "wafv2:CreateIPSet", "wafv2:TagResource"],
              "Resource": "*",
              "Condition": {"StringNotEquals": {"aws:RequestTag/${Key}": "${Value}", "aws:ResourceTag/${Key}": "${Value}"}}
            },
            {
              "Sid": "TakeNoSetFromAnotherInstall",
              "Effect": "Deny",
              "Action": "wafv2:TagResource",
              "Resource": "*",
              "Condition": {"Null": {"aws:ResourceTag/${Key}": "false"}, "StringNotEquals": {"aws:ResourceTag/${Key}": "${Value}"}}
            }
          ]}
        - Functions: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}
          Machines: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Name}
          Key: !Select [0, !Split ["=", !Ref TargetTag]]
          # The added = keeps the index in range when the parameter is empty.
          Value: !Select [1, !Split ["=", !Sub "${TargetTag}="]]

  OperationMachine:
    Type: AWS::Serverless::StateMachine
    Properties:
      Name: !Sub ${Name}-operation
      DefinitionUri: statemachines/operation.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        Watchdog: !Sub ${Name}-watchdog
      Role: !GetAtt OperationMachineRole.Arn
      Logging: !If
        - HasAuditLogs
        - Level: ERROR
          IncludeExecutionData: false
          Destinations: [{CloudWatchLogsLogGroup: {LogGroupArn: !GetAtt OperationMachineLogs.Arn}}]
        - !Ref AWS::NoValue

  # The prefix /aws/vendedlogs/ keeps the account's log delivery policy from growing towards its size limit.
  OperationMachineLogs:
    Type: AWS::Logs::LogGroup
    Condition: HasAuditLogs
    Properties:
      LogGroupName: !Sub /aws/vendedlogs/states/${Name}-operation
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  OperationMachineRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: operation
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # The providers, and users' functions once a provider has checked whose they are.
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*
              # Step Functions sets up its log delivery with these. They have no resource-level permissions.
              - !If
                - HasAuditLogs
                - Effect: Allow
                  Action:
                    - logs:CreateLogDelivery
                    - logs:DeleteLogDelivery
                    - logs:DescribeLogGroups
                    - logs:DescribeResourcePolicies
                    - logs:GetLogDelivery
                    - logs:ListLogDeliveries
                    - logs:PutResourcePolicy
                    - logs:UpdateLogDelivery
                  Resource: "*"
                - !Ref AWS::NoValue

  # Watchdog

  WatchdogFunction:
    Type: AWS::Serverless::Function
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-watchdog
      Description: Takes over from a function or an execution that died, and runs the reconciler
      CodeUri: functions/watchdog
      Role: !GetAtt WatchdogRole.Arn
      Environment:
        Variables:
          STACKHAND_DEAD_LETTER_QUEUE: !Ref DeadLetters
          # These functions get the scheduled event only while the running index has a record with their prefix.
          STACKHAND_RECONCILERS: !Sub "drain=${Name}-drain edge-sweep#=${Name}-edgecleanup"
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt RetryQueue.Arn}

  # Topics and queues wait for this. A log group refuses a key that AWS's services cannot use, where they would lose messages.
  WatchdogLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-watchdog
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  WatchdogRole:
    Type: AWS::IAM::Role
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: watchdog
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt WatchdogLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: [!GetAtt Ledger.Arn, !Sub "${Ledger.Arn}/index/running"]
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Ref OperationMachine
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              - Effect: Allow
                Action: states:DescribeExecution
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:${Name}-operation:*
              - Effect: Allow
                Action: [sqs:SendMessage, sqs:ReceiveMessage, sqs:DeleteMessage]
                Resource: !GetAtt RetryQueue.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt DeadLetters.Arn
              # To deliver an event from the retry queue again, or to pass on the scheduled one.
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource:
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-actions
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-concurrency
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-drain
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-edgecleanup
                  - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-notification

  ExecutionDiedRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.states]
        detail-type: [Step Functions Execution Status Change]
        detail:
          stateMachineArn: [!Ref OperationMachine]
          status: [FAILED, TIMED_OUT, ABORTED]
      Targets:
        - {Id: watchdog, Arn: !GetAtt WatchdogFunction.Arn}

  ExecutionDiedPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref WatchdogFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ExecutionDiedRule.Arn

  StackDeletedRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.cloudformation]
        detail-type: [CloudFormation Stack Status Change]
        detail:
          status-details:
            status: [DELETE_COMPLETE]
      Targets:
        - {Id: watchdog, Arn: !GetAtt WatchdogFunction.Arn}

  StackDeletedPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref WatchdogFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt StackDeletedRule.Arn

  # These two wake an operation sooner. It polls as well. A task's end is also saved, in case ECS forgets it in an outage.
  TaskChangedRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ecs]
        detail-type: [ECS Task State Change]
        detail:
          startedBy: [{prefix: stackhand/}]
          lastStatus: [RUNNING, STOPPED]
      Targets:
        - {Id: watchdog, Arn: !GetAtt WatchdogFunction.Arn}
        - !If [ActionsEnabled, {Id: actions, Arn: !GetAtt ActionsFunction.Arn}, !Ref AWS::NoValue]

  TaskChangedPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref WatchdogFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt TaskChangedRule.Arn

  BuildChangedRule:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.codebuild]
        detail-type: [CodeBuild Build State Change]
      Targets:
        - {Id: watchdog, Arn: !GetAtt WatchdogFunction.Arn}
        - !If [ActionsEnabled, {Id: actions, Arn: !GetAtt ActionsFunction.Arn}, !Ref AWS::NoValue]

  BuildChangedPermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref WatchdogFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt BuildChangedRule.Arn

  # Recovery

  # Holds requests and notifications that could not be recorded. A request holds its signed URL, so it is encrypted.
  RetryQueue:
    Type: AWS::SQS::Queue
    DependsOn: WatchdogLogs
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, false, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]
      # So that listing the queue hides nothing from the reconciler, which asks for a timeout of its own.
      VisibilityTimeout: 0

  # Each target restarts whatever of its own nothing is driving. The watchdog also drains the retry queue.
  ReconcileRule:
    Type: AWS::Events::Rule
    Properties:
      ScheduleExpression: rate(3 minutes)
      Targets:
        - {Id: watchdog, Arn: !GetAtt WatchdogFunction.Arn}
        - !If [ActionsEnabled, {Id: actions, Arn: !GetAtt ActionsFunction.Arn}, !Ref AWS::NoValue]

  WatchdogReconcilePermission:
    Type: AWS::Lambda::Permission
    Properties:
      FunctionName: !Ref WatchdogFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ReconcileRule.Arn

  # Alarms

  # CloudFormation invokes a custom resource's function, and a macro's, with the rights of whoever deploys.
  DeployerPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Deploy stacks that use Stackhand's resources and macro
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: lambda:InvokeFunction
            Resource:
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-actions
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-concurrency
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-edgecleanup
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-handler
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-ipset
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-migration
              - !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:${Name}-transform

  DeployerPolicyParameter:
    Type: AWS::SSM::Parameter
    Properties:
      Name: !Sub /${Name}/DeployerPolicy
      Type: String
      Value: !Ref DeployerPolicy

  AlertsTopic:
    Type: AWS::SNS::Topic
    DependsOn: WatchdogLogs
    Properties:
      TopicName: !Sub ${Name}-alerts
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  AlertsTopicPolicy:
    Type: AWS::SNS::TopicPolicy
    Properties:
      Topics: [!Ref AlertsTopic]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: cloudwatch.amazonaws.com}
            Action: sns:Publish
            Resource: !Ref AlertsTopic
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}

  DeadLetters:
    Type: AWS::SQS::Queue
    DependsOn: WatchdogLogs
    Properties:
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: !If [HasKey, false, true]
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name}-DeadLetters
      AlarmDescription: An event could not be handled, and is in the dead-letter queue.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt DeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertsTopic]

  ReplyLostAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name}-ReplyLost
      AlarmDescription: A reply did not reach CloudFormation, so a stack waits until its ServiceTimeout. Search Stackhand's logs for ReplyLost.
      Namespace: Stackhand
      MetricName: ReplyLost
      Dimensions: [{Name: Install, Value: !Ref Name}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertsTopic]

  RollbackUnfinishedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name}-RollbackUnfinished
      AlarmDescription: A stack rolled back before Stackhand had finished its part. Search Stackhand's logs for RollbackUnfinished.
      Namespace: Stackhand
      MetricName: RollbackUnfinished
      Dimensions: [{Name: Install, Value: !Ref Name}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertsTopic]

  WorkUnfinishedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name}-WorkUnfinished
      AlarmDescription: Work that went on after the reply failed or was given up. Search Stackhand's logs for WorkUnfinished.
      Namespace: Stackhand
      MetricName: WorkUnfinished
      Dimensions: [{Name: Install, Value: !Ref Name}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertsTopic]

  UnverifiedRequestAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub ${Name}-UnverifiedRequest
      AlarmDescription: A request or a step did not come from where it claims to. Search Stackhand's logs for UnverifiedRequest.
      Namespace: Stackhand
      MetricName: UnverifiedRequest
      Dimensions: [{Name: Install, Value: !Ref Name}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertsTopic]

  # Migration

  MigrationFunction:
    Type: AWS::Serverless::Function
    Condition: MigrationEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-migration
      Description: Serves Custom::Migration
      CodeUri: functions/migration
      Role: !GetAtt MigrationRole.Arn
      # Memory buys CPU, and a skipped migration is a cold start in almost every deployment.
      MemorySize: 1024
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: Lambda, Destination: !GetAtt WatchdogFunction.Arn}

  MigrationLogs:
    Type: AWS::Logs::LogGroup
    Condition: MigrationEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-migration
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  MigrationRole:
    Type: AWS::IAM::Role
    Condition: MigrationEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: migration
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt MigrationLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Query]
                Resource: [!GetAtt Ledger.Arn, !Sub "${Ledger.Arn}/index/running"]
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Ref OperationMachine
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt WatchdogFunction.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt RetryQueue.Arn
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents, cloudformation:ListStackResources, cloudformation:GetTemplate]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              # These have no resource to be limited to.
              - Effect: Allow
                Action: [ecs:DescribeTaskDefinition, ecs:ListTasks]
                Resource: "*"
              - Effect: Allow
                Action: ecs:RunTask
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/*:*
              # An Undo runs on a copy if CloudFormation has deregistered its task definition.
              - Effect: Allow
                Action: ecs:RegisterTaskDefinition
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/stackhand-undo:*
              - Effect: Allow
                Action: [ecs:DescribeTasks, ecs:StopTask]
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
              # A task gets the TargetTag as it starts, so that it can be stopped. An Undo's copy keeps its original's.
              - !If
                - HasTargetTag
                - Effect: Allow
                  Action: ecs:TagResource
                  Resource:
                    - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
                    - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/stackhand-undo:*
                  Condition:
                    StringEquals: {ecs:CreateAction: [RunTask, RegisterTaskDefinition]}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: iam:PassRole
                Resource: !If
                  - LimitsPassRole
                  - !Ref PassRoleArns
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
                Condition:
                  StringEquals: {iam:PassedToService: ecs-tasks.amazonaws.com}
              - Effect: Allow
                Action: [codebuild:BatchGetProjects, codebuild:StartBuild, codebuild:BatchGetBuilds, codebuild:ListBuildsForProject, codebuild:StopBuild]
                Resource: !Sub arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:project/*
              - Effect: Allow
                Action: logs:GetLogEvents
                Resource: !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:*
              - Effect: Allow
                Action: [lambda:GetFunctionConfiguration, lambda:ListTags]
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*

  MigrationTokenParameter:
    Type: AWS::SSM::Parameter
    Condition: MigrationEnabled
    Properties:
      Name: !Sub /${Name}/MigrationToken
      Type: String
      Value: !GetAtt MigrationFunction.Arn

  # Concurrency

  ConcurrencyFunction:
    Type: AWS::Serverless::Function
    Condition: ConcurrencyEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-concurrency
      Description: Serves Custom::SequencedConcurrency
      CodeUri: functions/concurrency
      Role: !GetAtt ConcurrencyRole.Arn
      MemorySize: 512
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: Lambda, Destination: !GetAtt WatchdogFunction.Arn}

  # These events let the function report a reservation that an update has cleared.
  FunctionUpdatedRule:
    Type: AWS::Events::Rule
    Condition: ConcurrencyEnabled
    Properties:
      EventPattern:
        source: [aws.cloudformation]
        detail-type: [CloudFormation Resource Status Change]
        detail:
          stack-id: [{anything-but: [!Ref AWS::StackId]}]
          resource-type: [AWS::Lambda::Function]
          status-details:
            status: [UPDATE_COMPLETE]
      Targets:
        - {Id: concurrency, Arn: !GetAtt ConcurrencyFunction.Arn}

  FunctionUpdatedPermission:
    Type: AWS::Lambda::Permission
    Condition: ConcurrencyEnabled
    Properties:
      FunctionName: !Ref ConcurrencyFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt FunctionUpdatedRule.Arn

  ConcurrencyLogs:
    Type: AWS::Logs::LogGroup
    Condition: ConcurrencyEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-concurrency
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ConcurrencyRole:
    Type: AWS::IAM::Role
    Condition: ConcurrencyEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: concurrency
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ConcurrencyLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Query]
                Resource: !GetAtt Ledger.Arn
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Ref OperationMachine
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt WatchdogFunction.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt RetryQueue.Arn
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents, cloudformation:ListStackResources, cloudformation:GetTemplate]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              # This action has no resource-level permissions.
              - Effect: Allow
                Action: lambda:GetAccountSettings
                Resource: "*"
              - Effect: Allow
                Action:
                  - lambda:GetFunction
                  - lambda:ListTags
                  - lambda:PutFunctionConcurrency
                  - lambda:DeleteFunctionConcurrency
                  - lambda:ListProvisionedConcurrencyConfigs
                  - lambda:PutProvisionedConcurrencyConfig
                  - lambda:DeleteProvisionedConcurrencyConfig
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*

  ConcurrencyTokenParameter:
    Type: AWS::SSM::Parameter
    Condition: ConcurrencyEnabled
    Properties:
      Name: !Sub /${Name}/ConcurrencyToken
      Type: String
      Value: !GetAtt ConcurrencyFunction.Arn

  # Edge cleanup

  EdgeCleanupFunction:
    Type: AWS::Serverless::Function
    Condition: EdgeCleanupEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-edgecleanup
      Description: Serves Custom::EdgeFunctionCleanup
      CodeUri: functions/edgecleanup
      Role: !GetAtt EdgeCleanupRole.Arn
      MemorySize: 512
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: Lambda, Destination: !GetAtt WatchdogFunction.Arn}

  # A deployment that fails early retains its edge function without a request to Stackhand. These events start a search for it.
  EdgeRetainedRule:
    Type: AWS::Events::Rule
    Condition: EdgeSweepEnabled
    Properties:
      EventPattern:
        source: [aws.cloudformation]
        detail-type: [CloudFormation Resource Status Change]
        detail:
          resource-type: [AWS::Lambda::Function, Custom::EdgeFunctionCleanup]
          status-details:
            status: [DELETE_SKIPPED, CREATE_FAILED, UPDATE_FAILED]
      Targets:
        - {Id: edgecleanup, Arn: !GetAtt EdgeCleanupFunction.Arn}

  EdgeRetainedPermission:
    Type: AWS::Lambda::Permission
    Condition: EdgeSweepEnabled
    Properties:
      FunctionName: !Ref EdgeCleanupFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt EdgeRetainedRule.Arn

  EdgeCleanupLogs:
    Type: AWS::Logs::LogGroup
    Condition: EdgeCleanupEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-edgecleanup
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  EdgeCleanupRole:
    Type: AWS::IAM::Role
    Condition: EdgeCleanupEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: edgecleanup
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt EdgeCleanupLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Query]
                Resource: !GetAtt Ledger.Arn
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Ref OperationMachine
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt WatchdogFunction.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt RetryQueue.Arn
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents, cloudformation:ListStackResources]
                Resource:
                  - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
                  - !Sub arn:${AWS::Partition}:cloudformation:us-east-1:${AWS::AccountId}:stack/*
              - Effect: Allow
                Action: [cloudformation:DescribeStackEvents, cloudformation:GetTemplate]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:us-east-1:${AWS::AccountId}:stack/*
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${Ledger.Arn}/index/running
              # The first is asked by physical id, and so names no stack. The others have no resource-level permissions.
              - Effect: Allow
                Action: [cloudformation:DescribeStackResources, cloudformation:ListStacks, cloudfront:ListDistributions]
                Resource: "*"
              - Effect: Allow
                Action: [lambda:GetFunctionConfiguration, lambda:ListTags, lambda:DeleteFunction]
                Resource: !Sub arn:${AWS::Partition}:lambda:us-east-1:${AWS::AccountId}:function:*
              - Effect: Allow
                Action: account:ListRegions
                Resource: !Sub arn:${AWS::Partition}:account::${AWS::AccountId}:account
              - Effect: Allow
                Action: logs:DeleteLogGroup
                Resource: !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:/aws/lambda/us-east-1.*

  EdgeCleanupTokenParameter:
    Type: AWS::SSM::Parameter
    Condition: EdgeCleanupEnabled
    Properties:
      Name: !Sub /${Name}/EdgeCleanupToken
      Type: String
      Value: !GetAtt EdgeCleanupFunction.Arn

  EdgeDeletionOverdueAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: EdgeCleanupEnabled
    Properties:
      AlarmName: !Sub ${Name}-EdgeDeletionOverdue
      AlarmDescription: A Lambda@Edge function could not be deleted in 14 days. Search Stackhand's logs for EdgeDeletionOverdue.
      Namespace: Stackhand
      MetricName: EdgeDeletionOverdue
      Dimensions: [{Name: Install, Value: !Ref Name}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertsTopic]

  # Post-deploy actions

  ActionsFunction:
    Type: AWS::Serverless::Function
    Condition: ActionsEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-actions
      Description: Serves Custom::PostDeployActions and Custom::DeployGate, and steps the post-deploy machine
      CodeUri: functions/actions
      Role: !GetAtt ActionsRole.Arn
      MemorySize: 512
      Environment:
        Variables:
          # Spelt out, because the machine refers to this function.
          STACKHAND_POST_STACK_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Name}-post-stack
          STACKHAND_SNAPSHOTS: !Ref Snapshots
          STACKHAND_SNAPSHOTS_URL: !Sub https://${Snapshots.RegionalDomainName}
          STACKHAND_VERDICTS_TOPIC: !Ref VerdictsTopic
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: Lambda, Destination: !GetAtt WatchdogFunction.Arn}

  ActionsLogs:
    Type: AWS::Logs::LogGroup
    Condition: ActionsEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-actions
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ActionsRole:
    Type: AWS::IAM::Role
    Condition: ActionsEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: actions
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ActionsLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Query]
                Resource: [!GetAtt Ledger.Arn, !Sub "${Ledger.Arn}/index/running"]
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt WatchdogFunction.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt RetryQueue.Arn
              # A revert runs the macro again, and CloudFormation may invoke it as the caller.
              - !If
                - MacroEnabled
                - {Effect: Allow, Action: lambda:InvokeFunction, Resource: !GetAtt TransformFunction.Arn}
                - !Ref AWS::NoValue
              # Stackhand's two machines, and users' once the function has checked whose they are.
              - Effect: Allow
                Action: [states:StartExecution, states:DescribeStateMachine, states:ListTagsForResource]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:*
              - Effect: Allow
                Action: [states:DescribeExecution, states:StopExecution]
                Resource: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:execution:*
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents, cloudformation:ListStackResources, cloudformation:GetTemplate]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              # A revert runs under the stack's own service role. No role can be passed to CloudFormation.
              - Effect: Allow
                Action: [cloudformation:CreateChangeSet, cloudformation:DescribeChangeSet, cloudformation:ExecuteChangeSet, cloudformation:DeleteChangeSet]
                Resource:
                  - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
                  - !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:changeSet/*
              - Effect: Allow
                Action: cloudformation:CreateChangeSet
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:*:transform/*
              # CloudFormation may resolve SSM-typed parameters with its caller's rights. The function reads none itself.
              - Effect: Allow
                Action: ssm:GetParameters
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/*
                Condition:
                  ForAnyValue:StringEquals: {aws:CalledVia: cloudformation.amazonaws.com}
              # Every CDK stack has this one, and CDK's own deploy role is given it without a condition.
              - Effect: Allow
                Action: ssm:GetParameters
                Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/cdk-bootstrap/*/version
              - Effect: Allow
                Action: [s3:PutObject, s3:GetObject, s3:DeleteObject]
                Resource: !Sub ${Snapshots.Arn}/*
              - Effect: Allow
                Action: sns:Publish
                Resource: !Ref VerdictsTopic
              - Effect: Allow
                Action: events:PutEvents
                Resource: !Sub arn:${AWS::Partition}:events:${AWS::Region}:${AWS::AccountId}:event-bus/default
                Condition:
                  # The key is multivalued. ForAllValues alone would also allow a request without it.
                  ForAllValues:StringEquals: {events:source: stackhand}
                  "Null": {events:source: "false"}
              # ECS's have no resource to be limited to, and CloudWatch's need "*" to see composite alarms.
              - Effect: Allow
                Action: [ecs:DescribeTaskDefinition, ecs:ListTasks, cloudwatch:DescribeAlarms, cloudwatch:DescribeAlarmHistory]
                Resource: "*"
              - Effect: Allow
                Action: ecs:RunTask
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task-definition/*:*
              - Effect: Allow
                Action: [ecs:DescribeTasks, ecs:StopTask]
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
              # A task gets the TargetTag as it starts, so that it can be stopped.
              - !If
                - HasTargetTag
                - Effect: Allow
                  Action: ecs:TagResource
                  Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
                  Condition:
                    StringEquals: {ecs:CreateAction: RunTask}
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: iam:PassRole
                Resource: !If
                  - LimitsPassRole
                  - !Ref PassRoleArns
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/*
                Condition:
                  StringEquals: {iam:PassedToService: ecs-tasks.amazonaws.com}
              - Effect: Allow
                Action: [codebuild:BatchGetProjects, codebuild:StartBuild, codebuild:BatchGetBuilds, codebuild:ListBuildsForProject, codebuild:StopBuild]
                Resource: !Sub arn:${AWS::Partition}:codebuild:${AWS::Region}:${AWS::AccountId}:project/*
              - Effect: Allow
                Action: logs:GetLogEvents
                Resource: !Sub arn:${AWS::Partition}:logs:*:${AWS::AccountId}:log-group:*
              - Effect: Allow
                Action: [lambda:GetFunctionConfiguration, lambda:ListTags]
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*

  PostStackMachine:
    Type: AWS::Serverless::StateMachine
    Condition: ActionsEnabled
    Properties:
      Name: !Sub ${Name}-post-stack
      DefinitionUri: statemachines/post-stack.asl.json
      DefinitionSubstitutions:
        Partition: !Ref AWS::Partition
        ActionsFunction: !GetAtt ActionsFunction.Arn
      Role: !GetAtt PostStackMachineRole.Arn
      Logging: !If
        - ActionsAudited
        - Level: ERROR
          IncludeExecutionData: false
          Destinations: [{CloudWatchLogsLogGroup: {LogGroupArn: !GetAtt PostStackMachineLogs.Arn}}]
        - !Ref AWS::NoValue

  PostStackMachineLogs:
    Type: AWS::Logs::LogGroup
    Condition: ActionsAudited
    Properties:
      LogGroupName: !Sub /aws/vendedlogs/states/${Name}-post-stack
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  PostStackMachineRole:
    Type: AWS::IAM::Role
    Condition: ActionsEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: states.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              StringEquals: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: post-stack
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              # The actions function, and users' functions once that has checked whose they are.
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*
              # Step Functions sets up its log delivery with these. They have no resource-level permissions.
              - !If
                - HasAuditLogs
                - Effect: Allow
                  Action:
                    - logs:CreateLogDelivery
                    - logs:DeleteLogDelivery
                    - logs:DescribeLogGroups
                    - logs:DescribeResourcePolicies
                    - logs:GetLogDelivery
                    - logs:ListLogDeliveries
                    - logs:PutResourcePolicy
                    - logs:UpdateLogDelivery
                  Resource: "*"
                - !Ref AWS::NoValue

  RunDiedRule:
    Type: AWS::Events::Rule
    Condition: ActionsEnabled
    Properties:
      EventPattern:
        source: [aws.states]
        detail-type: [Step Functions Execution Status Change]
        detail:
          stateMachineArn: [!Ref PostStackMachine]
          status: [FAILED, TIMED_OUT, ABORTED]
      Targets:
        - Id: actions
          Arn: !GetAtt ActionsFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  RunDiedPermission:
    Type: AWS::Lambda::Permission
    Condition: ActionsEnabled
    Properties:
      FunctionName: !Ref ActionsFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt RunDiedRule.Arn

  # The execution of a StateMachine action is named stackhand- and then the run's id, which starts with the year.
  ActionExecutionChangedRule:
    Type: AWS::Events::Rule
    Condition: ActionsEnabled
    Properties:
      EventPattern:
        source: [aws.states]
        detail-type: [Step Functions Execution Status Change]
        detail:
          name: [{prefix: stackhand-2}]
      Targets:
        - {Id: actions, Arn: !GetAtt ActionsFunction.Arn}

  ActionExecutionChangedPermission:
    Type: AWS::Lambda::Permission
    Condition: ActionsEnabled
    Properties:
      FunctionName: !Ref ActionsFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ActionExecutionChangedRule.Arn

  ActionsTaskChangedPermission:
    Type: AWS::Lambda::Permission
    Condition: ActionsEnabled
    Properties:
      FunctionName: !Ref ActionsFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt TaskChangedRule.Arn

  ActionsBuildChangedPermission:
    Type: AWS::Lambda::Permission
    Condition: ActionsEnabled
    Properties:
      FunctionName: !Ref ActionsFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt BuildChangedRule.Arn

  ActionsReconcilePermission:
    Type: AWS::Lambda::Permission
    Condition: ActionsEnabled
    Properties:
      FunctionName: !Ref ActionsFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ReconcileRule.Arn

  # Retained, because a bucket that still holds a baseline cannot be deleted.
  Snapshots:
    # checkov:skip=CKV_AWS_18: Access logs would need a second bucket. CloudTrail data events can record access.
    # checkov:skip=CKV_AWS_21: A snapshot holds parameter values, so one that is deleted must not live on as a version.
    Type: AWS::S3::Bucket
    Condition: ActionsEnabled
    DeletionPolicy: RetainExceptOnCreate
    UpdateReplacePolicy: Retain
    Properties:
      BucketEncryption:
        ServerSideEncryptionConfiguration:
          - ServerSideEncryptionByDefault: !If [HasKey, {SSEAlgorithm: "aws:kms", KMSMasterKeyID: !Ref KmsKeyArn}, {SSEAlgorithm: AES256}]
      PublicAccessBlockConfiguration: {BlockPublicAcls: true, BlockPublicPolicy: true, IgnorePublicAcls: true, RestrictPublicBuckets: true}
      OwnershipControls:
        Rules: [{ObjectOwnership: BucketOwnerEnforced}]

  SnapshotsPolicy:
    Type: AWS::S3::BucketPolicy
    Condition: ActionsEnabled
    Properties:
      Bucket: !Ref Snapshots
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Deny
            Principal: "*"
            Action: s3:*
            Resource: [!GetAtt Snapshots.Arn, !Sub "${Snapshots.Arn}/*"]
            Condition:
              Bool: {aws:SecureTransport: "false"}

  VerdictsTopic:
    Type: AWS::SNS::Topic
    Condition: ActionsEnabled
    DependsOn: WatchdogLogs
    Properties:
      TopicName: !Sub ${Name}-verdicts
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  RevertFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: ActionsEnabled
    Properties:
      AlarmName: !Sub ${Name}-RevertFailed
      AlarmDescription: A deployment failed its actions and could not be reverted. Search Stackhand's logs for RevertFailed.
      Namespace: Stackhand
      MetricName: RevertFailed
      Dimensions: [{Name: Install, Value: !Ref Name}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertsTopic]

  NotificationFunction:
    Type: AWS::Serverless::Function
    Condition: ActionsEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-notification
      Description: Starts the post-deploy machine when a registered stack has finished deploying
      CodeUri: functions/notification
      Role: !GetAtt NotificationRole.Arn
      Environment:
        Variables:
          STACKHAND_POST_STACK_MACHINE: !Sub arn:${AWS::Partition}:states:${AWS::Region}:${AWS::AccountId}:stateMachine:${Name}-post-stack
      EventInvokeConfig:
        DestinationConfig:
          OnFailure: {Type: SQS, Destination: !GetAtt RetryQueue.Arn}

  NotificationLogs:
    Type: AWS::Logs::LogGroup
    Condition: ActionsEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-notification
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  NotificationRole:
    Type: AWS::IAM::Role
    Condition: ActionsEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: notification
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt NotificationLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt Ledger.Arn
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Ref PostStackMachine
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt RetryQueue.Arn

  StackEventsTopic:
    Type: AWS::SNS::Topic
    Condition: ActionsEnabled
    DependsOn: WatchdogLogs
    Properties:
      TopicName: !Sub ${Name}-stack-events
      KmsMasterKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  StackEventsSubscription:
    Type: AWS::SNS::Subscription
    Condition: ActionsEnabled
    Properties:
      TopicArn: !Ref StackEventsTopic
      Protocol: lambda
      Endpoint: !GetAtt NotificationFunction.Arn
      RedrivePolicy: {deadLetterTargetArn: !GetAtt DeadLetters.Arn}

  StackEventsPermission:
    Type: AWS::Lambda::Permission
    Condition: ActionsEnabled
    Properties:
      FunctionName: !Ref NotificationFunction
      Action: lambda:InvokeFunction
      Principal: sns.amazonaws.com
      SourceArn: !Ref StackEventsTopic

  StackCompletedRule:
    Type: AWS::Events::Rule
    Condition: ActionsEnabled
    Properties:
      EventPattern:
        source: [aws.cloudformation]
        detail-type: [CloudFormation Stack Status Change]
        detail:
          status-details:
            status: [CREATE_COMPLETE, UPDATE_COMPLETE, IMPORT_COMPLETE]
      Targets:
        - Id: notification
          Arn: !GetAtt NotificationFunction.Arn
          DeadLetterConfig: {Arn: !GetAtt DeadLetters.Arn}

  StackCompletedPermission:
    Type: AWS::Lambda::Permission
    Condition: ActionsEnabled
    Properties:
      FunctionName: !Ref NotificationFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt StackCompletedRule.Arn

  UndeliveredPolicy:
    Type: AWS::SQS::QueuePolicy
    Condition: ActionsEnabled
    Properties:
      Queues: [!Ref DeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: [sns.amazonaws.com, events.amazonaws.com]}
            Action: sqs:SendMessage
            Resource: !GetAtt DeadLetters.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!Ref StackEventsTopic, !GetAtt StackCompletedRule.Arn, !GetAtt RunDiedRule.Arn]

  ActionsTokenParameter:
    Type: AWS::SSM::Parameter
    Condition: ActionsEnabled
    Properties:
      Name: !Sub /${Name}/ActionsToken
      Type: String
      Value: !GetAtt ActionsFunction.Arn

  StackEventsTopicParameter:
    Type: AWS::SSM::Parameter
    Condition: ActionsEnabled
    Properties:
      Name: !Sub /${Name}/StackEventsTopic
      Type: String
      Value: !Ref StackEventsTopic

  VerdictsTopicParameter:
    Type: AWS::SSM::Parameter
    Condition: ActionsEnabled
    Properties:
      Name: !Sub /${Name}/VerdictsTopic
      Type: String
      Value: !Ref VerdictsTopic

  # IP sets

  IPSetFunction:
    Type: AWS::Serverless::Function
    Condition: IPSetEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-ipset
      Description: Serves Custom::SharedIPSet and Custom::IPSetEntries
      CodeUri: functions/ipset
      Role: !GetAtt IPSetRole.Arn
      MemorySize: 512
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: Lambda, Destination: !GetAtt WatchdogFunction.Arn}

  IPSetLogs:
    Type: AWS::Logs::LogGroup
    Condition: IPSetEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-ipset
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  IPSetRole:
    Type: AWS::IAM::Role
    Condition: IPSetEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: ipset
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt IPSetLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Ledger.Arn
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Ref OperationMachine
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt WatchdogFunction.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt RetryQueue.Arn
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents, cloudformation:ListStackResources]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              # This action has no resource-level permissions.
              - Effect: Allow
                Action: wafv2:ListIPSets
                Resource: "*"
              - Effect: Allow
                Action:
                  - wafv2:CreateIPSet
                  - wafv2:GetIPSet
                  - wafv2:UpdateIPSet
                  - wafv2:DeleteIPSet
                  - wafv2:ListTagsForResource
                  - wafv2:TagResource
                  - wafv2:UntagResource
                Resource:
                  - !Sub arn:${AWS::Partition}:wafv2:${AWS::Region}:${AWS::AccountId}:regional/ipset/*
                  # CloudFront's sets are in one region, wherever Stackhand is.
                  - !Sub arn:${AWS::Partition}:wafv2:*:${AWS::AccountId}:global/ipset/*

  IPSetTokenParameter:
    Type: AWS::SSM::Parameter
    Condition: IPSetEnabled
    Properties:
      Name: !Sub /${Name}/IPSetToken
      Type: String
      Value: !GetAtt IPSetFunction.Arn

  # Handlers

  HandlerFunction:
    Type: AWS::Serverless::Function
    Condition: HandlerEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-handler
      Description: Serves custom resources of any type with your own handlers
      CodeUri: functions/handler
      Role: !GetAtt HandlerRole.Arn
      MemorySize: 512
      EventInvokeConfig:
        MaximumEventAgeInSeconds: 300
        MaximumRetryAttempts: 2
        DestinationConfig:
          OnFailure: {Type: Lambda, Destination: !GetAtt WatchdogFunction.Arn}

  HandlerLogs:
    Type: AWS::Logs::LogGroup
    Condition: HandlerEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-handler
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  HandlerRole:
    Type: AWS::IAM::Role
    Condition: HandlerEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: handler
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt HandlerLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:Query]
                Resource: [!GetAtt Ledger.Arn, !Sub "${Ledger.Arn}/index/running"]
              - Effect: Allow
                Action: states:StartExecution
                Resource: !Ref OperationMachine
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt WatchdogFunction.Arn
              - Effect: Allow
                Action: sqs:SendMessage
                Resource: !GetAtt RetryQueue.Arn
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents, cloudformation:ListStackResources, cloudformation:GetTemplate]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              # The operation machine invokes the handlers. This function only checks whose they are.
              - Effect: Allow
                Action: [lambda:GetFunctionConfiguration, lambda:ListTags]
                Resource: !Sub arn:${AWS::Partition}:lambda:${AWS::Region}:${AWS::AccountId}:function:*

  HandlerTokenParameter:
    Type: AWS::SSM::Parameter
    Condition: HandlerEnabled
    Properties:
      Name: !Sub /${Name}/HandlerToken
      Type: String
      Value: !GetAtt HandlerFunction.Arn

  # Drain

  DrainFunction:
    Type: AWS::Serverless::Function
    Condition: DrainEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-drain
      Description: Holds an ECS deployment until the old tasks' DNS records have expired
      CodeUri: functions/drain
      Role: !GetAtt DrainRole.Arn

  # ECS may leave a task in Cloud Map if the hook has registered it again. These events let the hook remove it.
  ServiceTaskStoppedRule:
    Type: AWS::Events::Rule
    Condition: DrainEnabled
    Properties:
      EventPattern:
        source: [aws.ecs]
        detail-type: [ECS Task State Change]
        detail:
          startedBy: [{prefix: ecs-svc/}]
          lastStatus: [STOPPED]
      Targets:
        - {Id: drain, Arn: !GetAtt DrainFunction.Arn}

  ServiceTaskStoppedPermission:
    Type: AWS::Lambda::Permission
    Condition: DrainEnabled
    Properties:
      FunctionName: !Ref DrainFunction
      Action: lambda:InvokeFunction
      Principal: events.amazonaws.com
      SourceArn: !GetAtt ServiceTaskStoppedRule.Arn

  DrainLogs:
    Type: AWS::Logs::LogGroup
    Condition: DrainEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-drain
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  DrainRole:
    # checkov:skip=CKV_AWS_111: Cloud Map changes Route 53 with this role's rights, in zones that the install cannot know.
    Type: AWS::IAM::Role
    Condition: DrainEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: drain
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt DrainLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem]
                Resource: !GetAtt Ledger.Arn
              - Effect: Allow
                Action: dynamodb:Query
                Resource: !Sub ${Ledger.Arn}/index/running
              - Effect: Allow
                Action: ecs:DescribeServiceDeployments
                Resource:
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/*
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service-deployment/*
              - Effect: Allow
                Action: ecs:DescribeServiceRevisions
                Resource:
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/*
                  - !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service-revision/*
              - Effect: Allow
                Action: ecs:DescribeServices
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/*
              - Effect: Allow
                Action: ecs:DescribeTasks
                Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
              - Effect: Allow
                Action:
                  - servicediscovery:DeregisterInstance
                  - servicediscovery:GetInstancesHealthStatus
                  - servicediscovery:GetOperation
                  - servicediscovery:GetService
                  - servicediscovery:ListInstances
                  - servicediscovery:RegisterInstance
                Resource: !Sub arn:${AWS::Partition}:servicediscovery:${AWS::Region}:${AWS::AccountId}:*
              # Cloud Map uses these with its caller's rights. They are as in AWS's AWSCloudMapRegisterInstanceAccess.
              - Effect: Allow
                Action:
                  - ec2:DescribeInstances
                  - route53:ChangeResourceRecordSets
                  - route53:CreateHealthCheck
                  - route53:DeleteHealthCheck
                  - route53:GetHealthCheck
                  - route53:GetHostedZone
                  - route53:ListHostedZonesByName
                  - route53:UpdateHealthCheck
                Resource: "*"

  # ECS assumes this to call the hook.
  DrainHookRole:
    Type: AWS::IAM::Role
    Condition: DrainEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: ecs.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: drain-hook
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt DrainFunction.Arn

  DrainTaskPolicy:
    # checkov:skip=CKV_AWS_111: Cloud Map changes health checks with the task's rights, and the install cannot know their ids.
    Type: AWS::IAM::ManagedPolicy
    Condition: DrainEnabled
    Properties:
      Description: Lets stackhand-drain take its task out of Cloud Map
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: ecs:DescribeServices
            Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:service/*
          - Effect: Allow
            Action: ecs:DescribeTasks
            Resource: !Sub arn:${AWS::Partition}:ecs:${AWS::Region}:${AWS::AccountId}:task/*
          - Effect: Allow
            Action: [servicediscovery:DeregisterInstance, servicediscovery:GetOperation, servicediscovery:GetService]
            Resource: !Sub arn:${AWS::Partition}:servicediscovery:${AWS::Region}:${AWS::AccountId}:*
          # Cloud Map's permissions reference requires the three on health checks for DeregisterInstance.
          - Effect: Allow
            Action:
              - route53:DeleteHealthCheck
              - route53:GetHealthCheck
              - route53:GetHostedZone
              - route53:ListHostedZonesByName
              - route53:UpdateHealthCheck
            Resource: "*"
          # The reference no longer requires this. The application shares the role, and must not be able to rewrite DNS.
          - Effect: Allow
            Action: route53:ChangeResourceRecordSets
            Resource: "*"
            Condition:
              Bool: {aws:ViaAWSService: "true"}

  DrainFailedAlarm:
    Type: AWS::CloudWatch::Alarm
    Condition: DrainEnabled
    Properties:
      AlarmName: !Sub ${Name}-DrainFailed
      AlarmDescription: The drain hook failed an ECS deployment, is holding one, let one go undrained, or had to register tasks again after one. Search its logs for DrainFailed.
      Namespace: Stackhand
      MetricName: DrainFailed
      Dimensions: [{Name: Install, Value: !Ref Name}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlertsTopic]

  DrainHookParameter:
    Type: AWS::SSM::Parameter
    Condition: DrainEnabled
    Properties:
      Name: !Sub /${Name}/DrainHook
      Type: String
      Value: !GetAtt DrainFunction.Arn

  DrainHookRoleParameter:
    Type: AWS::SSM::Parameter
    Condition: DrainEnabled
    Properties:
      Name: !Sub /${Name}/DrainHookRole
      Type: String
      Value: !GetAtt DrainHookRole.Arn

  DrainTaskPolicyParameter:
    Type: AWS::SSM::Parameter
    Condition: DrainEnabled
    Properties:
      Name: !Sub /${Name}/DrainTaskPolicy
      Type: String
      Value: !Ref DrainTaskPolicy

  # Guard and macro

  GuardFunction:
    Type: AWS::Serverless::Function
    Condition: GuardEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-guard
      Description: Checks stacks and change sets before they are deployed
      CodeUri: functions/guard
      Role: !GetAtt GuardRole.Arn
      # For the CPU that comes with it: two templates of up to 1 MB must be read before CloudFormation stops waiting.
      MemorySize: 512
      Environment:
        Variables:
          STACKHAND_MACRO_NAME: !Ref MacroName
          STACKHAND_STACK_ID: !Ref AWS::StackId

  GuardLogs:
    Type: AWS::Logs::LogGroup
    Condition: GuardEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-guard
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  GuardRole:
    Type: AWS::IAM::Role
    Condition: GuardEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: guard
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt GuardLogs.Arn
              - Effect: Allow
                Action: dynamodb:GetItem
                Resource: !GetAtt Ledger.Arn
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*

  # The filters hold even if the function is broken, so that it cannot stop its own repair, or a delete.
  GuardHook:
    Type: AWS::CloudFormation::LambdaHook
    Condition: GuardEnabled
    Properties:
      Alias: !Join ["", ["Stackhand::Guard::For", !Join ["", !Split ["-", !Ref Name]]]]
      LambdaFunction: !GetAtt GuardFunction.Arn
      ExecutionRole: !GetAtt GuardHookRole.Arn
      HookStatus: ENABLED
      FailureMode: !If [GuardFails, FAIL, WARN]
      TargetOperations: [STACK, CHANGE_SET]
      TargetFilters:
        Actions: [CREATE, UPDATE]
      StackFilters:
        FilteringCriteria: ALL
        StackNames:
          Exclude: [!Ref AWS::StackName]

  GuardHookRole:
    Type: AWS::IAM::Role
    Condition: GuardEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: hooks.cloudformation.amazonaws.com}
            Action: sts:AssumeRole
            Condition:
              # AWS does not document this key for hooks. If it were required and absent, the hook would stop every deployment.
              StringEqualsIfExists: {aws:SourceAccount: !Ref AWS::AccountId}
      Policies:
        - PolicyName: hook
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: lambda:InvokeFunction
                Resource: !GetAtt GuardFunction.Arn

  TransformFunction:
    Type: AWS::Serverless::Function
    Condition: MacroEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-transform
      Description: Serves the Stackhand macro
      CodeUri: functions/transform
      Role: !GetAtt TransformRole.Arn
      Environment:
        Variables:
          STACKHAND_MACRO_NAME: !Ref MacroName

  TransformLogs:
    Type: AWS::Logs::LogGroup
    Condition: MacroEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-transform
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  TransformRole:
    Type: AWS::IAM::Role
    Condition: MacroEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: transform
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt TransformLogs.Arn

  Macro:
    Type: AWS::CloudFormation::Macro
    Condition: MacroEnabled
    Properties:
      Name: !Ref MacroName
      Description: Adds Stackhand's triggers, sequenced concurrency and Lambda@Edge cleanup to a template
      FunctionName: !GetAtt TransformFunction.Arn

  # API

  ApiFunction:
    Type: AWS::Serverless::Function
    Condition: ApiEnabled
    Metadata: {BuildMethod: go1.x}
    Properties:
      FunctionName: !Sub ${Name}-api
      Description: Serves the API that the stackhand command calls
      CodeUri: functions/api
      Role: !GetAtt ApiRole.Arn
      Environment:
        Variables:
          STACKHAND_IP_SETS: !Ref EnableIPSet
          STACKHAND_POST_STACK_MACHINE: !If [ActionsEnabled, !Ref PostStackMachine, ""]

  ApiLogs:
    Type: AWS::Logs::LogGroup
    Condition: ApiEnabled
    Properties:
      LogGroupName: !Sub /aws/lambda/${Name}-api
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ApiRole:
    Type: AWS::IAM::Role
    Condition: ApiEnabled
    Properties:
      Path: !If [HasRolePath, !Ref RolePath, !Ref AWS::NoValue]
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - {Effect: Allow, Principal: {Service: lambda.amazonaws.com}, Action: sts:AssumeRole}
      Policies:
        - PolicyName: api
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ApiLogs.Arn
              - Effect: Allow
                Action: sqs:ReceiveMessage
                Resource: !GetAtt RetryQueue.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:PutItem, dynamodb:DeleteItem, dynamodb:Query]
                Resource: [!GetAtt Ledger.Arn, !Sub "${Ledger.Arn}/index/running"]
              - Effect: Allow
                Action: states:StartExecution
                Resource: [!Ref OperationMachine, !If [ActionsEnabled, !Ref PostStackMachine, !Ref AWS::NoValue]]
              - Effect: Allow
                Action: [cloudformation:DescribeStacks, cloudformation:DescribeStackEvents, cloudformation:ListStackResources]
                Resource: !Sub arn:${AWS::Partition}:cloudformation:${AWS::Region}:${AWS::AccountId}:stack/*
              - !If
                - IPSetEnabled
                # This action has no resource-level permissions.
                - {Effect: Allow, Action: wafv2:ListIPSets, Resource: "*"}
                - !Ref AWS::NoValue
              - !If
                - IPSetEnabled
                - Effect: Allow
                  Action: [wafv2:GetIPSet, wafv2:UpdateIPSet, wafv2:ListTagsForResource]
                  Resource:
                    - !Sub arn:${AWS::Partition}:wafv2:${AWS::Region}:${AWS::AccountId}:regional/ipset/*
                    - !Sub arn:${AWS::Partition}:wafv2:*:${AWS::AccountId}:global/ipset/*
                - !Ref AWS::NoValue

  Api:
    Type: AWS::ApiGatewayV2::Api
    Condition: ApiEnabled
    Properties:
      Name: !Ref Name
      ProtocolType: HTTP

  ApiIntegration:
    Type: AWS::ApiGatewayV2::Integration
    Condition: ApiEnabled
    Properties:
      ApiId: !Ref Api
      IntegrationType: AWS_PROXY
      IntegrationUri: !GetAtt ApiFunction.Arn
      PayloadFormatVersion: "2.0"

  # The only route, so that none can be added without authorisation.
  ApiRoute:
    Type: AWS::ApiGatewayV2::Route
    Condition: ApiEnabled
    Properties:
      ApiId: !Ref Api
      RouteKey: ANY /v1/{proxy+}
      AuthorizationType: AWS_IAM
      Target: !Sub integrations/${ApiIntegration}

  ApiStage:
    # checkov:skip=CKV_AWS_95: Access logs are on by default. The rule cannot see through the condition for AuditLogs.
    Type: AWS::ApiGatewayV2::Stage
    Condition: ApiEnabled
    Properties:
      ApiId: !Ref Api
      StageName: $default
      AutoDeploy: true
      # Keeps a runaway poller from using up the concurrency that the providers need.
      DefaultRouteSettings: {ThrottlingRateLimit: 25, ThrottlingBurstLimit: 50}
      AccessLogSettings: !If
        - ApiAudited
        - DestinationArn: !GetAtt ApiAccessLogs.Arn
          Format: >-
            {"requestId": "$context.requestId", "time": "$context.requestTime", "caller": "$context.identity.userArn",
            "ip": "$context.identity.sourceIp", "method": "$context.httpMethod", "path": "$context.path", "status": "$context.status"}
        - !Ref AWS::NoValue

  ApiAccessLogs:
    Type: AWS::Logs::LogGroup
    Condition: ApiAudited
    Properties:
      LogGroupName: !Sub /aws/vendedlogs/apigateway/${Name}-api
      RetentionInDays: !Ref LogRetentionDays
      KmsKeyId: !If [HasKey, !Ref KmsKeyArn, !Ref AWS::NoValue]

  ApiPermission:
    Type: AWS::Lambda::Permission
    Condition: ApiEnabled
    Properties:
      FunctionName: !Ref ApiFunction
      Action: lambda:InvokeFunction
      Principal: apigateway.amazonaws.com
      SourceArn: !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/*

  ReaderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: ApiEnabled
    Properties:
      Description: Read what Stackhand is doing and has done
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/GET/v1/*
          - Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${Name}/ApiUrl

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: ApiEnabled
    Properties:
      Description: Read Stackhand's API, answer approvals, cancel operations and write to shared IP sets
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/GET/v1/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/POST/v1/*
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/PUT/v1/*
          - Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${Name}/ApiUrl

  IPSetWriterPolicy:
    Type: AWS::IAM::ManagedPolicy
    Condition: ApiEnabled
    Properties:
      Description: Own addresses in the IP sets that are shared with Stackhand's API
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: execute-api:Invoke
            Resource:
              - !Sub arn:${AWS::Partition}:execute-api:${AWS::Region}:${AWS::AccountId}:${Api}/$default/PUT/v1/ipsets/*/owners/*
          - Effect: Allow
            Action: ssm:GetParameter
            Resource: !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/${Name}/ApiUrl

  ApiUrlParameter:
    Type: AWS::SSM::Parameter
    Condition: ApiEnabled
    Properties:
      Name: !Sub /${Name}/ApiUrl
      Type: String
      Value: !GetAtt Api.ApiEndpoint

  ReaderPolicyParameter:
    Type: AWS::SSM::Parameter
    Condition: ApiEnabled
    Properties:
      Name: !Sub /${Name}/ReaderPolicy
      Type: String
      Value: !Ref ReaderPolicy

  OperatorPolicyParameter:
    Type: AWS::SSM::Parameter
    Condition: ApiEnabled
    Properties:
      Name: !Sub /${Name}/OperatorPolicy
      Type: String
      Value: !Ref OperatorPolicy

  IPSetWriterPolicyParameter:
    Type: AWS::SSM::Parameter
    Condition: ApiEnabled
    Properties:
      Name: !Sub /${Name}/IPSetWriterPolicy
      Type: String
      Value: !Ref IPSetWriterPolicy

Outputs:
  AlertsTopic:
    Description: Subscribe to this topic to hear of alarms.
    Value: !Ref AlertsTopic
    Export: {Name: !Sub "${Name}-AlertsTopic"}
  DeployerPolicy:
    Description: A managed policy for whoever deploys Stackhand's resources, or for their stack's service role
    Value: !Ref DeployerPolicy
    Export: {Name: !Sub "${Name}-DeployerPolicy"}

  # Migration
  MigrationToken:
    Condition: MigrationEnabled
    Description: The ServiceToken of Custom::Migration
    Value: !GetAtt MigrationFunction.Arn
    Export: {Name: !Sub "${Name}-MigrationToken"}

  # Concurrency
  ConcurrencyToken:
    Condition: ConcurrencyEnabled
    Description: The ServiceToken of Custom::SequencedConcurrency
    Value: !GetAtt ConcurrencyFunction.Arn
    Export: {Name: !Sub "${Name}-ConcurrencyToken"}

  # Edge cleanup
  EdgeCleanupToken:
    Condition: EdgeCleanupEnabled
    Description: The ServiceToken of Custom::EdgeFunctionCleanup
    Value: !GetAtt EdgeCleanupFunction.Arn
    Export: {Name: !Sub "${Name}-EdgeCleanupToken"}

  # Post-deploy actions
  ActionsToken:
    Condition: ActionsEnabled
    Description: The ServiceToken of Custom::PostDeployActions and Custom::DeployGate
    Value: !GetAtt ActionsFunction.Arn
    Export: {Name: !Sub "${Name}-ActionsToken"}
  StackEventsTopic:
    Condition: ActionsEnabled
    Description: A topic for your stacks' NotificationARNs
    Value: !Ref StackEventsTopic
    Export: {Name: !Sub "${Name}-StackEventsTopic"}
  VerdictsTopic:
    Condition: ActionsEnabled
    Description: Subscribe to this topic to hear of verdicts and requests for approval.
    Value: !Ref VerdictsTopic
    Export: {Name: !Sub "${Name}-VerdictsTopic"}

  # IP sets
  IPSetToken:
    Condition: IPSetEnabled
    Description: The ServiceToken of Custom::SharedIPSet and Custom::IPSetEntries
    Value: !GetAtt IPSetFunction.Arn
    Export: {Name: !Sub "${Name}-IPSetToken"}

  # Handlers
  HandlerToken:
    Condition: HandlerEnabled
    Description: The ServiceToken of a custom resource that your own handlers serve
    Value: !GetAtt HandlerFunction.Arn
    Export: {Name: !Sub "${Name}-HandlerToken"}

  # Drain
  DrainHook:
    Condition: DrainEnabled
    Description: The HookTargetArn of the drain lifecycle hook
    Value: !GetAtt DrainFunction.Arn
    Export: {Name: !Sub "${Name}-DrainHook"}
  DrainHookRole:
    Condition: DrainEnabled
    Description: The RoleArn of the drain lifecycle hook
    Value: !GetAtt DrainHookRole.Arn
    Export: {Name: !Sub "${Name}-DrainHookRole"}
  DrainTaskPolicy:
    Condition: DrainEnabled
    Description: The managed policy for the role of a task that runs stackhand-drain
    Value: !Ref DrainTaskPolicy
    Export: {Name: !Sub "${Name}-DrainTaskPolicy"}

  # Guard and macro

  # API
  ApiUrl:
    Condition: ApiEnabled
    Description: The API's URL, which the stackhand command looks up by itself
    Value: !GetAtt Api.ApiEndpoint
    Export: {Name: !Sub "${Name}-ApiUrl"}
  ReaderPolicy:
    Condition: ApiEnabled
    Description: A managed policy for pipelines that run stackhand wait
    Value: !Ref ReaderPolicy
    Export: {Name: !Sub "${Name}-ReaderPolicy"}
  OperatorPolicy:
    Condition: ApiEnabled
    Description: A managed policy for people on call
    Value: !Ref OperatorPolicy
    Export: {Name: !Sub "${Name}-OperatorPolicy"}
  IPSetWriterPolicy:
    Condition: ApiEnabled
    Description: A managed policy for jobs that own addresses in an IP set
    Value: !Ref IPSetWriterPolicy
    Export: {Name: !Sub "${Name}-IPSetWriterPolicy"}
