package template

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"stackhand/internal/platform/lazy"
)

type yamlReader struct {
	budget
	repeated *[]RepeatedKey
	// anchors counts the anchored nodes that enclose the current one. Their content is kept, for aliases to read.
	anchors int
}

func parseYAML(source []byte, repeated *[]RepeatedKey) (*Node, error) {
	var root *yaml.Node
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	for {
		var document yaml.Node
		err := decoder.Decode(&document)
		switch {
		case errors.Is(err, io.EOF) && root == nil:
			return nil, errors.New("the file is empty")
		case errors.Is(err, io.EOF):
			return (&yamlReader{repeated: repeated}).convert(root, 0)
		case err != nil:
			return nil, explainYAML(err, source)
		case len(document.Content) == 0 || document.Content[0].Tag == "!!null":
			// A stray --- or a header of comments.
		case root != nil:
			return nil, fmt.Errorf("line %d: a second YAML document starts here; keep one template to a file", document.Line)
		default:
			root = document.Content[0]
		}
	}
}

func (r *yamlReader) convert(y *yaml.Node, depth int) (*Node, error) {
	if err := r.spend(y.Line, depth, len(y.Value)+len(y.Tag)); err != nil {
		return nil, err
	}
	if y.Anchor != "" {
		r.anchors++
		defer func() { r.anchors-- }()
	}
	node := &Node{Line: y.Line}
	switch y.Kind {
	case yaml.AliasNode:
		return r.convert(y.Alias, depth+1)
	case yaml.SequenceNode:
		node.Kind = List
		for _, child := range y.Content {
			item, err := r.convert(child, depth+1)
			if err != nil {
				return nil, err
			}
			node.Items = append(node.Items, item)
		}
	case yaml.MappingNode:
		if err := r.entries(node, y, depth); err != nil {
			return nil, err
		}
	default:
		node.Kind, node.Text = scalar(y)
	}
	if r.anchors == 0 {
		y.Content = nil // free the parser's tree as ours grows
	}
	return longForm(y.Tag, node), nil
}

func (r *yamlReader) entries(mapping *Node, y *yaml.Node, depth int) error {
	mapping.Kind = Map
	mapping.Entries = slices.Grow(mapping.Entries, len(y.Content)/2)
	seen := keyIndex{}
	var merged []Entry
	for i := 0; i < len(y.Content); i += 2 {
		key := y.Content[i]
		value, err := r.convert(y.Content[i+1], depth+1)
		if err != nil {
			return err
		}
		if key.Kind == yaml.AliasNode {
			key = key.Alias
		}
		if key.Kind != yaml.ScalarNode {
			return fmt.Errorf("line %d: a key must be plain text; quote a value that starts with {{", key.Line)
		}
		if key.Style == 0 && strings.HasPrefix(key.Value, noBreakSpace) {
			return fmt.Errorf("line %d: invalid indentation%s", key.Line, noBreakHint)
		}
		if key.Tag == "!!merge" {
			for _, source := range append([]*Node{value}, value.Items...) {
				merged = append(merged, source.Entries...)
			}
			continue
		}
		line := y.Content[i].Line
		if err = r.spend(line, depth, len(key.Value)); err != nil {
			return err
		}
		seen.put(mapping, Entry{key.Value, line, value}, r.repeated)
	}
	for _, entry := range merged {
		if _, overridden := seen[entry.Key]; !overridden {
			seen.put(mapping, entry, r.repeated)
		}
	}
	return nil
}

var jsonNumber = lazy.Regexp(`^-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-][0-9]+)?$`)

// booleans are those of YAML 1.1, which CloudFormation follows. Y and N are left out, because templates write
// DynamoDB's attribute type N without quotes.
var booleans = map[string]string{
	"true": "true", "True": "true", "TRUE": "true", "false": "false", "False": "false", "FALSE": "false",
	"yes": "true", "Yes": "true", "YES": "true", "no": "false", "No": "false", "NO": "false",
	"on": "true", "On": "true", "ON": "true", "off": "false", "Off": "false", "OFF": "false",
}

// scalar treats a value as a number only if JSON and YAML 1.1 both would. Dates, account ids with a leading zero and
// commit hashes such as 123e456 stay strings.
func scalar(y *yaml.Node) (Kind, string) {
	truth, isBoolean := booleans[y.Value]
	switch {
	case y.Tag == "!!null":
		return Null, ""
	case isBoolean && (y.Style == 0 || y.Tag == "!!bool"):
		return Bool, truth
	case (y.Tag == "!!int" || y.Tag == "!!float") && jsonNumber().MatchString(y.Value):
		return Number, y.Value
	}
	return String, y.Value
}

// longForm turns !Sub x into {"Fn::Sub": x}. A tag that CloudFormation does not know is treated alike.
func longForm(tag string, value *Node) *Node {
	if !strings.HasPrefix(tag, "!") || strings.HasPrefix(tag, "!!") || tag == "!" {
		return value
	}
	name := tag[1:]
	if resource, attribute, dotted := strings.Cut(value.Text, "."); name == "GetAtt" && dotted {
		value = &Node{Kind: List, Line: value.Line, Items: []*Node{
			{Kind: String, Text: resource, Line: value.Line}, {Kind: String, Text: attribute, Line: value.Line},
		}}
	}
	if name != "Ref" && name != "Condition" {
		name = "Fn::" + name
	}
	return &Node{Kind: Map, Line: value.Line, Entries: []Entry{{name, value.Line, value}}}
}
