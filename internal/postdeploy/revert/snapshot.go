// Package revert keeps snapshots of a stack, and takes the stack back to one through a change set that it has vetted.
package revert

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation"
	"github.com/aws/aws-sdk-go-v2/service/cloudformation/types"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"stackhand/internal/engine/stack"
	"stackhand/internal/platform/awserr"
	"stackhand/internal/platform/digest"
	"stackhand/internal/platform/settings"
)

// Reverter holds the clients.
type Reverter struct {
	stacks            *cloudformation.Client
	reader            *stack.Reader
	objects           *s3.Client
	bucket, bucketURL string
}

// New returns a Reverter.
func New(cfg aws.Config, s settings.Settings, reader *stack.Reader) *Reverter {
	objects := s3.NewFromConfig(cfg, func(o *s3.Options) {
		o.UsePathStyle = o.BaseEndpoint != nil
		o.RequestChecksumCalculation = aws.RequestChecksumCalculationWhenRequired
		o.ResponseChecksumValidation = aws.ResponseChecksumValidationWhenRequired
	})
	return &Reverter{
		stacks:    cloudformation.NewFromConfig(cfg),
		reader:    reader,
		objects:   objects,
		bucket:    s.Getenv("STACKHAND_SNAPSHOTS"),
		bucketURL: s.Getenv("STACKHAND_SNAPSHOTS_URL"),
	}
}

// Refusal is why a revert would do harm, or no good.
type Refusal string

func (r Refusal) Error() string { return string(r) }

// Snapshot is what a stack was deployed with, as far as CloudFormation tells.
type Snapshot struct {
	// Template is an object of its own, so that CloudFormation can read it.
	Template     string             `json:"-"`
	Parameters   []Parameter        `json:"parameters"`
	Tags         map[string]string  `json:"tags"`
	Capabilities []types.Capability `json:"capabilities"`
	// CustomResources holds the physical id of each custom resource, by logical id.
	CustomResources map[string]string `json:"customResources,omitempty"`
}

// Parameter is a parameter as DescribeStacks shows it. Resolved is set for an SSM type.
type Parameter struct {
	Key      string  `json:"key"`
	Value    string  `json:"value"`
	Resolved *string `json:"resolved,omitempty"`
}

// Capture returns a snapshot of a described stack. The caller has to check that the stack has not changed since.
func (r *Reverter) Capture(ctx context.Context, described types.Stack) (Snapshot, error) {
	body, err := r.template(ctx, &cloudformation.GetTemplateInput{StackName: described.StackId, TemplateStage: types.TemplateStageOriginal})
	snapshot := Snapshot{Template: body, Tags: tagsOf(described), Capabilities: described.Capabilities}
	for _, p := range described.Parameters {
		snapshot.Parameters = append(snapshot.Parameters, Parameter{aws.ToString(p.ParameterKey), aws.ToString(p.ParameterValue), p.ResolvedValue})
	}
	slices.SortFunc(snapshot.Parameters, func(a, b Parameter) int { return strings.Compare(a.Key, b.Key) })
	return snapshot, err
}

// CustomResources returns the value of Snapshot.CustomResources. Capture leaves it out, because a fingerprint does not need it.
func (r *Reverter) CustomResources(ctx context.Context, stackID string) (map[string]string, error) {
	resources, err := r.reader.Resources(ctx, stackID)
	ids := map[string]string{}
	for _, resource := range resources {
		if isCustom(resource.Type) {
			ids[resource.LogicalID] = resource.PhysicalID
		}
	}
	return ids, err
}

func (r *Reverter) template(ctx context.Context, in *cloudformation.GetTemplateInput) (string, error) {
	out, err := r.stacks.GetTemplate(ctx, in)
	if err != nil {
		return "", fmt.Errorf("read the template: %w", err)
	}
	return aws.ToString(out.TemplateBody), nil
}

func tagsOf(described types.Stack) map[string]string {
	tags := map[string]string{}
	for _, tag := range described.Tags {
		if key := aws.ToString(tag.Key); !strings.HasPrefix(key, "aws:") { // AWS's own tags cannot be set
			tags[key] = aws.ToString(tag.Value)
		}
	}
	return tags
}

// Fingerprint is equal for snapshots of the same template and parameter values.
func (s Snapshot) Fingerprint() string {
	parts := []string{s.Template}
	for _, p := range s.Parameters {
		parts = append(parts, p.Key, p.Value)
	}
	return digest.Short(parts...)
}

// SnapshotID names one run's snapshot.
type SnapshotID struct{ StackID, RunID string }

const (
	templateObject = "template"
	settingsObject = "settings.json"
)

func (id SnapshotID) key(object string) string {
	parsed, _ := arn.Parse(id.StackID)
	return strings.TrimPrefix(parsed.Resource, "stack/") + "/" + id.RunID + "/" + object
}

// SaveSnapshot stores a snapshot.
func (r *Reverter) SaveSnapshot(ctx context.Context, id SnapshotID, s Snapshot) error {
	put := func(object string, body []byte) error {
		if _, err := r.objects.PutObject(ctx, &s3.PutObjectInput{Bucket: &r.bucket, Key: new(id.key(object)), Body: bytes.NewReader(body)}); err != nil {
			return fmt.Errorf("store the snapshot: %w", err)
		}
		return nil
	}
	if err := put(templateObject, []byte(s.Template)); err != nil {
		return err
	}
	encoded, _ := json.Marshal(s)
	return put(settingsObject, encoded)
}

// LoadSnapshot reads what SaveSnapshot stored.
func (r *Reverter) LoadSnapshot(ctx context.Context, id SnapshotID) (Snapshot, error) {
	body, err := r.get(ctx, id.key(templateObject))
	if err != nil {
		return Snapshot{}, err
	}
	encoded, err := r.get(ctx, id.key(settingsObject))
	if err != nil {
		return Snapshot{}, err
	}
	s := Snapshot{Template: string(body)}
	err = json.Unmarshal(encoded, &s)
	return s, err
}

func (r *Reverter) get(ctx context.Context, key string) ([]byte, error) {
	out, err := r.objects.GetObject(ctx, &s3.GetObjectInput{Bucket: &r.bucket, Key: &key})
	if err != nil {
		return nil, fmt.Errorf("read the baseline's snapshot, s3://%s/%s: %w", r.bucket, key, err)
	}
	defer func() { _ = out.Body.Close() }()
	return io.ReadAll(out.Body)
}

// DeleteSnapshot deletes a snapshot, if it is there.
func (r *Reverter) DeleteSnapshot(ctx context.Context, id SnapshotID) error {
	for _, object := range []string{templateObject, settingsObject} {
		_, err := r.objects.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &r.bucket, Key: new(id.key(object))})
		if err != nil && !awserr.Is(err, "NoSuchBucket") {
			return fmt.Errorf("delete an old snapshot: %w", err)
		}
	}
	return nil
}
