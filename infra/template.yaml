# The stack of one cluster, as an AWS SAM template: a DynamoDB table that holds all the state, the
# queues that trigger the functions, four Lambda functions, IAM policies, and alarms. It takes the
# cluster's name, and outputs the policies to attach to the head and to operators. The network and
# the head are not part of it; head.yaml is an example of those.
AWSTemplateFormatVersion: "2010-09-09"
Transform: AWS::Serverless-2016-10-31
Description: headcount, a serverless cluster autoscaler. One stack is one cluster.

Parameters:
  ClusterName:
    Type: String
    Description: The `cluster` of the cluster file. It can't be changed later.
    AllowedPattern: "[a-z0-9-]{1,32}"
    ConstraintDescription: use up to 32 lower-case letters, digits and hyphens
  NodeRoleArns:
    Type: CommaDelimitedList
    Default: ""
    Description: The roles of any instance profiles of your own that pools name.
  NodePolicyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Managed policies to add to the stack's own node role.
  KmsKeyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Your own keys that nodes' disks, images or secrets are encrypted with.
  PermissionsBoundary:
    Type: String
    Default: ""
    Description: A policy to set as the boundary of every role in the stack.
  NodeReports:
    Type: String
    Default: "false"
    AllowedValues: ["true", "false"]
    Description: Whether to make a public URL, by which nodes on GCP and Azure report a failed boot or a spot warning.
  AlarmEmail:
    Type: String
    Default: ""
    Description: An address to subscribe to the alarms.
  Architecture:
    Type: String
    Default: x86_64
    AllowedValues: [x86_64, arm64]
    Description: What the functions were built for.
  LogRetentionDays:
    Type: Number
    Default: 30
    AllowedValues: [1, 3, 7, 14, 30, 60, 90, 180, 365]

Conditions:
  HasNodeRoles: !Not [!Equals [!Join ["", !Ref NodeRoleArns], ""]]
  HasNodePolicies: !Not [!Equals [!Join ["", !Ref NodePolicyArns], ""]]
  HasKeys: !Not [!Equals [!Join ["", !Ref KmsKeyArns], ""]]
  HasBoundary: !Not [!Equals [!Ref PermissionsBoundary, ""]]
  HasNodeReports: !Equals [!Ref NodeReports, "true"]
  HasEmail: !Not [!Equals [!Ref AlarmEmail, ""]]

Globals:
  Function:
    Runtime: provided.al2023
    Handler: bootstrap
    Architectures: [!Ref Architecture]
    # The functions need under 128 MB, but Lambda gives CPU in proportion to memory. This is 0.58 of
    # a CPU. See docs/performance.md.
    MemorySize: 1024
    # Don't raise this. A launch with no recorded outcome is sent again after 60 seconds, which is
    # safe only because the invocation that first sent it must have timed out by then.
    Timeout: 45
    Environment:
      Variables:
        HEADCOUNT_CLUSTER: !Ref ClusterName
        HEADCOUNT_NODE_PROFILE: !GetAtt NodeProfile.Arn

