package conversation

import (
	"encoding/json"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/jsonbody"
	"gaiad/internal/textfile"
)

const maxSchema = 1 << 20

// ReadFormat returns the JSON schema in a file, or for the word json one that takes any object.
func ReadFormat(choice string) (json.RawMessage, error) {
	if strings.EqualFold(choice, "json") {
		return json.RawMessage("{}"), nil
	}
	raw, err := readAtMost(choice, maxSchema+1)
	if err != nil {
		return nil, fault.Errorf("cannot read the schema: %w", err).Fix("give --format json, or the file of a JSON schema")
	}
	if len(raw) > maxSchema {
		return nil, fault.Errorf("%s is over the limit of %d MiB", choice, maxSchema>>20).Fix("give a smaller schema")
	}
	var schema json.RawMessage
	if err := json.Unmarshal(textfile.Decode(raw), &schema); err != nil {
		return nil, fault.Errorf("%s is not JSON: %w", choice, err).Fix("correct it")
	}
	if !jsonbody.IsObject(schema) {
		return nil, fault.Errorf("%s is not a JSON schema", choice).Fix(`write an object, such as {"type": "array"}`)
	}
	return schema, nil
}
