package template

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"

	"stackhand/internal/platform/lazy"
	"stackhand/internal/platform/text"
)

var yamlErrorPrefix = lazy.Regexp(`^yaml: (line \d+: )?`)

// maxSearchSize is the largest file that is parsed repeatedly to find the line of an error.
const maxSearchSize = 256 << 10

// explainYAML adds the line of the mistake to a syntax error. The parser reports the start of the enclosing block, or
// no line at all, so this does a binary search for the shortest prefix of the file that gives the same error.
func explainYAML(err error, source []byte) error {
	problem := text.Clip(yamlErrorPrefix().ReplaceAllString(err.Error(), ""), 200)
	if strings.Contains(problem, "exceeded max depth") {
		return fmt.Errorf("nested more than %d levels deep", maxDepth)
	}
	if len(source) > maxSearchSize {
		return fmt.Errorf("invalid YAML: %s", text.Clip(strings.TrimPrefix(err.Error(), "yaml: "), 200))
	}
	lines := slices.Collect(bytes.Lines(source))
	index := sort.Search(len(lines)-1, func(i int) bool {
		return syntaxError(bytes.Join(lines[:i+1], nil)) == err.Error()
	})
	return fmt.Errorf("line %d: invalid YAML: %s%s", index+1, problem, hint(string(lines[max(index-1, 0)]), string(lines[index])))
}

const (
	noBreakSpace = "\u00a0"
	noBreakHint  = "; there is a no-break space here, as in text copied from a web page"
)

// hint names the usual causes that the parser's own words do not.
func hint(before, line string) string {
	switch start := strings.TrimLeft(line, " "); {
	case strings.HasPrefix(start, "\t"):
		return "; indent with spaces, not tabs"
	case strings.HasPrefix(start, "```"):
		return "; take out the Markdown fence"
	case strings.Contains(before+line, noBreakSpace):
		return noBreakHint
	}
	return ""
}

func syntaxError(source []byte) string {
	decoder := yaml.NewDecoder(bytes.NewReader(source))
	for {
		err := decoder.Decode(new(yaml.Node))
		if errors.Is(err, io.EOF) {
			return ""
		}
		if err != nil {
			return err.Error()
		}
	}
}
