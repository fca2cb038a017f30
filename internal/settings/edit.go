package settings

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"slices"

	"gaiad/internal/tomledit"
)

func editTOML(text []byte, key string, value any) ([]byte, error) {
	if len(text) == 0 {
		text = fmt.Appendf(nil, "# The settings of gaiad. `gaiad config show` lists them all.\nformat = %d\n", format)
	}
	if value == nil {
		return tomledit.Delete(text, []string{key})
	}
	return tomledit.Set(text, []string{key}, value)
}

// member is one entry of a JSON object. Its value stays as written, so no number is rounded.
type member struct {
	key   string
	value json.RawMessage
}

// editJSON sets or removes one key of an object, and keeps the others in their order.
func editJSON(text []byte, key string, value any) ([]byte, error) {
	members, err := membersOf(text)
	if err != nil {
		return nil, err
	}
	named := func(m member) bool { return m.key == key }
	at := slices.IndexFunc(members, named)
	members = slices.DeleteFunc(members, named)
	if at < 0 {
		at = len(members)
	}
	if value != nil {
		members = slices.Insert(members, at, member{key, encodeJSON(value)})
	}

	var pairs [][]byte
	for _, m := range members {
		pairs = append(pairs, slices.Concat(encodeJSON(m.key), []byte(":"), m.value))
	}
	var edited bytes.Buffer
	err = json.Indent(&edited, fmt.Appendf(nil, "{%s}\n", bytes.Join(pairs, []byte(","))), "", "  ")
	if bytes.Contains(text, []byte("\r\n")) {
		return bytes.ReplaceAll(edited.Bytes(), []byte("\n"), []byte("\r\n")), err
	}
	return edited.Bytes(), err
}

func membersOf(text []byte) (members []member, err error) {
	if text == nil {
		return nil, nil
	}
	decoder := json.NewDecoder(bytes.NewReader(text))
	if opening, _ := decoder.Token(); opening != json.Delim('{') || !json.Valid(text) {
		return nil, errors.New("the file must hold a JSON object")
	}
	for err == nil && decoder.More() {
		var m member
		key, _ := decoder.Token() // the text is valid
		m.key, _ = key.(string)
		err = decoder.Decode(&m.value)
		members = append(members, m)
	}
	return members, err
}

func encodeJSON(value any) []byte {
	encoded, _ := json.Marshal(value) // a setting is a string, a bool, an int or a list of strings
	return encoded
}
