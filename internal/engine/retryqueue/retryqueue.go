// Package retryqueue is where a request or a notification waits while it cannot be recorded in the ledger.
package retryqueue

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/sqs"
	"github.com/aws/aws-sdk-go-v2/service/sqs/types"

	"stackhand/internal/engine/stack"
)

// KeepFor is how long a message is retried before it becomes a dead letter.
const KeepFor = 24 * time.Hour

// Failure is an event that a function failed on, as Lambda writes it to a failure destination:
// https://docs.aws.amazon.com/lambda/latest/dg/invocation-async-retain-records.html
type Failure struct {
	RequestContext struct {
		FunctionARN string `json:"functionArn"`
	} `json:"requestContext"`
	RequestPayload json.RawMessage `json:"requestPayload"`
	// Rollback is set for a request that has had its reply, but whose work is still to be done.
	// It is the stack as it was during the rollback.
	Rollback *stack.Info `json:"rollback,omitempty"`
	// Expire is a stack that is still to be marked for expiry. A message with it holds nothing else.
	Expire string `json:"expire,omitempty"`
}

// Function returns the name of the function that failed.
func (f Failure) Function() string {
	parsed, _ := arn.Parse(f.RequestContext.FunctionARN)
	resource := strings.Split(parsed.Resource, ":")
	if len(resource) < 2 {
		return ""
	}
	return resource[1]
}

// Innermost returns the original failure, if this one is the watchdog's failure to deal with that.
func (f Failure) Innermost() Failure {
	var inner Failure
	if json.Unmarshal(f.RequestPayload, &inner) == nil && inner.Function() != "" {
		return inner.Innermost()
	}
	return f
}

// StackID returns the stack that a request or an EventBridge event is about, or "".
func (f Failure) StackID() string {
	var event struct {
		StackID string `json:"StackId"`
		Detail  struct {
			StackID string `json:"stack-id"`
		} `json:"detail"`
	}
	_ = json.Unmarshal(f.RequestPayload, &event) // any other event names no stack
	return cmp.Or(event.StackID, event.Detail.StackID)
}

// Message is a Failure in the queue. The Failure is empty if the body is something else.
type Message struct {
	Failure
	ID   string
	Sent time.Time

	body    string
	receipt *string
}

// Queue is an SQS queue of failures.
type Queue struct {
	client *sqs.Client
	url    string
}

// Open returns the queue at the URL.
func Open(cfg aws.Config, url string) *Queue { return &Queue{client: sqs.NewFromConfig(cfg), url: url} }

// Send adds a failure.
func (q *Queue) Send(ctx context.Context, f Failure) error {
	body, err := json.Marshal(f)
	if err != nil {
		return err
	}
	return q.send(ctx, string(body))
}

// SendRollback adds a rollback's request that has had its reply, so that the function's work on it is done later.
func (q *Queue) SendRollback(ctx context.Context, function string, request json.RawMessage, rollback stack.Info) error {
	home, err := arn.Parse(rollback.ID)
	if err != nil {
		return fmt.Errorf("queue the rollback of stack %s: %w", rollback.ID, err)
	}
	home.Service = "lambda"
	home.Resource = "function:" + function
	f := Failure{RequestPayload: request, Rollback: &rollback}
	f.RequestContext.FunctionARN = home.String()
	return q.Send(ctx, f)
}

// Forward adds a message from another queue, unchanged.
func (q *Queue) Forward(ctx context.Context, m Message) error { return q.send(ctx, m.body) }

func (q *Queue) send(ctx context.Context, body string) error {
	if _, err := q.client.SendMessage(ctx, &sqs.SendMessageInput{QueueUrl: &q.url, MessageBody: &body}); err != nil {
		return fmt.Errorf("queue the event: %w", err)
	}
	return nil
}

// Receive returns up to ten messages, and hides them from other readers for the given time.
func (q *Queue) Receive(ctx context.Context, hideFor time.Duration) ([]Message, error) {
	out, err := q.client.ReceiveMessage(ctx, &sqs.ReceiveMessageInput{
		QueueUrl: &q.url, MaxNumberOfMessages: 10, VisibilityTimeout: int32(hideFor.Seconds()),
		MessageSystemAttributeNames: []types.MessageSystemAttributeName{types.MessageSystemAttributeNameSentTimestamp},
		// A short poll may miss the messages of a nearly empty queue:
		// https://docs.aws.amazon.com/AWSSimpleQueueService/latest/SQSDeveloperGuide/sqs-short-and-long-polling.html
		WaitTimeSeconds: 1,
	})
	if err != nil {
		return nil, fmt.Errorf("read the retry queue: %w", err)
	}
	messages := make([]Message, len(out.Messages))
	for i, received := range out.Messages {
		sent, _ := strconv.ParseInt(received.Attributes[string(types.MessageSystemAttributeNameSentTimestamp)], 10, 64)
		m := Message{ID: aws.ToString(received.MessageId), Sent: time.UnixMilli(sent).UTC(), body: aws.ToString(received.Body), receipt: received.ReceiptHandle}
		_ = json.Unmarshal([]byte(m.body), &m.Failure) // the reconciler sends what it cannot read to the dead-letter queue
		messages[i] = m
	}
	return messages, nil
}

// peeks bounds the calls that Peek makes. SQS cannot list a queue; each call returns any ten messages.
const peeks = 20

// Peek returns the messages that it can see, and hides none. Of a long queue it returns a sample.
func (q *Queue) Peek(ctx context.Context) ([]Message, error) {
	var found []Message
	seen := map[string]bool{}
	for range peeks {
		messages, err := q.Receive(ctx, 0)
		if err != nil {
			return nil, err
		}
		before := len(found)
		for _, m := range messages {
			if !seen[m.ID] {
				seen[m.ID] = true
				found = append(found, m)
			}
		}
		if len(found) == before {
			break
		}
	}
	return found, nil
}

// Delete removes a message that Receive returned.
func (q *Queue) Delete(ctx context.Context, m Message) error {
	if _, err := q.client.DeleteMessage(ctx, &sqs.DeleteMessageInput{QueueUrl: &q.url, ReceiptHandle: m.receipt}); err != nil {
		return fmt.Errorf("delete from the retry queue: %w", err)
	}
	return nil
}
