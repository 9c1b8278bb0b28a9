package template

import (
	"strings"

	"stackhand/internal/platform/lazy"
)

// Call returns the name and argument of an intrinsic function. For any other node the name is "".
func (n *Node) Call() (name string, argument *Node) {
	entries := n.Each()
	if len(entries) != 1 {
		return "", nil
	}
	name = entries[0].Key
	if name != "Ref" && !strings.HasPrefix(name, "Fn::") {
		return "", nil
	}
	return name, entries[0].Value
}

// Absent reports whether the node is missing, null or AWS::NoValue.
func (n *Node) Absent() bool {
	return n == nil || n.Kind == Null || n.Get("Ref").Scalar() == "AWS::NoValue"
}

// Branches returns the values that the node can take through Fn::If, leaving out the absent ones.
func (n *Node) Branches() []*Node {
	if name, argument := n.Call(); name == "Fn::If" {
		return append(argument.At(1).Branches(), argument.At(2).Branches()...)
	}
	if n.Absent() {
		return nil
	}
	return []*Node{n}
}

// PossibleItems returns every item that a list can have, following both branches of an Fn::If around the list or an
// item. Any other intrinsic function in place of the list counts as one item.
func (n *Node) PossibleItems() []*Node {
	var items []*Node
	for _, list := range n.Branches() {
		if list.Kind == Map {
			items = append(items, list)
		}
		for _, item := range list.Items {
			items = append(items, item.Branches()...)
		}
	}
	return items
}

// Namespace is the kind of name that a Reference uses.
type Namespace int

// Values are parameters, pseudo parameters and resources, which share their names.
const (
	Values Namespace = iota
	Conditions
	Mappings
)

// Reference is one use of a name.
type Reference struct {
	In Namespace
	// Name is empty for a mapping that an intrinsic function chooses.
	Name string
	// Attribute is what follows the dot, in Fn::GetAtt, in Fn::Sub or in SAM's Ref to Function.Version.
	Attribute string
	// Optional is true within a branch of Fn::If.
	Optional bool
}

// ToSAMVersion reports whether it is SAM's Function.Version, or an attribute of that.
func (r Reference) ToSAMVersion() bool {
	return r.Attribute == "Version" || strings.HasPrefix(r.Attribute, "Version.")
}

// References returns every use of a name within the node.
func (n *Node) References() []Reference { return n.appendReferences(nil, false) }

func (n *Node) appendReferences(found []Reference, optional bool) []Reference {
	for _, item := range n.Elements() {
		found = item.appendReferences(found, optional)
	}
	for _, entry := range n.Each() {
		argument := entry.Value
		switch entry.Key {
		case "Ref", "Fn::GetAtt":
			if argument.Is(String) || argument.At(0).Is(String) {
				found = append(found, valueReference(strings.Join(argument.Strings(), "."), optional))
			}
		case "Fn::Sub":
			format, locals := subArguments(argument)
			for _, match := range subVariable().FindAllStringSubmatch(format, -1) {
				if locals[match[1]] == nil {
					found = append(found, valueReference(match[1], optional))
				}
			}
		case "Fn::If":
			found = append(found, Reference{In: Conditions, Name: argument.At(0).Scalar(), Optional: optional})
		case "Condition":
			if argument.Is(String) {
				found = append(found, Reference{In: Conditions, Name: argument.Text, Optional: optional})
			}
		case "Fn::FindInMap":
			found = append(found, Reference{In: Mappings, Name: argument.At(0).Scalar(), Optional: optional})
		}
		found = argument.appendReferences(found, optional || entry.Key == "Fn::If")
	}
	return found
}

func valueReference(dotted string, optional bool) Reference {
	name, attribute, _ := strings.Cut(strings.TrimSpace(dotted), ".")
	return Reference{Name: name, Attribute: attribute, Optional: optional}
}

var subVariable = lazy.Regexp(`\$\{([^!}][^}]*)\}`)

func subArguments(argument *Node) (format string, locals map[string]*Node) {
	if !argument.Is(List) {
		return argument.Scalar(), nil
	}
	locals = map[string]*Node{}
	for _, entry := range argument.At(1).Each() {
		locals[entry.Key] = entry.Value
	}
	return argument.At(0).Scalar(), locals
}

// Unknown is PartialText's placeholder for text that is known only at deploy time.
const Unknown = "\x00"

// maxLocalLength bounds the Fn::Sub variables and Fn::Join separators that PartialText copies, because each can repeat.
const maxLocalLength = 256

// PartialText returns the literal parts of a string value, through Fn::Sub and Fn::Join, with Unknown for the rest.
func (n *Node) PartialText() string {
	switch name, argument := n.Call(); {
	case name == "Fn::Sub":
		format, locals := subArguments(argument)
		return subVariable().ReplaceAllStringFunc(format, func(variable string) string {
			if local := locals[strings.TrimSpace(variable[2:len(variable)-1])]; local.Is(String) && len(local.Text) <= maxLocalLength {
				return local.Text
			}
			return Unknown
		})
	case name == "Fn::Join" && argument.At(1).Is(List) && len(argument.At(0).Scalar()) <= maxLocalLength:
		var parts []string
		for _, item := range argument.At(1).Items {
			parts = append(parts, item.PartialText())
		}
		return strings.Join(parts, argument.At(0).Scalar())
	case n.Is(Map) || n.Is(List):
		return Unknown
	}
	return n.Scalar()
}
