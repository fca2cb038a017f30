package tomledit

import (
	"bytes"
	"slices"

	"github.com/pelletier/go-toml/v2/unstable"
)

// span is a range of bytes in the text.
type span struct{ from, to int }

// pair is one key = value.
type pair struct {
	path  []string // from the top of the document
	lines span     // with its comment and line ending
	value span
}

// section is a header and the pairs below it. The first of a document has no header.
type section struct {
	path  []string
	array bool // a [[header]]
	lines span // from the comments just above the header to the last pair
	pairs []pair
}

type document struct {
	text     []byte
	newline  string
	sections []section
	values   map[string]any
}

func parse(text []byte) (*document, error) {
	d := &document{text: text, newline: "\n", sections: make([]section, 1)}
	if line, _, found := bytes.Cut(text, []byte("\n")); found && bytes.HasSuffix(line, []byte("\r")) {
		d.newline = "\r\n"
	}
	if len(text) > 0 && !bytes.HasSuffix(text, []byte("\n")) {
		d.text = slices.Concat(text, []byte(d.newline))
	}
	values, err := decode(d.text, d.add)
	d.values = values
	return d, err
}

func check(text []byte) error {
	_, err := Decode(text)
	return err
}

func (d *document) add(node *unstable.Node) {
	var key []string
	var keySpan span
	for parts := node.Key(); parts.Next(); {
		part := parts.Node()
		if key == nil {
			keySpan.from = int(part.Raw.Offset)
		}
		key, keySpan.to = append(key, string(part.Data)), int(part.Raw.Offset+part.Raw.Length)
	}
	current := &d.sections[len(d.sections)-1]
	if node.Kind != unstable.KeyValue {
		lines := span{d.commentsAbove(d.lineStart(keySpan.from), current.lines.to), d.lineEnd(keySpan.to)}
		d.sections = append(d.sections, section{path: key, array: node.Kind == unstable.ArrayTable, lines: lines})
		return
	}
	value := span{len(d.text) - len(bytes.TrimLeft(d.text[keySpan.to:], " \t=")), int(node.Raw.Offset + node.Raw.Length)}
	lines := span{d.lineStart(keySpan.from), d.lineEnd(value.to)}
	current.pairs, current.lines.to = append(current.pairs, pair{slices.Concat(current.path, key), lines, value}), lines.to
}

func (d *document) lineStart(offset int) int { return bytes.LastIndexByte(d.text[:offset], '\n') + 1 }

func (d *document) lineEnd(offset int) int {
	return offset + bytes.IndexByte(d.text[offset:], '\n') + 1
}

// commentsAbove is where the comments that touch a header begin. Those that open the file are
// about the file, and those that touch the section before may be about that.
func (d *document) commentsAbove(header, floor int) int {
	for start := header; start > floor; {
		above := d.lineStart(start - 1)
		if len(bytes.TrimSpace(d.text[above:start])) == 0 {
			return start
		}
		start = above
	}
	return header
}

// pairOver finds the pair whose value is, or contains, the one at path.
func (d *document) pairOver(path []string) (pair, bool) {
	for _, section := range d.sections {
		for _, pair := range section.pairs {
			if hasPrefix(path, pair.path) {
				return pair, true
			}
		}
	}
	return pair{}, false
}

// linesUnder lists, in order, the lines that define path or anything below it.
func (d *document) linesUnder(path []string) (found []span) {
	for _, section := range d.sections {
		if hasPrefix(section.path, path) {
			lines := section.lines
			if above := d.lineStart(max(lines.from-1, 0)); len(bytes.TrimSpace(d.text[above:lines.from])) == 0 {
				lines.from = above // the blank line before it
			}
			found = append(found, lines)
			continue
		}
		for _, pair := range section.pairs {
			if hasPrefix(pair.path, path) {
				found = append(found, pair.lines)
			}
		}
	}
	return found
}

// sectionOf finds the section that a new key of table must go into, if the table has one or is
// written with dotted keys.
func (d *document) sectionOf(table []string) (section, bool) {
	var nearest section
	for _, section := range d.sections {
		if hasPrefix(table, section.path) && len(section.path) >= len(nearest.path) {
			nearest = section
		}
	}
	return nearest, len(nearest.path) == len(table) ||
		slices.ContainsFunc(nearest.pairs, func(p pair) bool { return hasPrefix(p.path, table) })
}

func (d *document) replace(old span, text string) []byte {
	return slices.Concat(d.text[:old.from], []byte(text), d.text[old.to:])
}

func hasPrefix(path, prefix []string) bool {
	return len(path) >= len(prefix) && slices.Equal(path[:len(prefix)], prefix)
}

// Locate returns the place of a top-level key's first value, or else of its header. It returns zeros if there is neither.
func Locate(text []byte, key string) (line, column int) {
	d, _ := parse(text)
	for _, section := range d.sections {
		for _, pair := range section.pairs {
			if pair.path[0] == key {
				return position(text, pair.value.from)
			}
		}
		if hasPrefix(section.path, []string{key}) {
			return position(text, d.lineStart(section.lines.to-1))
		}
	}
	return 0, 0
}
