package settings

import (
	"path/filepath"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestIgnoredKeys(t *testing.T) {
	for name, test := range map[string]struct{ file, text, advice string }{
		"a misspelt key":          {"gaiad.toml", "max_agent = 3", `did you mean "max_agents"?`},
		"a table":                 {"gaiad.toml", "[openai]\nenabled = true", "gaiad config show"},
		"a key of another file":   {"gaiad.toml", "default_model = 'm'", "config.json"},
		"a misspelt policy":       {"policy.json", `{"network-policy": "local_ai_only"}`, `did you mean "network_policy"?`},
		"a policy in config.json": {"config.json", `{"network_policy": "local_ai_only"}`, "policy.json"},
		"not a key of GAIA's own": {"config.json", `{"theme": "dark", "default_model": "m"}`, ""},
		"not a known key":         {"gaiad.toml", "format = 1\nMax_Agents = 3", ""},
	} {
		t.Run(name, func(t *testing.T) {
			dir := t.TempDir()
			path := testkit.WriteFile(t, filepath.Join(dir, test.file), test.text)
			ignored := IgnoredKeys(home.Paths{Host: dir, Config: filepath.Join(dir, "config.json")})
			testkit.Equal(t, "ignored keys", len(ignored), min(len(test.advice), 1))
			for _, key := range ignored {
				testkit.Equal(t, "the file", key.Path, path)
				testkit.Contains(t, key.Advice, test.advice)
			}
		})
	}
}
