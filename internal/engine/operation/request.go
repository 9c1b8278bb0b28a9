package operation

import (
	"cmp"
	"encoding/json"
	"strconv"
	"strings"
	"time"

	"github.com/aws/aws-lambda-go/cfn"

	"stackhand/internal/engine/reply"
	"stackhand/internal/platform/digest"
	"stackhand/internal/platform/lazy"
)

// Request is what CloudFormation sends a provider.
type Request struct {
	RequestType           cfn.RequestType `json:"RequestType"`
	RequestID             string          `json:"RequestId"`
	ResponseURL           reply.URL       `json:"ResponseURL"`
	ResourceType          string          `json:"ResourceType"`
	StackID               string          `json:"StackId"`
	LogicalResourceID     string          `json:"LogicalResourceId"`
	PhysicalResourceID    string          `json:"PhysicalResourceId"`
	ResourceProperties    json.RawMessage `json:"ResourceProperties"`
	OldResourceProperties json.RawMessage `json:"OldResourceProperties"`
	ServiceTimeout        json.RawMessage `json:"ServiceTimeout"`
}

// ParseRequest returns the event if it is a custom resource request.
func ParseRequest(event []byte) (Request, bool) {
	var r Request
	err := json.Unmarshal(event, &r)
	return r, err == nil && r.RequestType != ""
}

const longestServiceTimeout = time.Hour

// timeout reads ServiceTimeout leniently, because a request with invalid properties needs a reply in time too.
func (r Request) timeout() time.Duration {
	var properties struct{ ServiceTimeout json.RawMessage }
	_ = json.Unmarshal(r.ResourceProperties, &properties)
	written := cmp.Or(string(properties.ServiceTimeout), string(r.ServiceTimeout))
	seconds, err := strconv.Atoi(strings.Trim(written, `" `))
	if err != nil || seconds < 1 || seconds > int(longestServiceTimeout.Seconds()) {
		return longestServiceTimeout
	}
	return time.Duration(seconds) * time.Second
}

// sentAt is when CloudFormation's own timer started, which after a Lambda retry is minutes before now.
func (r Request) sentAt(now time.Time) time.Time {
	if signed := r.ResponseURL.SignedAt(); !signed.IsZero() && signed.Before(now) {
		return signed
	}
	return now
}

// TimesOut returns when CloudFormation stops listening for the reply.
func (r Request) TimesOut(now time.Time) time.Time { return r.sentAt(now).Add(r.timeout()) }

// fingerprint is equal for the deliveries of one request. A RequestId alone is not enough: CloudFormation reuses them.
func (r Request) fingerprint() string {
	return digest.Short(r.RequestID, string(r.RequestType), r.PhysicalResourceID, digestOf(r.ResourceProperties))
}

// digestOf is the same for the same properties in any order.
func digestOf(properties json.RawMessage) string {
	var tree any
	_ = json.Unmarshal(properties, &tree)
	sorted, _ := json.Marshal(tree)
	return digest.Short(string(sorted))
}

// The ids that Stackhand issues all start with idPrefix. One that ends in unmadeSuffix usually stands for nothing.
const (
	idPrefix     = "stackhand-"
	unmadeSuffix = "-not-created"
)

// issuedID matches Stackhand's ids, but not those that CloudFormation makes up for a stack with a similar name.
var issuedID = lazy.Regexp(`^` + idPrefix + `.*-[0-9a-f]{20}(-\d+|` + unmadeSuffix + `)?$`)

// wasCreated reports whether Stackhand issued the id for something that it created.
func wasCreated(id string) bool {
	return issuedID().MatchString(id) && !strings.HasSuffix(id, unmadeSuffix)
}

func (r Request) physicalIDFor(identity string) string {
	kind := strings.ToLower(strings.TrimPrefix(r.ResourceType, "Custom::"))
	return idPrefix + kind[:min(len(kind), 60)] + "-" + digest.Short(r.StackID, r.LogicalResourceID, identity)
}

// unchangedID is the physical id for a reply that made nothing new. Each Create has its own, in case another delivery of
// it did make something.
func (r Request) unchangedID() string {
	signed := strconv.FormatInt(r.ResponseURL.SignedAt().Unix(), 10)
	return cmp.Or(r.PhysicalResourceID, r.physicalIDFor(r.RequestID+" "+signed)+unmadeSuffix)
}

func (r Request) document(status cfn.StatusType, reason string) reply.Document {
	return reply.Document{
		Status: status, Reason: reason, PhysicalResourceID: r.unchangedID(),
		StackID: r.StackID, RequestID: r.RequestID, LogicalResourceID: r.LogicalResourceID,
	}.Fit()
}
