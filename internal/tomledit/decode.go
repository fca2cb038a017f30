package tomledit

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
)

// maxKeyParts bounds a dotted key, as each pair's path repeats its header.
const maxKeyParts = 64

// SyntaxError says where a text is not TOML.
type SyntaxError struct {
	Line, Column int // from 1
	Reason       string
}

func (e *SyntaxError) Error() string {
	return fmt.Sprintf("line %d, column %d: %s", e.Line, e.Column, e.Reason)
}

// Decode gives what toml.Unmarshal gives for a map, in linear time. The library checks each key
// against all before it, which takes seconds for 10,000 tables. Its parser still reads the text.
func Decode(text []byte) (map[string]any, error) {
	return decode(text, func(*unstable.Node) {})
}

// decode also calls visit with each header and each pair.
func decode(text []byte, visit func(*unstable.Node)) (map[string]any, error) {
	var d decoder
	d.parser.Reset(text)
	root := newTable(byHeader)
	current := root
	for d.parser.NextExpression() {
		node := d.parser.Expression()
		var err error
		if node.Kind == unstable.KeyValue {
			err = d.addPair(current, node)
		} else {
			current, err = d.openTable(root, node)
		}
		if err != nil {
			return nil, err
		}
		visit(node)
	}
	if failure, ok := errors.AsType[*unstable.ParserError](d.parser.Error()); ok {
		return nil, d.errorAt(cap(text)-cap(failure.Highlight), failure.Message)
	}
	return root.values, d.parser.Error()
}

// origin is how a table came to be, which decides what may add to it.
type origin int

const (
	implied origin = iota // by a header below it
	byHeader
	byArrayHeader
	byDottedKey
)

type table struct {
	origin origin
	values map[string]any
	open   map[string]*table // the values that later lines can add to; of an array, its last table
}

func newTable(from origin) *table { return &table{origin: from, values: map[string]any{}} }

func (t *table) addTable(name string, from origin) *table {
	child := newTable(from)
	if t.open == nil {
		t.open = map[string]*table{}
	}
	t.open[name] = child
	if from == byArrayHeader {
		earlier, _ := t.values[name].([]any)
		t.values[name] = append(earlier, child.values)
	} else {
		t.values[name] = child.values
	}
	return child
}

type decoder struct{ parser unstable.Parser }

func (d *decoder) openTable(t *table, header *unstable.Node) (*table, error) {
	for parts, count := header.Key(), 1; parts.Next(); count++ {
		name, from := string(parts.Node().Data), implied
		if parts.IsLast() && header.Kind == unstable.ArrayTable {
			from = byArrayHeader
		} else if parts.IsLast() {
			from = byHeader
		}
		child := t.open[name]
		switch {
		case count > maxKeyParts:
			return nil, d.tooLong(parts.Node())
		case t.values[name] == nil, from == byArrayHeader && child != nil && child.origin == byArrayHeader:
			child = t.addTable(name, from)
		case child != nil && from == implied:
		case child != nil && from == byHeader && child.origin == implied:
			child.origin = byHeader
		default:
			return nil, d.redefined(parts.Node())
		}
		t = child
	}
	return t, nil
}

func (d *decoder) addPair(t *table, pair *unstable.Node) (err error) {
	for parts, count := pair.Key(), 1; parts.Next(); count++ {
		name := string(parts.Node().Data)
		child, isNew := t.open[name], t.values[name] == nil
		switch {
		case count > maxKeyParts:
			return d.tooLong(parts.Node())
		case isNew && parts.IsLast():
			t.values[name], err = d.value(pair.Value())
		case isNew:
			t = t.addTable(name, byDottedKey)
		case !parts.IsLast() && child != nil && child.origin == byDottedKey:
			t = child
		default:
			return d.redefined(parts.Node())
		}
	}
	return err
}

func (d *decoder) value(node *unstable.Node) (any, error) {
	switch node.Kind {
	case unstable.String:
		return string(node.Data), nil
	case unstable.Bool:
		return string(node.Data) == "true", nil
	case unstable.Array:
		items := []any{}
		for children := node.Children(); children.Next(); {
			item, err := d.value(children.Node())
			if err != nil {
				return nil, err
			}
			items = append(items, item)
		}
		return items, nil
	case unstable.InlineTable:
		inline := newTable(byHeader)
		for children := node.Children(); children.Next(); {
			if err := d.addPair(inline, children.Node()); err != nil {
				return nil, err
			}
		}
		return inline.values, nil
	}
	var scalar struct{ V any } // a number or a time
	if err := toml.Unmarshal(slices.Concat([]byte("V = "), node.Data), &scalar); err != nil {
		return nil, d.errorAt(int(node.Raw.Offset), strings.TrimPrefix(err.Error(), "toml: "))
	}
	return scalar.V, nil
}

func (d *decoder) redefined(key *unstable.Node) error {
	return d.errorAt(int(key.Raw.Offset), fmt.Sprintf("%.64q is already defined", key.Data))
}

func (d *decoder) tooLong(key *unstable.Node) error {
	return d.errorAt(int(key.Raw.Offset), fmt.Sprintf("the key is over the limit of %d parts", maxKeyParts))
}

func (d *decoder) errorAt(offset int, reason string) error {
	line, column := position(d.parser.Data(), offset)
	return &SyntaxError{Line: line, Column: column, Reason: reason}
}

func position(text []byte, offset int) (line, column int) {
	before := text[:min(max(offset, 0), len(text))]
	return bytes.Count(before, []byte("\n")) + 1, len(before) - bytes.LastIndexByte(before, '\n')
}
