Description: Keeps the status fields of one Rancher Fleet cluster right

Resources:
  Bus:
    Type: AWS::Events::EventBus
    Properties:
      Name: ${self:service}-${sls:stage}

  # A rule's own retries and queue cover only the hand-over to Lambda.
  UndeliveredEvents:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: ${self:service}-${sls:stage}-undelivered-events
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  UndeliveredEventsPolicy:
    Type: AWS::SQS::QueuePolicy
    Properties:
      Queues: [!Ref UndeliveredEvents]
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal: { Service: events.amazonaws.com }
            Action: sqs:SendMessage
            Resource: !GetAtt UndeliveredEvents.Arn
            Condition:
              ArnLike:
                aws:SourceArn: ${self:custom.stage.ruleArns}

  # Invocations that still failed after Lambda's two retries.
  FailedInvocations:
    Type: AWS::SQS::Queue
    Properties:
      QueueName: ${self:service}-${sls:stage}-failed-invocations
      MessageRetentionPeriod: 1209600
      SqsManagedSseEnabled: true

  ForwarderPolicy:
    Type: AWS::IAM::ManagedPolicy
    Properties:
      Description: All that the fleet-status forwarder needs
      PolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Action: events:PutEvents
            Resource: !GetAtt Bus.Arn
            Condition:
              ForAllValues:StringEquals: { events:source: fleet-status }
          - Effect: Allow
            Action: events:DescribeEventBus
            Resource: !GetAtt Bus.Arn

Outputs:
  BusName:
    Description: For the chart's aws.bus
    Value: !Ref Bus
  ForwarderPolicyArn:
    Description: Attach it to the forwarder's IAM role or user
    Value: !Ref ForwarderPolicy
  UndeliveredEventsUrl:
    Value: !Ref UndeliveredEvents
  FailedInvocationsUrl:
    Value: !Ref FailedInvocations
