package lineedit

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func TestMessage(t *testing.T) {
	for _, c := range []struct{ name, keys, want string }{
		{"editing", "ac\x1b[Dbx\x7f\r", `"abc"`},
		{"history", "één\rtwo\r\x1b[A\x1b[A!\r", `"één" "two" "één!"`},
		{"a paste waits for Enter", "see \x1b[200~a\r\n\tb\n\x1b[201~ok\r", `"see a\n\tb\nok"`},
		{"a block", `"""a` + "\r\rb" + `"""` + "\rc\r", `"a\n\nb" "c"`},
		{"a block on one line", `"""a"""` + "\r", `"a"`},
		{"pasted quotes are text", "\x1b[200~" + `"""a` + "\rb\x1b[201~\r", `"\"\"\"a\nb"`},
		{"Ctrl+C discards a block", `"""a` + "\rb\x03c\r", `interrupted "c"`},
		{"Ctrl+D ends", "a\r\x04b\r", `"a"`},
		{"a typed line at the limit", strings.Repeat("é", 4096) + "\r", `"` + strings.Repeat("é", 4096) + `"`},
		{
			"a longer one", `"""` + strings.Repeat("x", 4097) + "\x7f\rb" + `"""` + "\rc\r",
			`interrupted: a typed line is limited to 4096 characters, so paste it or break it up "c"`,
		},
		{"a long paste", "\x1b[200~" + strings.Repeat("x", 9000) + "\x1b[201~\r", `"` + strings.Repeat("x", 9000) + `"`},
	} {
		t.Run(c.name, func(t *testing.T) {
			editor := New(strings.NewReader(c.keys), io.Discard)
			var got []string
			for {
				message, err := editor.Message(">", ".")
				if errors.Is(err, io.EOF) {
					break
				}
				if err != nil {
					got = append(got, err.Error())
				} else {
					got = append(got, fmt.Sprintf("%q", message))
				}
			}
			testkit.Equal(t, "the messages", strings.Join(got, " "), c.want)
		})
	}
}
