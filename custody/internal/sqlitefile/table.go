package sqlitefile

import (
	"math"
	"strconv"
	"strings"
)

const (
	schemaRoot             = 1
	interiorPage, leafPage = 5, 13
	maxDepth               = 20 // as in SQLite
)

// Value is a column of a row, converted to both text and a number. NULL is the zero Value.
type Value struct {
	Text   string // valid UTF-8
	Number float64
}

// Row is a row of a table. An INTEGER PRIMARY KEY is stored as NULL, and its value is ID.
type Row struct {
	ID      int64
	columns []Value
}

// Column counts from 0, in stored order.
func (r Row) Column(i int) Value {
	if i >= len(r.columns) {
		return Value{}
	}
	return r.columns[i]
}

// Scan visits a table's rows in the order of their IDs. A table that does not exist has none.
func (f *File) Scan(table string, visit func(Row) error) error {
	if f.pageSize == 0 {
		return nil
	}
	var root uint32
	err := f.scan(schemaRoot, func(entry Row) error {
		if entry.Column(0).Text == "table" && entry.Column(1).Text == table {
			root = uint32(entry.Column(3).Number)
		}
		return nil
	})
	if err != nil || root == 0 {
		return err
	}
	return f.scan(root, visit)
}

func (f *File) scan(root uint32, visit func(Row) error) error {
	return (&walk{File: f, visit: visit, seen: map[uint32]bool{}}).node(root, 0)
}

type walk struct {
	*File
	visit func(Row) error
	seen  map[uint32]bool // so that a loop of pages ends
}

func (w *walk) enter(number uint32) ([]byte, error) {
	if number == 0 || w.seen[number] {
		return nil, errMalformed
	}
	w.seen[number] = true
	return w.page(number)
}

func (w *walk) node(number uint32, depth int) error {
	page, err := w.enter(number)
	if err != nil {
		return err
	}
	header := page
	if number == schemaRoot {
		header = page[fileHeader:]
	}
	interior, count, pointers := header[0] == interiorPage, int(big.Uint16(header[3:])), header[8:]
	if interior {
		pointers = header[12:]
	}
	if (!interior && header[0] != leafPage) || 2*count > len(pointers) || depth > maxDepth {
		return errMalformed
	}
	for i := 0; i < count && err == nil; i++ {
		switch offset := int(big.Uint16(pointers[2*i:])); {
		case offset+4 > len(page):
			err = errMalformed
		case interior:
			err = w.node(big.Uint32(page[offset:]), depth+1)
		default:
			err = w.cell(page[offset:])
		}
	}
	if err != nil || !interior {
		return err
	}
	return w.node(big.Uint32(header[8:]), depth+1)
}

func (w *walk) cell(cell []byte) error {
	length, cell := varint(cell)
	id, cell := varint(cell)
	size := int(min(length, math.MaxInt32))
	local := w.localSize(size)
	if local > len(cell) || (local < size && local+4 > len(cell)) {
		return errMalformed
	}
	payload, next := cell[:local:local], cell[local:]
	for len(payload) < size {
		page, err := w.enter(big.Uint32(next))
		if err != nil {
			return err
		}
		payload, next = append(payload, page[4:min(len(page), 4+size-len(payload))]...), page
	}
	columns, err := record(payload)
	if err != nil {
		return err
	}
	return w.visit(Row{int64(id), columns})
}

// localSize is how much of a payload stays in its cell. The rest is in a chain of overflow pages.
func (f *File) localSize(size int) int {
	most, least := f.usable-35, (f.usable-12)*32/255-23
	if size <= most {
		return size
	}
	if fitted := least + (size-least)%(f.usable-4); fitted <= most {
		return fitted
	}
	return least
}

func varint(data []byte) (value uint64, rest []byte) {
	for i, b := range data {
		if i == 8 {
			return value<<8 | uint64(b), data[9:]
		}
		if value = value<<7 | uint64(b&0x7f); b < 0x80 {
			return value, data[i+1:]
		}
	}
	return value, nil
}

func record(payload []byte) (columns []Value, err error) {
	headerSize, rest := varint(payload)
	start := uint64(len(payload) - len(rest))
	if headerSize < start || headerSize > uint64(len(payload)) {
		return nil, errMalformed
	}
	for types, body := payload[start:headerSize], payload[headerSize:]; len(types) > 0; {
		var serial uint64
		serial, types = varint(types)
		size := (serial - 12) / 2
		if serial < 12 {
			size = [...]uint64{0, 1, 2, 3, 4, 6, 8, 8, 0, 0, 0, 0}[serial]
		}
		if size > uint64(len(body)) {
			return nil, errMalformed
		}
		columns, body = append(columns, value(serial, body[:size])), body[size:]
	}
	return columns, nil
}

func value(serial uint64, data []byte) Value {
	var whole int64
	switch {
	case serial >= 12: // text or a blob
		return Value{Text: strings.ToValidUTF8(string(data), "\uFFFD")}
	case serial == 0 || serial > 9:
		return Value{}
	case serial == 7:
		number := math.Float64frombits(big.Uint64(data))
		return Value{strconv.FormatFloat(number, 'g', -1, 64), number}
	case serial >= 8:
		whole = int64(serial - 8)
	default:
		whole = int64(int8(data[0]))
		for _, b := range data[1:] {
			whole = whole<<8 | int64(b)
		}
	}
	return Value{strconv.FormatInt(whole, 10), float64(whole)}
}
