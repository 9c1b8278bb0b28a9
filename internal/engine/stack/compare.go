package stack

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"stackhand/internal/platform/lazy"
)

// A stack event does not show properties exactly as the provider gets them. It masks NoEcho values, may leave a dynamic
// reference unresolved, turns text outside ASCII into question marks, and may be cut off.

const mask = "****"

// hiddenText finds the parts of an event's string that stand for other text.
var hiddenText = lazy.Regexp(`\*{4,}|\{\{resolve:.*?\}\}|\?+`)

// differenceError names the first property that differs. It holds no value, because that may be a secret.
type differenceError struct{ path string }

func (e differenceError) Error() string {
	return fmt.Sprintf("the request differs from the stack's event at %.200q", strings.TrimPrefix(e.path, "."))
}

// comparison reads an event's properties token by token, so that it gets as far as a cut.
type comparison struct {
	shown *json.Decoder
	// partial is true once something could not be compared.
	partial bool
}

// compareProperties returns an error unless the event's text can stand for the properties that were sent.
func compareProperties(shown string, sent json.RawMessage) (partial bool, err error) {
	if !strings.HasPrefix(shown, `{"`) {
		return false, errors.New("the stack's event does not show the resource's properties")
	}
	var properties map[string]any
	decoder := json.NewDecoder(bytes.NewReader(sent))
	decoder.UseNumber()
	if decoder.Decode(&properties) != nil {
		return false, errors.New("the request's properties are not a JSON object")
	}
	c := comparison{shown: json.NewDecoder(strings.NewReader(shown))}
	c.shown.UseNumber()
	err = c.value(properties, "")
	if _, differs := errors.AsType[differenceError](err); err != nil && !differs {
		// The text is CloudFormation's own, so it stops being JSON only where it was cut.
		return true, nil
	}
	return c.partial, err
}

func (c *comparison) value(sent any, path string) error {
	token, err := c.shown.Token()
	if err != nil {
		return err
	}
	switch token {
	case json.Delim('{'):
		return c.object(sent, path)
	case json.Delim('['):
		return c.list(sent, path)
	case mask:
		c.partial = true
		return nil
	}
	// A provider gets every scalar as a string.
	switch sent.(type) {
	case map[string]any, []any:
	case nil:
		if token == nil {
			return nil
		}
	default:
		if token != nil && c.sameText(fmt.Sprint(token), fmt.Sprint(sent)) {
			return nil
		}
	}
	return differenceError{path}
}

func (c *comparison) object(sent any, path string) error {
	fields, isObject := sent.(map[string]any)
	if !isObject {
		return differenceError{path}
	}
	unseen := slices.Sorted(maps.Keys(fields))
	for c.shown.More() {
		token, err := c.shown.Token()
		if err != nil {
			return err
		}
		name := fmt.Sprint(token)
		var value any
		if i := c.findName(name, unseen); i >= 0 {
			value = fields[unseen[i]]
			unseen = slices.Delete(unseen, i, i+1)
		}
		if err = c.value(value, path+"."+name); err != nil {
			return err
		}
	}
	if _, err := c.shown.Token(); err != nil {
		return err
	}
	if len(unseen) > 0 {
		return differenceError{path + "." + unseen[0]}
	}
	return nil
}

func (c *comparison) findName(shown string, names []string) int {
	if i, found := slices.BinarySearch(names, shown); found {
		return i
	}
	return slices.IndexFunc(names, func(name string) bool { return c.sameText(shown, name) })
}

func (c *comparison) list(sent any, path string) error {
	items, isList := sent.([]any)
	if !isList {
		return differenceError{path}
	}
	count := 0
	for ; c.shown.More(); count++ {
		var item any
		if count < len(items) {
			item = items[count]
		}
		if err := c.value(item, fmt.Sprintf("%s[%d]", path, count)); err != nil {
			return err
		}
	}
	if _, err := c.shown.Token(); err != nil {
		return err
	}
	if count != len(items) {
		return differenceError{path}
	}
	return nil
}

func (c *comparison) sameText(shown, sent string) bool {
	if shown == sent {
		return true
	}
	hidden := hiddenText().FindAllStringIndex(shown, -1)
	if len(hidden) == 0 {
		return false
	}
	pattern := `(?s)^`
	end := 0
	for _, span := range hidden {
		wildcard := `.*`
		if shown[span[0]] == '?' {
			wildcard = `[?[:^ascii:]]+`
		}
		pattern += regexp.QuoteMeta(shown[end:span[0]]) + wildcard
		end = span[1]
	}
	same, _ := regexp.MatchString(pattern+regexp.QuoteMeta(shown[end:])+`$`, sent) // a pattern that is too large matches nothing
	c.partial = c.partial || same
	return same
}
