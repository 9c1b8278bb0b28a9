package template

import (
	"errors"
	"fmt"
	"io"
	"os"

	"stackhand/internal/platform/lazy"
	"stackhand/internal/platform/textfile"
)

// The limits on a template. LargestFile is above CloudFormation's 1 MB to allow for UTF-16 and for unminified output.
// https://docs.aws.amazon.com/AWSCloudFormation/latest/UserGuide/cloudformation-limits.html
const (
	LargestFile = 4 << 20
	maxDepth    = 200
	maxNodes    = 500_000
	maxText     = 2 * LargestFile
)

// ReadFile returns a template file's bytes, without reading far past LargestFile.
func ReadFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }()
	return io.ReadAll(io.LimitReader(file, LargestFile+1))
}

// Parse reads a template.
func Parse(data []byte) (*Node, error) {
	root, _, err := parseTemplate(data)
	return root, err
}

// ErrNotTemplate is the error for a document that is valid YAML or JSON, and something else.
var ErrNotTemplate = errors.New("not a CloudFormation template: it has no Resources mapping")

func parseTemplate(data []byte) (*Node, []RepeatedKey, error) {
	root, repeated, err := parseDocument(data)
	if err != nil {
		return nil, nil, err
	}
	if !root.Get("Resources").Is(Map) {
		return nil, nil, ErrNotTemplate
	}
	return root, repeated, nil
}

// ParseDocument reads any YAML or JSON document in the way that Parse reads a template.
func ParseDocument(data []byte) (*Node, error) {
	root, _, err := parseDocument(data)
	return root, err
}

func parseDocument(data []byte) (*Node, []RepeatedKey, error) {
	if len(data) > LargestFile {
		return nil, nil, fmt.Errorf("the file is over %d MB; CloudFormation takes templates of up to 1 MB", LargestFile>>20)
	}
	source, err := textfile.Decode(data)
	if err != nil {
		return nil, nil, err
	}
	parse := parseYAML
	if startsAsJSON().Match(source) {
		parse = parseJSON
	}
	var repeated []RepeatedKey
	root, err := parse(source, &repeated)
	return root, repeated, err
}

// startsAsJSON does not match YAML's flow style, which also starts with a brace. It does match a // comment, which the
// YAML parser would silently read as part of a key.
var startsAsJSON = lazy.Regexp(`^\s*(\{\s*["}/]|/[/*])`)

// budget refuses a tree that is too deep or too large while it is being built.
type budget struct{ nodes, text int }

func (b *budget) spend(line, depth, text int) error {
	b.nodes++
	b.text += text
	switch {
	case b.nodes > maxNodes:
		return fmt.Errorf("line %d: the template expands to more than %d values; look for aliases of aliases", line, maxNodes)
	case b.text > maxText:
		return fmt.Errorf("line %d: the template expands to more than %d MB of text; look for aliases of a long value", line, maxText>>20)
	case depth > maxDepth:
		return fmt.Errorf("line %d: nested more than %d levels deep", line, maxDepth)
	}
	return nil
}

// RepeatedKey is a key that a mapping has twice. As in CloudFormation, the last value wins.
type RepeatedKey struct {
	Key               string
	EarlierLine, Line int
}

// keyIndex holds the position of each key in a mapping that is being read.
type keyIndex map[string]int

// put adds an entry to the mapping, in place of an earlier one with the same key.
func (index keyIndex) put(mapping *Node, entry Entry, repeated *[]RepeatedKey) {
	i, seen := index[entry.Key]
	if !seen {
		index[entry.Key] = len(mapping.Entries)
		mapping.Entries = append(mapping.Entries, entry)
		return
	}
	*repeated = append(*repeated, RepeatedKey{entry.Key, mapping.Entries[i].Line, entry.Line})
	mapping.Entries[i] = entry
}
