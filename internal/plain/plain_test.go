package plain

import (
	"encoding/json"
	"testing"

	"gaiad/internal/testkit"
)

func TestNothingThatDrivesOrReordersATerminalGetsThrough(t *testing.T) {
	const name = "a\x1b[2J\u009b2J\u202eb\tc\n"
	testkit.Equal(t, "Text", Text(name), `a[2J2J\u202eb`+"\tc\n")

	encoded, err := json.Marshal(name)
	testkit.Check(t, err)
	escaped := JSON(string(encoded))
	testkit.Equal(t, "JSON", escaped, `"a\u001b[2J\u009b2J\u202eb\tc\n"`)
	var decoded string
	testkit.Check(t, json.Unmarshal([]byte(escaped), &decoded))
	testkit.Equal(t, "its value", decoded, name)
}
