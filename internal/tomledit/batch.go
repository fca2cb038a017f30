package tomledit

import (
	"cmp"
	"slices"
	"strings"
)

// Change gives the key at Path a value, or with nil removes it.
type Change struct {
	Path  []string
	Value any
}

// SetAll is Set for many different keys. Those whose tables exist cost one pass between them.
func SetAll(text []byte, changes []Change) ([]byte, error) {
	d, err := parse(text)
	if err != nil {
		return nil, err
	}
	b := newBatch(d)
	for _, change := range changes {
		if err := b.add(change); err != nil {
			return nil, err
		}
	}
	text, err = b.apply()
	if err != nil {
		return nil, err
	}
	for _, change := range b.others {
		if change.Value == nil {
			text, err = Delete(text, change.Path)
		} else {
			text, err = Set(text, change.Path, change.Value)
		}
		if err != nil {
			return nil, err
		}
	}
	return text, nil
}

// batch sorts changes by how each is made. Its maps are keyed by joined paths.
type batch struct {
	*document
	pairs  map[string]*pair
	tables map[string]*section // where each table's keys are, be it by a header or by dotted keys

	splices []splice
	inline  map[*pair][]Change
	others  []Change
}

type splice struct {
	old  span
	text string
}

// join separates a path's parts with a byte that UTF-8 never has.
func join(path []string) string { return strings.Join(path, "\xff") }

func newBatch(d *document) *batch {
	b := &batch{document: d, pairs: map[string]*pair{}, tables: map[string]*section{}, inline: map[*pair][]Change{}}
	for i := range d.sections {
		section := &d.sections[i]
		if section.array {
			continue
		}
		if i > 0 {
			b.tables[join(section.path)] = section
		}
		for j, p := range section.pairs {
			b.pairs[join(p.path)] = &section.pairs[j]
			for end := len(section.path) + 1; end < len(p.path); end++ {
				b.tables[join(p.path[:end])] = section
			}
		}
	}
	return b
}

func (b *batch) add(change Change) error {
	path := change.Path
	for end := 1; end < len(path); end++ {
		if over := b.pairs[join(path[:end])]; over != nil {
			b.inline[over] = append(b.inline[over], change)
			return nil
		}
	}
	if len(path) < 2 || b.tables[join(path[:len(path)-1])] == nil || b.tables[join(path)] != nil {
		b.others = append(b.others, change)
		return nil
	}
	section, existing := b.tables[join(path[:len(path)-1])], b.pairs[join(path)]
	if change.Value == nil {
		if existing != nil {
			b.splices = append(b.splices, splice{old: existing.lines})
		}
		return nil
	}
	encoded, err := encodeValue(change.Value)
	if existing != nil {
		b.splices = append(b.splices, splice{existing.value, encoded})
	} else {
		end := span{section.lines.to, section.lines.to}
		b.splices = append(b.splices, splice{end, dotted(path[len(section.path):]) + " = " + encoded + b.newline})
	}
	return err
}

// apply makes all changes but the others.
func (b *batch) apply() ([]byte, error) {
	for over, changes := range b.inline {
		encoded, err := b.changedInline(*over, changes)
		if err != nil {
			return nil, err
		}
		b.splices = append(b.splices, splice{over.value, encoded})
	}
	slices.SortStableFunc(b.splices, func(x, y splice) int { return cmp.Compare(x.old.from, y.old.from) })
	edited, from := make([]byte, 0, len(b.text)), 0
	for _, s := range b.splices {
		edited = append(edited, b.text[from:max(from, s.old.from)]...)
		edited = append(edited, s.text...)
		from = s.old.to
	}
	edited = append(edited, b.text[from:]...)
	return edited, check(edited)
}
