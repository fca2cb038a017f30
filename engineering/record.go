package engineering

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"

	"gaiad/engineering/private"
	"gaiad/internal/plain"
	"gaiad/internal/textfile"
)

// maxRecord is the size above which neither GAIA nor we read a record.
const maxRecord = 2 << 20

// readRecord decodes one file into each of the values.
func readRecord(path string, values ...any) error {
	if err := private.NoLinks(path); err != nil {
		return err
	}
	if info, err := os.Stat(path); err == nil && info.Size() > maxRecord {
		return fmt.Errorf("%s is over the limit of %s for a record", path, plain.Bytes(maxRecord))
	}
	text, err := textfile.Read(path)
	for _, value := range values {
		if err == nil {
			err = textfile.ParseJSON(path, text, value)
		}
	}
	return err
}

// encode lays JSON out as GAIA does, so that both agree on when a record is full.
func encode(value any) json.RawMessage {
	var text bytes.Buffer
	encoder := json.NewEncoder(&text)
	encoder.SetEscapeHTML(false)
	encoder.SetIndent("", "  ")
	if err := encoder.Encode(value); err != nil {
		panic(err) // it is given only this package's types, and JSON that has been parsed
	}
	return bytes.TrimSpace(text.Bytes())
}

// Fields is a JSON object whose values stay as they were written. Changing a record through it
// keeps every field that we do not know, at any depth.
type Fields map[string]json.RawMessage

func (f Fields) set(name string, value any) { f[name] = encode(value) }

// setIn sets one field of an inner object. Like add, it relies on the record having been read as a job.
func (f Fields) setIn(object, name string, value any) {
	var inner Fields
	_ = json.Unmarshal(f[object], &inner)
	if inner == nil {
		inner = Fields{}
	}
	inner.set(name, value)
	f.set(object, inner)
}

func (f Fields) items(list string) (items []json.RawMessage) {
	_ = json.Unmarshal(f[list], &items)
	return items
}

func (f Fields) add(list string, item any) { f.set(list, append(f.items(list), encode(item))) }

// only returns the named fields, with null for one that is missing.
func (f Fields) only(names ...string) Fields {
	chosen := Fields{}
	for _, name := range names {
		chosen[name] = f[name]
	}
	return chosen
}
