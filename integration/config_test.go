package integration

import (
	"path/filepath"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestConfigShowsGetsAndSetsBothFiles(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	testkit.Contains(t, s.must("config", "show"), s.paths.Config+" (does not exist yet)", s.paths.Settings(), "network_policy", "max_agents")
	testkit.Equal(t, "an unset value", s.must("config", "get", "default_model"), "\n")
	testkit.Equal(t, "a default", s.must("config", "get", "lemonade_idle_timeout_minutes"), "15\n")
	testkit.Equal(t, "reading made the home", testkit.Exists(s.paths.Root), false)

	notepad, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String("{\"later\": [1],\r\n\"default_model\": \"Zoë\"}\r\n")
	testkit.Check(t, err)
	testkit.WriteFile(t, s.paths.Config, notepad)
	testkit.WriteFile(t, s.paths.Settings(), "\ufeff# mine\r\nlater = 1 # too\r\n")
	s.must("config", "set", "lemonade_idle_timeout_minutes", "0")
	s.must("config", "set", "openai_origins", "https://a.test,https://b.test")
	testkit.Equal(t, "config.json", testkit.ReadFile(t, s.paths.Config),
		"{\r\n  \"later\": [\r\n    1\r\n  ],\r\n  \"default_model\": \"Zoë\",\r\n  \"lemonade_idle_timeout_minutes\": 0\r\n}\r\n")
	testkit.Equal(t, "gaiad.toml", testkit.ReadFile(t, s.paths.Settings()),
		"# mine\r\nlater = 1 # too\r\nopenai_origins = ['https://a.test', 'https://b.test']\r\n")
	testkit.Contains(t, s.must("config", "show", "--json"), `"value": "Zoë"`, `"value": 0`, `"default": 15`)
	testkit.Equal(t, "a list", s.must("config", "get", "openai_origins"), "https://a.test,https://b.test\n")
	testkit.Contains(t, s.must("config", "set", "lemonade_idle_timeout_minutes", ""), "= 15")

	other := filepath.Join(s.dir, "other.json")
	s.must("config", "set", "default_model", "other", "--config", other)
	testkit.Equal(t, "the two files", s.must("config", "get", "default_model", "--config", other)+s.must("config", "get", "default_model"), "other\nZoë\n")
	testkit.Equal(t, "a daemon was started", len(s.processes()), 0)
}

func TestConfigRefusesBadInputAndKeepsACorruptFile(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.fails(1, []string{"config", "get", "colour"}, "unknown key", "default_model")
	s.fails(1, []string{"config", "set", "lemonade_idle_timeout_minutes", "soon"}, "a whole number")
	s.fails(1, []string{"config", "set", "lemonade_idle_timeout_minutes", "-5"}, "negative")
	s.fails(1, []string{"config", "set", "lemonade_mode", "external"}, "lemonade_base_url")
	s.fails(1, []string{"config", "set", "lemonade_mode", "gaia"}, "not installed", "gaiad init")
	s.fails(2, []string{"config", "set", "profile"})
	testkit.Equal(t, "a refusal made the file", testkit.Exists(s.paths.Config), false)

	const corrupt = "{\n  \"profile\": chat\n}"
	testkit.WriteFile(t, s.paths.Config, corrupt)
	for _, args := range [][]string{{"config", "show"}, {"config", "get", "profile"}, {"config", "set", "profile", "rag"}, {"config", "set", "lemonade_mode", "external"}, {"init"}} {
		s.fails(1, args, s.paths.Config, "line 2, column 14")
	}
	testkit.Equal(t, "the file", testkit.ReadFile(t, s.paths.Config), corrupt)
}

func TestConfigAChangeOfModeReachesTheRunningDaemon(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	own := s.installLemonade(pinnedLemonade)
	s.must("lemonade", "start")
	process := s.process(own.state().PID)
	s.must("config", "set", "lemonade_base_url", s.externalLemonade("").endpoint().BaseURL)
	testkit.Equal(t, "running after the address alone", process.Alive(), true)
	s.must("config", "set", "lemonade_mode", "external")
	testkit.Equal(t, "running in external mode", process.Alive(), false)
	s.fails(1, []string{"config", "set", "lemonade_base_url", ""}, "cannot be external without")
	s.must("config", "set", "lemonade_mode", "gaia")
	own.await(script.Started, 2)
}
