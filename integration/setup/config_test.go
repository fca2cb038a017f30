package setup

import (
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestConfigShowsGetsAndSetsBothFiles(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.Contains(t, s.Must("config", "show"), s.Paths.Config+" (does not exist yet)", s.Paths.Settings(), "network_policy", "max_agents")
	testkit.Equal(t, "an unset value", s.Must("config", "get", "default_model"), "\n")
	testkit.Equal(t, "a default", s.Must("config", "get", "lemonade_idle_timeout_minutes"), "15\n")
	testkit.Equal(t, "reading made the home", testkit.Exists(s.Paths.Root), false)

	notepad, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("{\"later\": [1],\r\n\"default_model\": \"Zoë\"}\r\n")
	testkit.Check(t, err)
	testkit.WriteFile(t, s.Paths.Config, notepad)
	testkit.WriteFile(t, s.Paths.Settings(), "\ufeff# mine\r\nlater = 1 # too\r\n")
	s.Must("config", "set", "lemonade_idle_timeout_minutes", "0")
	s.Must("config", "set", "openai_origins", "https://a.test,https://b.test")
	testkit.Equal(t, "config.json", testkit.ReadFile(t, s.Paths.Config),
		"{\r\n  \"later\": [\r\n    1\r\n  ],\r\n  \"default_model\": \"Zoë\",\r\n  \"lemonade_idle_timeout_minutes\": 0\r\n}\r\n")
	testkit.Equal(t, "gaiad.toml", testkit.ReadFile(t, s.Paths.Settings()),
		"# mine\r\nlater = 1 # too\r\nopenai_origins = ['https://a.test', 'https://b.test']\r\n")
	testkit.Contains(t, s.Must("config", "show", "--json"), `"value": "Zoë"`, `"value": 0`, `"default": 15`)
	testkit.Equal(t, "a list", s.Must("config", "get", "openai_origins"), "https://a.test,https://b.test\n")
	testkit.Contains(t, s.Must("config", "set", "lemonade_idle_timeout_minutes", ""), "= 15")

	other := filepath.Join(s.Dir, "other.json")
	s.Must("config", "set", "default_model", "other", "--config", other)
	testkit.Equal(t, "the two files", s.Must("config", "get", "default_model", "--config", other)+s.Must("config", "get", "default_model"), "other\nZoë\n")
	testkit.Equal(t, "a daemon was started", len(s.Processes()), 0)
}

func TestConfigRefusesBadInputAndKeepsACorruptFile(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Fails(1, []string{"config", "get", "colour"}, "unknown key", "default_model")
	s.Fails(1, []string{"config", "set", "lemonade_idle_timeout_minutes", "soon"}, "a whole number")
	s.Fails(1, []string{"config", "set", "lemonade_idle_timeout_minutes", "-5"}, "negative")
	s.Fails(1, []string{"config", "set", "lemonade_mode", "external"}, "lemonade_base_url")
	s.Fails(1, []string{"config", "set", "lemonade_mode", "gaia"}, "not installed", "gaiad init")
	s.Fails(2, []string{"config", "set", "profile"})
	testkit.Equal(t, "a refusal made the file", testkit.Exists(s.Paths.Config), false)

	const corrupt = "{\n  \"profile\": chat\n}"
	testkit.WriteFile(t, s.Paths.Config, corrupt)
	for _, args := range [][]string{{"config", "show"}, {"config", "get", "profile"}, {"config", "set", "profile", "rag"}, {"config", "set", "lemonade_mode", "external"}, {"init"}} {
		s.Fails(1, args, s.Paths.Config, "line 2, column 14")
	}
	testkit.Equal(t, "the file", testkit.ReadFile(t, s.Paths.Config), corrupt)
}

func TestConfigAChangeOfModeReachesTheRunningDaemon(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	own := s.InstallLemonade(harness.PinnedLemonade)
	s.Must("lemonade", "start")
	process := s.Process(own.State().PID)
	s.Must("config", "set", "lemonade_base_url", s.ExternalLemonade("").Endpoint().BaseURL)
	testkit.Equal(t, "running after the address alone", process.Alive(), true)
	s.Must("config", "set", "lemonade_mode", "external")
	testkit.Equal(t, "running in external mode", process.Alive(), false)
	s.Fails(1, []string{"config", "set", "lemonade_base_url", ""}, "cannot be external without")
	s.Must("config", "set", "lemonade_mode", "gaia")
	own.Await(script.Started, 2)
}
