package apps

import (
	"encoding/json"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"gaiad/internal/testkit"
)

func TestSettingsParseWithAnyNameAndAnUnknownContext(t *testing.T) {
	for _, context := range []int{0, 65536} {
		target := Target{Root: "http://127.0.0.1:1", Key: "KEY", Model: `a "b" \c`, Context: context, Vision: true}
		text := func(s Settings) []byte { return []byte(strings.Join(s.Lines, "\n")) }
		var config struct{ Model string }
		testkit.Check(t, toml.Unmarshal(text(codex(target)), &config))
		testkit.Equal(t, "Codex's model", config.Model, target.Model)
		testkit.Check(t, json.Unmarshal(text(opencode(target)), &config))
		testkit.Equal(t, "opencode's model", config.Model, "gaiad/"+target.Model)
		_, afterComment, _ := strings.Cut(string(text(zed(target))), "\n")
		for _, file := range []string{afterComment, vsCode(target).Lines[0], aider(target).files[0].content, claudeCode(target).files[0].content} {
			testkit.Equal(t, file+" is JSON", json.Valid([]byte(file)), true)
		}
		for _, settings := range []Settings{claudeCode(target), codex(target), opencode(target), continueCLI(target)} {
			all := strings.ToLower(string(text(settings)))
			testkit.Equal(t, all+" names a context", strings.Contains(all, "context"), context > 0)
		}
	}
}

func TestABatchFileGetsItsArgumentsAsText(t *testing.T) {
	line, err := batchLine(`C:\my apps\codex.cmd`, []string{`model="a&b"`, `%PATH%`, `C:\dir\`, `\"`, ""})
	testkit.Check(t, err)
	testkit.Equal(t, "the line", line,
		`cmd.exe /d /e:on /v:off /s /c ""C:\my apps\codex.cmd" "model=""a&b""" "%%cd:~,%PATH%%cd:~,%" "C:\dir\\" "\\""" """`)
	_, err = batchLine("codex.cmd", []string{"two\nlines"})
	testkit.Equal(t, "a line break is refused", err != nil, true)
}
