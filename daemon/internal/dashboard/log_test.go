package dashboard

import (
	"path/filepath"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func TestLogText(t *testing.T) {
	const secret = "abcdefghijklmnop"
	read := func(text string) string {
		path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "log"), text)
		return LogText([]string{path}, strings.NewReplacer(secret, "[hidden]").Replace)
	}
	t.Run("a line that is longer than the limit shows its end", func(t *testing.T) {
		testkit.Equal(t, "the text", read(strings.Repeat("x", 5*maxLog)+"end\n"), "…"+strings.Repeat("x", maxLog-4)+"end\n")
	})
	t.Run("no cut leaves a part of a secret", func(t *testing.T) {
		for _, cut := range []int{maxLog, maxLog + logMargin} {
			for kept := range len(secret) {
				text := read(strings.Repeat("x", maxLog) + secret + strings.Repeat("y", cut-kept))
				testkit.Equal(t, "its last letter shows", strings.Contains(text, "p"), false)
			}
		}
	})
}
