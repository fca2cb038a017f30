package tomledit

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
)

// Change gives the key at Path a value, or with nil removes it.
type Change struct {
	Path  []string
	Value any
}

// SetAll is Set for many different keys. Those in tables with a header cost one pass between them.
func SetAll(text []byte, changes []Change) ([]byte, error) {
	d, err := parse(text)
	if err != nil {
		return nil, err
	}
	type splice struct {
		old  span
		text string
	}
	tables := map[string]section{}
	for _, section := range d.sections[1:] {
		if !section.array {
			tables[fmt.Sprintf("%q", section.path)] = section
		}
	}
	var splices []splice
	var others []Change
	for _, change := range changes {
		last := max(len(change.Path)-1, 0)
		table, found := tables[fmt.Sprintf("%q", change.Path[:last])]
		i := slices.IndexFunc(table.pairs, func(p pair) bool { return slices.Equal(p.path, change.Path) })
		if found && change.Value == nil {
			if i >= 0 {
				splices = append(splices, splice{old: table.pairs[i].lines})
			}
			continue
		}
		encoded, err := encodeValue(change.Value)
		switch {
		case !found || err != nil:
			others = append(others, change)
		case i >= 0:
			splices = append(splices, splice{table.pairs[i].value, encoded})
		default:
			splices = append(splices, splice{span{table.lines.to, table.lines.to}, dotted(change.Path[last:]) + " = " + encoded + d.newline})
		}
	}
	slices.SortStableFunc(splices, func(a, b splice) int { return cmp.Compare(a.old.from, b.old.from) })
	var edited strings.Builder
	from := 0
	for _, s := range splices {
		edited.Write(d.text[from:max(from, s.old.from)])
		edited.WriteString(s.text)
		from = s.old.to
	}
	edited.Write(d.text[from:])
	text = []byte(edited.String())
	if err := check(text); err != nil {
		return nil, err
	}
	for _, change := range others {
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