Resources:
  # Every component reads and writes this table. `pk` is an item's kind, and `sk` is its id.
  # Only history, questions and boot logs have an `expires_at`.
  Table:
    Type: AWS::DynamoDB::Table
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      TableName: !Sub headcount-${ClusterName}
      BillingMode: PAY_PER_REQUEST
      AttributeDefinitions:
        - {AttributeName: pk, AttributeType: S}
        - {AttributeName: sk, AttributeType: S}
      KeySchema:
        - {AttributeName: pk, KeyType: HASH}
        - {AttributeName: sk, KeyType: RANGE}
      TimeToLiveSpecification: {AttributeName: expires_at, Enabled: true}
      PointInTimeRecoverySpecification: {PointInTimeRecoveryEnabled: true}

  # Queues. A message that has failed five times moves to its queue's dead-letter queue. A queue
  # hides a delivered message for six times its function's timeout, so a slow run isn't repeated.

  # This carries news of instances to `track`, from the two rules below and from booting nodes.
  # SQS's own encryption is used because EventBridge can't send under the AWS-managed KMS key.
  EventsQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub headcount-${ClusterName}-events
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 345600
      VisibilityTimeout: 120
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt EventsDeadLetters.Arn
        maxReceiveCount: 5

  EventsDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub headcount-${ClusterName}-events-dlq
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # Any message here makes `scale` run at once, rather than at the next minute.
  WakeQueue:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub headcount-${ClusterName}-wake
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 3600
      VisibilityTimeout: 270
      RedrivePolicy:
        deadLetterTargetArn: !GetAtt WakeDeadLetters.Arn
        maxReceiveCount: 5

  WakeDeadLetters:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: !Sub headcount-${ClusterName}-wake-dlq
      SqsManagedSseEnabled: true
      MessageRetentionPeriod: 1209600

  # EC2's events don't carry an instance's tags, so this rule matches every instance in the region.
  # `track` looks each one up, and ignores those that aren't this cluster's.
  InstanceEvents:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.ec2]
        detail-type:
          - EC2 Instance State-change Notification
          - EC2 Spot Instance Interruption Warning
          - EC2 Instance Rebalance Recommendation
      Targets:
        - Id: events
          Arn: !GetAtt EventsQueue.Arn
          DeadLetterConfig: {Arn: !GetAtt EventsDeadLetters.Arn}

  # AWS Health gives notice when an instance is scheduled for maintenance or retirement.
  HealthEvents:
    Type: AWS::Events::Rule
    Properties:
      EventPattern:
        source: [aws.health]
        detail-type: [AWS Health Event]
        detail:
          service: [EC2]
          eventTypeCategory: [scheduledChange]
      Targets:
        - Id: events
          Arn: !GetAtt EventsQueue.Arn
          DeadLetterConfig: {Arn: !GetAtt EventsDeadLetters.Arn}

  EventsQueuePolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref EventsQueue]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt EventsQueue.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt InstanceEvents.Arn, !GetAtt HealthEvents.Arn]

  EventsDeadLettersPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref EventsDeadLetters]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: events.amazonaws.com}
            Action: sqs:SendMessage
            Resource: !GetAtt EventsDeadLetters.Arn
            Condition:
              ArnEquals:
                aws:SourceArn: [!GetAtt InstanceEvents.Arn, !GetAtt HealthEvents.Arn]

  # Functions. Each has a role of its own. `dynamodb:LeadingKeys` restricts the partition key, which
  # is an item's kind, so a role can write only the kinds that its function needs to.

  ScaleFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub headcount-${ClusterName}-scale
      Description: Plans, and launches and ends machines.
      CodeUri: ../target/lambda/scale/bootstrap.zip
      Role: !GetAtt ScaleRole.Arn
      Environment:
        Variables:
          HEADCOUNT_REPORT_URL: !If [HasNodeReports, !GetAtt TrackUrl.FunctionUrl, ""]
      # A failed run isn't retried, since the schedule starts another within a minute.
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 60
      Events:
        # Don't add a batching window. With any window, Lambda may leave a message on a quiet queue
        # for 20 seconds, and a job would wait that much longer for its node.
        Wake:
          Type: SQS
          Properties:
            Queue: !GetAtt WakeQueue.Arn
            BatchSize: 10
            # Runs take turns to plan, so more would only wait. Fewer could all be held up by a slow
            # cloud.
            ScalingConfig: {MaximumConcurrency: 4}
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  ScaleLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/headcount-${ClusterName}-scale
      RetentionInDays: !Ref LogRetentionDays

  ScaleRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: scale
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ScaleLogs.Arn
              # Azure accepts this token as a sign-in, so no Azure secret has to be stored.
              - Effect: Allow
                Action: sts:GetWebIdentityToken
                Resource: "*"
                Condition:
                  ForAllValues:StringEquals:
                    sts:IdentityTokenAudience: api://AzureADTokenExchange
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:LeadingKeys: [plan, spending, run, turn, launch, node, boot_log, catalogue, checkup, stamp, history]
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes]
                Resource: !GetAtt WakeQueue.Arn
              # For `doctor`, `scale` checks that the account has the role that spot launches need.
              - Effect: Allow
                Action: iam:GetRole
                Resource:
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/AWSServiceRoleForEC2*
                  - !Sub arn:${AWS::Partition}:iam::${AWS::AccountId}:role/aws-service-role/*
              # It also checks that each pool's secrets exist, and that the pool's role may read
              # them. None of these returns a secret's value.
              - Effect: Allow
                Action: [ssm:DescribeParameters, secretsmanager:DescribeSecret, iam:GetInstanceProfile]
                Resource: "*"
              - Effect: Allow
                Action: iam:SimulatePrincipalPolicy
                Resource: !If
                  - HasNodeRoles
                  - !Split [",", !Join [",", [!GetAtt NodeRole.Arn, !Join [",", !Ref NodeRoleArns]]]]
                  - !GetAtt NodeRole.Arn
              - Effect: Allow
                Action:
                  - servicequotas:GetServiceQuota
                  - ec2:DescribeVolumes
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeCapacityReservations
                  - ec2:GetGroupsForCapacityReservation
                  - ec2:DescribePlacementGroups
                  - ec2:DescribeImages
                  - ec2:DescribeInstanceTypeOfferings
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeSpotPriceHistory
                  - ec2:DescribeSubnets
                  - pricing:GetProducts
                Resource: "*"
              # A pool may name its image by an SSM parameter, either AWS's or one of your own.
              - Effect: Allow
                Action: ssm:GetParameter
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/headcount/images/*
              # IAM checks a launch against every resource that it uses. Some, such as an image or a
              # subnet, may be shared from another account, so the account is a wildcard.
              - Effect: Allow
                Action: [ec2:CreateFleet, ec2:RunInstances]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:capacity-reservation/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:image/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:key-pair/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:network-interface/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:placement-group/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:security-group/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:snapshot/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:spot-instances-request/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:*:subnet/*
              - Effect: Allow
                Action: [ec2:CreateFleet, ec2:RunInstances]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/headcount-cluster: !Ref ClusterName
              # What a launch creates must have the cluster's tag from the start. The tag is how the
              # functions find an instance again, so one without it would never be terminated.
              - Effect: Allow
                Action: [ec2:CreateFleet, ec2:RunInstances, ec2:CreateLaunchTemplate]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:fleet/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:volume/*
                Condition:
                  StringEquals:
                    aws:RequestTag/headcount-cluster: !Ref ClusterName
              - Effect: Allow
                Action: ec2:CreatePlacementGroup
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:placement-group/*
                Condition:
                  StringEquals:
                    aws:RequestTag/headcount-cluster: !Ref ClusterName
              # Tags may be set only while a resource is being created. Otherwise this role could
              # put the cluster's tag on any instance in the account, and then terminate it.
              - Effect: Allow
                Action: ec2:CreateTags
                Resource: !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:*/*
                Condition:
                  StringEquals:
                    ec2:CreateAction: [CreateFleet, RunInstances, CreateLaunchTemplate, CreatePlacementGroup]
              - Effect: Allow
                Action: [ec2:StartInstances, ec2:StopInstances, ec2:TerminateInstances, ec2:GetConsoleOutput]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/headcount-cluster: !Ref ClusterName
              # Launching an instance with a role needs the right to pass that role to EC2.
              - Effect: Allow
                Action: iam:PassRole
                Resource: !If
                  - HasNodeRoles
                  - !Split [",", !Join [",", [!GetAtt NodeRole.Arn, !Join [",", !Ref NodeRoleArns]]]]
                  - !GetAtt NodeRole.Arn
                Condition:
                  StringEquals:
                    iam:PassedToService: [ec2.amazonaws.com, ec2.amazonaws.com.cn]
              - !If
                - HasKeys
                - Effect: Allow
                  Action: [kms:CreateGrant, kms:Decrypt, kms:DescribeKey, kms:GenerateDataKeyWithoutPlaintext, kms:ReEncrypt*]
                  Resource: !Ref KmsKeyArns
                  Condition:
                    StringEquals:
                      kms:ViaService: !Sub ec2.${AWS::Region}.amazonaws.com
                - !Ref AWS::NoValue

  TrackFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub headcount-${ClusterName}-track
      Description: Looks up the instances that events name.
      CodeUri: ../target/lambda/track/bootstrap.zip
      Role: !GetAtt TrackRole.Arn
      Timeout: 20
      Events:
        Events:
          Type: SQS
          Properties:
            Queue: !GetAtt EventsQueue.Arn
            # One call to EC2 can look up just under 200 instances. A batch fits in that, so a storm
            # of events makes only a few calls.
            BatchSize: 190
            MaximumBatchingWindowInSeconds: 1
            FunctionResponseTypes: [ReportBatchItemFailures]

  # Nodes on GCP and Azure have no AWS role, so anyone may call this URL. `track` believes a report
  # only if it quotes the random id that the cloud gave that machine.
  TrackUrl:
    Type: AWS::Lambda::Url
    Condition: HasNodeReports
    Properties:
      TargetFunctionArn: !GetAtt TrackFunction.Arn
      AuthType: NONE

  # A public URL takes both of these. Neither lets anyone invoke the function in any other way.
  TrackUrlPermission:
    Type: AWS::Lambda::Permission
    Condition: HasNodeReports
    Properties:
      FunctionName: !Ref TrackFunction
      Action: lambda:InvokeFunctionUrl
      Principal: "*"
      FunctionUrlAuthType: NONE

  TrackUrlInvokePermission:
    Type: AWS::Lambda::Permission
    Condition: HasNodeReports
    Properties:
      FunctionName: !Ref TrackFunction
      Action: lambda:InvokeFunction
      Principal: "*"
      InvokedViaFunctionUrl: true

  TrackLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/headcount-${ClusterName}-track
      RetentionInDays: !Ref LogRetentionDays

  TrackRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: track
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt TrackLogs.Arn
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:LeadingKeys: [node, stamp, history]
              - Effect: Allow
                Action: [sqs:ReceiveMessage, sqs:DeleteMessage, sqs:GetQueueAttributes, sqs:GetQueueUrl, sqs:ChangeMessageVisibility]
                Resource: !GetAtt EventsQueue.Arn
              - Effect: Allow
                Action: [sqs:GetQueueUrl, sqs:SendMessage]
                Resource: !GetAtt WakeQueue.Arn
              - Effect: Allow
                Action:
                  - ec2:DescribeInstances
                Resource: "*"

  ReconcileFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub headcount-${ClusterName}-reconcile
      Description: Makes the table match the cloud.
      CodeUri: ../target/lambda/reconcile/bootstrap.zip
      Role: !GetAtt ReconcileRole.Arn
      # A failed run isn't retried, since the schedule starts another within a minute.
      EventInvokeConfig:
        MaximumRetryAttempts: 0
        MaximumEventAgeInSeconds: 60
      Events:
        EveryMinute:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)

  ReconcileLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/headcount-${ClusterName}-reconcile
      RetentionInDays: !Ref LogRetentionDays

  ReconcileRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: reconcile
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt ReconcileLogs.Arn
              # Azure accepts this token as a sign-in, so no Azure secret has to be stored.
              - Effect: Allow
                Action: sts:GetWebIdentityToken
                Resource: "*"
                Condition:
                  ForAllValues:StringEquals:
                    sts:IdentityTokenAudience: api://AzureADTokenExchange
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [dynamodb:PutItem, dynamodb:DeleteItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:LeadingKeys: [run, launch, node, boot_log, catalogue, stamp, history]
              - Effect: Allow
                Action: [sqs:GetQueueUrl, sqs:SendMessage]
                Resource: !GetAtt WakeQueue.Arn
              - Effect: Allow
                Action:
                  - ec2:DescribeInstances
                  - ec2:DescribeInstanceStatus
                  - ec2:DescribeCapacityReservations
                  - ec2:GetGroupsForCapacityReservation
                  - ec2:DescribePlacementGroups
                  - ec2:DescribeImages
                  - ec2:DescribeInstanceTypeOfferings
                  - ec2:DescribeInstanceTypes
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribeLaunchTemplateVersions
                  - ec2:DescribeSpotPriceHistory
                  - ec2:DescribeSubnets
                  - pricing:GetProducts
                Resource: "*"
              # A pool may name its image by an SSM parameter, either AWS's or one of your own.
              - Effect: Allow
                Action: ssm:GetParameter
                Resource:
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}::parameter/aws/service/*
                  - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/headcount/images/*
              - Effect: Allow
                Action: [ec2:DeleteLaunchTemplate, ec2:DeletePlacementGroup, ec2:GetConsoleOutput]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:placement-group/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/headcount-cluster: !Ref ClusterName

  TeardownFunction:
    Type: AWS::Serverless::Function
    Properties:
      FunctionName: !Sub headcount-${ClusterName}-teardown
      Description: Terminates the cluster's instances when the stack is deleted.
      CodeUri: ../target/lambda/teardown/bootstrap.zip
      Role: !GetAtt TeardownRole.Arn
      # This is Lambda's maximum. EC2 may list a new instance five minutes late, and `teardown`
      # waits that out. It sends no launches, so the limit in Globals doesn't apply to it.
      Timeout: 900

  TeardownLogs:
    Type: AWS::Logs::LogGroup
    Properties:
      LogGroupName: !Sub /aws/lambda/headcount-${ClusterName}-teardown
      RetentionInDays: !Ref LogRetentionDays

  TeardownRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: lambda.amazonaws.com}
            Action: sts:AssumeRole
      Policies:
        - PolicyName: teardown
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt TeardownLogs.Arn
              # Azure accepts this token as a sign-in, so no Azure secret has to be stored.
              - Effect: Allow
                Action: sts:GetWebIdentityToken
                Resource: "*"
                Condition:
                  ForAllValues:StringEquals:
                    sts:IdentityTokenAudience: api://AzureADTokenExchange
              - Effect: Allow
                Action: [dynamodb:GetItem, dynamodb:Query]
                Resource: !GetAtt Table.Arn
              - Effect: Allow
                Action: [dynamodb:PutItem]
                Resource: !GetAtt Table.Arn
                Condition:
                  ForAllValues:StringEquals:
                    dynamodb:LeadingKeys: [plan]
              - Effect: Allow
                Action:
                  - ec2:DescribeInstances
                  - ec2:DescribeLaunchTemplates
                  - ec2:DescribePlacementGroups
                Resource: "*"
              - Effect: Allow
                Action: [ec2:TerminateInstances, ec2:DeleteLaunchTemplate, ec2:DeletePlacementGroup]
                Resource:
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:instance/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:launch-template/*
                  - !Sub arn:${AWS::Partition}:ec2:${AWS::Region}:${AWS::AccountId}:placement-group/*
                Condition:
                  StringEquals:
                    aws:ResourceTag/headcount-cluster: !Ref ClusterName
              # IAM won't delete a policy that is still attached, as these are to the head and operators.
              - Effect: Allow
                Action: iam:ListEntitiesForPolicy
                Resource: [!Ref AgentPolicy, !Ref OperatorPolicy, !Ref NodePolicy]
              - Effect: Allow
                Action: [iam:DetachRolePolicy, iam:DetachUserPolicy, iam:DetachGroupPolicy]
                Resource: "*"
                Condition:
                  ArnEquals:
                    iam:PolicyARN: [!Ref AgentPolicy, !Ref OperatorPolicy, !Ref NodePolicy]

  # This stands for the cluster's instances, which CloudFormation doesn't otherwise know of.
  # Deleting it runs `teardown`, and DependsOn keeps the table until that has finished.
  Instances:
    Type: Custom::Teardown
    DependsOn: Table
    Properties:
      ServiceToken: !GetAtt TeardownFunction.Arn
      ServiceTimeout: 960
      Policies: [!Ref AgentPolicy, !Ref OperatorPolicy, !Ref NodePolicy]
      NodeRole: !Ref NodeRole

  # The rights of nodes, of the agent and of operators. None of these policies allows a call to EC2.

  NodeRole:
    Type: AWS::IAM::Role
    Properties:
      PermissionsBoundary: !If [HasBoundary, !Ref PermissionsBoundary, !Ref AWS::NoValue]
      ManagedPolicyArns: !If
        - HasNodePolicies
        - !Split [",", !Join [",", [!Ref NodePolicy, !Join [",", !Ref NodePolicyArns]]]]
        - [!Ref NodePolicy]
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: {Service: ec2.amazonaws.com}
            Action: sts:AssumeRole

  NodeProfile:
    Type: AWS::IAM::InstanceProfile
    Properties:
      Roles: [!Ref NodeRole]

  NodePolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets a headcount node fetch its secrets and report on its boot.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [sqs:GetQueueUrl, sqs:SendMessage]
            Resource: !GetAtt EventsQueue.Arn
          - Effect: Allow
            Action: [ssm:GetParameter, secretsmanager:GetSecretValue]
            Resource:
              - !Sub arn:${AWS::Partition}:ssm:${AWS::Region}:${AWS::AccountId}:parameter/headcount/${ClusterName}/*
              - !Sub arn:${AWS::Partition}:secretsmanager:${AWS::Region}:${AWS::AccountId}:secret:headcount/${ClusterName}/*
          - !If
            - HasKeys
            - Effect: Allow
              Action: kms:Decrypt
              Resource: !Ref KmsKeyArns
              Condition:
                StringEquals:
                  kms:ViaService:
                    - !Sub ssm.${AWS::Region}.amazonaws.com
                    - !Sub secretsmanager.${AWS::Region}.amazonaws.com
            - !Ref AWS::NoValue

  AgentPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets headcount's agent run. It can't change the cluster file, or call EC2.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: [dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringEquals:
                dynamodb:LeadingKeys: [report, heartbeat, cost, cost_totals, cost_jobs, node, checkup, question, stamp, history]
          # With `checkup` and `stamp` above, this lets `doctor` and `why` run on the head.
          - Effect: Allow
            Action: [dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringEquals:
                dynamodb:LeadingKeys: [question]
          - Effect: Allow
            Action: [sqs:GetQueueUrl, sqs:SendMessage]
            Resource: !GetAtt WakeQueue.Arn
          # With this, `headcount status` on the head shows dead letters too.
          - Effect: Allow
            Action: [sqs:GetQueueUrl, sqs:GetQueueAttributes]
            Resource: [!GetAtt EventsDeadLetters.Arn, !GetAtt WakeDeadLetters.Arn]

  OperatorPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: Lets a person run headcount's commands.
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: [dynamodb:GetItem, dynamodb:Query]
            Resource: !GetAtt Table.Arn
          - Effect: Allow
            Action: [dynamodb:PutItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringEquals:
                dynamodb:LeadingKeys: [config, fleet, node, checkup, question, stamp, history]
          - Effect: Allow
            Action: [dynamodb:DeleteItem]
            Resource: !GetAtt Table.Arn
            Condition:
              ForAllValues:StringEquals:
                dynamodb:LeadingKeys: [question]
          - Effect: Allow
            Action: [sqs:GetQueueUrl, sqs:SendMessage]
            Resource: !GetAtt WakeQueue.Arn
          - Effect: Allow
            Action: [sqs:GetQueueUrl, sqs:GetQueueAttributes]
            Resource: [!GetAtt EventsDeadLetters.Arn, !GetAtt WakeDeadLetters.Arn]

  # Alarms. `reconcile` writes the metrics in the `headcount` namespace once a minute. If it stops,
  # they all go missing. Only SweepsAlarm treats that as a breach, so one fault raises one alarm.

  AlarmTopic:
    Type: AWS::SNS::Topic

  AlarmSubscription:
    Type: AWS::SNS::Subscription
    Condition: HasEmail
    Properties:
      TopicArn: !Ref AlarmTopic
      Protocol: email
      Endpoint: !Ref AlarmEmail

  AgentSilentAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-agent-silent
      AlarmDescription: The agent has no fresh view of the scheduler, so nothing is launched.
      Namespace: headcount
      MetricName: AgentSilent
      Dimensions: [{Name: Cluster, Value: !Ref ClusterName}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  SweepsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-no-sweep
      AlarmDescription: No pass of reconcile has succeeded for a while. See its logs.
      Namespace: headcount
      MetricName: Sweeps
      Dimensions: [{Name: Cluster, Value: !Ref ClusterName}]
      Statistic: Sum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: LessThanThreshold
      Threshold: 1
      TreatMissingData: breaching
      AlarmActions: [!Ref AlarmTopic]

  LaunchesFailingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-launches-failing
      AlarmDescription: Launches are rejected, or nodes fail to boot or go unused. Run headcount status.
      Namespace: headcount
      MetricName: LaunchesFailing
      Dimensions: [{Name: Cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 2
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  MassUnreachableAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-nodes-unreachable
      AlarmDescription: Many nodes are unreachable at once, so none is replaced.
      Namespace: headcount
      MetricName: MassUnreachable
      Dimensions: [{Name: Cluster, Value: !Ref ClusterName}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  CostCapReachedAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-cost-cap
      AlarmDescription: A cap in dollars is holding launches back.
      Namespace: headcount
      MetricName: CostCapReached
      Dimensions: [{Name: Cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DemandWaitingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-demand-waiting
      AlarmDescription: Jobs could run, and nothing is being done for them. Run headcount status.
      Namespace: headcount
      MetricName: DemandWaiting
      Dimensions: [{Name: Cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  NodeStuckLeavingAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-node-stuck-leaving
      AlarmDescription: A node that should go is not going. Run headcount status.
      Namespace: headcount
      MetricName: NodeStuckLeaving
      Dimensions: [{Name: Cluster, Value: !Ref ClusterName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  OtherProblemAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-other-problem
      AlarmDescription: Something that no other alarm covers needs a person. Run headcount status.
      Namespace: headcount
      MetricName: OtherProblem
      Dimensions: [{Name: Cluster, Value: !Ref ClusterName}]
      Statistic: Minimum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  WakeDeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-wake-dead-letters
      AlarmDescription: The scale function has failed on the same wake-up five times.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt WakeDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmName: !Sub headcount-${ClusterName}-dead-letters
      AlarmDescription: The events queue got messages that could not be handled.
      Namespace: AWS/SQS
      MetricName: ApproximateNumberOfMessagesVisible
      Dimensions: [{Name: QueueName, Value: !GetAtt EventsDeadLetters.QueueName}]
      Statistic: Maximum
      Period: 300
      EvaluationPeriods: 1
      ComparisonOperator: GreaterThanThreshold
      Threshold: 0
      TreatMissingData: notBreaching
      AlarmActions: [!Ref AlarmTopic]

  Dashboard:
    Type: AWS::CloudWatch::Dashboard
    Properties:
      DashboardName: !Sub headcount-${ClusterName}-${AWS::Region}
      DashboardBody: !Sub |
        {"widgets": [
          {"type": "metric", "width": 12, "properties": {"region": "${AWS::Region}", "title": "Fleet and demand", "stat": "Maximum", "period": 60, "metrics": [
            ["headcount", "Nodes", "Cluster", "${ClusterName}"],
            ["headcount", "WaitingJobs", "Cluster", "${ClusterName}"]]}},
          {"type": "metric", "width": 12, "properties": {"region": "${AWS::Region}", "title": "Trouble", "stat": "Maximum", "period": 60, "metrics": [
            ["headcount", "AgentSilent", "Cluster", "${ClusterName}"],
            ["headcount", "LaunchesFailing", "Cluster", "${ClusterName}"],
            ["headcount", "MassUnreachable", "Cluster", "${ClusterName}"],
            ["headcount", "CostCapReached", "Cluster", "${ClusterName}"],
            ["headcount", "DemandWaiting", "Cluster", "${ClusterName}"],
            ["headcount", "NodeStuckLeaving", "Cluster", "${ClusterName}"],
            ["headcount", "OtherProblem", "Cluster", "${ClusterName}"]]}},
          {"type": "metric", "width": 12, "properties": {"region": "${AWS::Region}", "title": "Function errors", "stat": "Maximum", "period": 60, "metrics": [
            ["AWS/Lambda", "Errors", "FunctionName", "${ScaleFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${TrackFunction}"],
            ["AWS/Lambda", "Errors", "FunctionName", "${ReconcileFunction}"]]}}]}

Outputs:
  AgentPolicyArn:
    Description: Attach this to the role of the head, where the agent runs.
    Value: !Ref AgentPolicy
  OperatorPolicyArn:
    Description: Attach this to the people who run headcount's commands.
    Value: !Ref OperatorPolicy
  NodePolicyArn:
    Description: Attach this to each role in NodeRoleArns.
    Value: !Ref NodePolicy
  NodeInstanceProfile:
    Description: What nodes get unless their pool names another.
    Value: !Ref NodeProfile
  AlarmTopicArn:
    Value: !Ref AlarmTopic
  FunctionRoleArns:
    Description: The roles that GCP and Azure must trust, for pools there.
    Value: !Sub ${ScaleRole.Arn},${ReconcileRole.Arn},${TeardownRole.Arn}
