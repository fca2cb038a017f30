// Package tomledit changes a TOML document and keeps the rest as it was written: comments, order,
// unknown keys and line endings. A path is a key's parts, unquoted: {"schedules", "my report", "cron"}.
// The text must be UTF-8 without a byte-order mark, as textfile.Read returns it.
package tomledit

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
)

// ErrExists means that AddTable's name is taken.
var ErrExists = errors.New("it exists already")

// Set gives the key at path a value, and makes the tables above it. A map or struct is written inline.
func Set(text []byte, path []string, value any) ([]byte, error) {
	return edit(text, path, func(d *document) ([]byte, error) { return d.set(path, value) })
}

// Delete removes a key, or a table with all that is in it and the comments just above its header.
// It is no error if there is nothing at path.
func Delete(text []byte, path []string) ([]byte, error) {
	return edit(text, path, func(d *document) ([]byte, error) {
		if over, found := d.pairOver(path); found && len(over.path) < len(path) {
			return d.editInline(over, path, nil)
		}
		return d.without(path), nil
	})
}

// AddTable appends a table with a header of its own. content is a struct or a map.
func AddTable(text []byte, path []string, content any) ([]byte, error) {
	return edit(text, path, func(d *document) ([]byte, error) {
		if d.has(path) {
			return nil, ErrExists
		}
		if over, found := d.pairOver(path); found {
			return d.editInline(over, path, content)
		}
		body, err := encode(content)
		return d.withTable(path, body), err
	})
}

func edit(text []byte, path []string, change func(*document) ([]byte, error)) ([]byte, error) {
	d, err := parse(text)
	switch {
	case err != nil:
	case len(path) == 0:
		err = errors.New("no key was named")
	case slices.ContainsFunc(d.sections, func(s section) bool { return s.array && hasPrefix(path[:len(path)-1], s.path) }):
		err = errors.New("it lies in an array of tables")
	default:
		text, err = change(d)
		if err == nil {
			err = check(text)
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot change %s: %w", dotted(path), err)
	}
	return text, nil
}

func (d *document) set(path []string, value any) ([]byte, error) {
	encoded, err := encodeValue(value)
	if err != nil {
		return nil, err
	}
	if over, found := d.pairOver(path); found && len(over.path) == len(path) {
		return d.replace(over.value, encoded), nil
	} else if found {
		return d.editInline(over, path, value)
	}
	d, err = parse(d.without(path)) // a table of that name is replaced
	if err != nil {
		return nil, err
	}
	table := path[:len(path)-1]
	section, found := d.sectionOf(table)
	if !found {
		return d.withTable(table, dotted(path[len(table):])+" = "+encoded+"\n"), nil
	}
	at, line := section.lines.to, dotted(path[len(section.path):])+" = "+encoded+d.newline
	if at == 0 { // the first key of all goes below the file's opening comments
		at = len(d.text)
		if len(d.sections) > 1 {
			at, line = d.sections[1].lines.from, line+d.newline
		}
	}
	return d.replace(span{at, at}, line), nil
}

func (d *document) has(path []string) bool {
	table := d.values
	for _, name := range path[:len(path)-1] {
		table, _ = table[name].(map[string]any)
	}
	return table[path[len(path)-1]] != nil
}

func (d *document) without(path []string) []byte {
	var kept []byte
	from := 0
	for _, lines := range d.linesUnder(path) {
		kept, from = append(kept, d.text[from:lines.from]...), lines.to
	}
	return append(kept, d.text[from:]...)
}

func (d *document) withTable(path []string, body string) []byte {
	table := "[" + dotted(path) + "]\n" + body
	if len(d.text) > 0 && !strings.HasSuffix(string(d.text), d.newline+d.newline) {
		table = "\n" + table
	}
	return slices.Concat(d.text, []byte(strings.ReplaceAll(table, "\n", d.newline)))
}

// editInline sets, or with a nil value deletes, a key inside an inline table.
func (d *document) editInline(over pair, path []string, value any) ([]byte, error) {
	encoded, err := d.changedInline(over, []Change{{path, value}})
	return d.replace(over.value, encoded), err
}

// changedInline encodes an inline table again with changes made, unless they change nothing.
func (d *document) changedInline(over pair, changes []Change) (string, error) {
	written := d.text[over.value.from:over.value.to]
	whole, err := Decode(slices.Concat([]byte("v = "), written))
	if err != nil {
		return "", err
	}
	anyChanged := false
	for _, change := range changes {
		changed, err := setIn(whole, slices.Concat([]string{"v"}, change.Path[len(over.path):]), change.Value)
		if err != nil {
			return "", err
		}
		anyChanged = anyChanged || changed
	}
	if !anyChanged {
		return string(written), nil
	}
	return encodeValue(whole["v"])
}

// setIn sets, or with a nil value deletes, a key of decoded tables.
func setIn(table map[string]any, path []string, value any) (changed bool, err error) {
	for _, name := range path[:len(path)-1] {
		inner, isTable := table[name].(map[string]any)
		switch {
		case isTable:
		case value == nil:
			return false, nil
		case table[name] != nil:
			return false, errors.New("a key above it is not a table")
		default:
			inner = map[string]any{}
			table[name] = inner
		}
		table = inner
	}
	last := path[len(path)-1]
	if value == nil {
		changed = table[last] != nil
		delete(table, last)
		return changed, nil
	}
	table[last] = value
	return true, nil
}

func encode(table any) (string, error) {
	var text strings.Builder
	err := toml.NewEncoder(&text).SetTablesInline(true).Encode(table)
	return text.String(), err
}

func encodeValue(value any) (string, error) {
	line, err := encode(map[string]any{"v": value})
	encoded, found := strings.CutPrefix(strings.TrimSuffix(line, "\n"), "v = ")
	if err == nil && !found {
		err = errors.New("TOML has no null")
	}
	return encoded, err
}

var bareKey = regexp.MustCompile(`^[A-Za-z0-9_-]+$`)

func dotted(path []string) string {
	parts := slices.Clone(path)
	for i, part := range parts {
		if !bareKey.MatchString(part) {
			parts[i], _ = encodeValue(part) // a string always encodes
		}
	}
	return strings.Join(parts, ".")
}
