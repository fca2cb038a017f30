package settings

import (
	"encoding/json"
	"fmt"
	"path/filepath"
	"reflect"
	"sync"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func scratch(t *testing.T) home.Paths {
	dir := t.TempDir()
	return home.Paths{Host: filepath.Join(dir, "host"), Config: filepath.Join(dir, "config.json")}
}

func TestAFormatOneFileLoads(t *testing.T) {
	loaded, err := Load(testkit.WriteFile(t, scratch(t).Settings(), `format = 1
max_agents = 3
gaia_version = "0.26.0"
preload_model = "tiny"
openai_enabled = true
openai_port = 8080
openai_origins = ["https://chat.example.com"]
from_a_later_release = 1
`))
	testkit.Check(t, err)
	got := fmt.Sprintln(loaded.MaxAgents, loaded.GAIAVersion, loaded.PreloadModel, loaded.OpenAIEnabled, loaded.OpenAIPort, loaded.OpenAIOrigins)
	testkit.Equal(t, "the settings", got, "3 0.26.0 tiny true 8080 [https://chat.example.com]\n")
}

func TestEveryKeyIsUniqueAndDocumented(t *testing.T) {
	manual, seen := testkit.ReadFile(t, "../../docs/settings.md"), map[string]bool{}
	for _, key := range Keys() {
		testkit.Equal(t, key+" is defined twice", seen[key], false)
		seen[key] = true
		testkit.Contains(t, manual, "| `"+key+"` |")
	}
}

func TestTypedTextIsReadAndChecked(t *testing.T) {
	for _, test := range []struct{ key, text, want string }{
		{"openai_port", " 65535 ", "65535 <nil>"},
		{"openai_port", "", "<nil> <nil>"},
		{"openai_port", "65536", "from 0 to 65535"},
		{"lemonade_idle_timeout_minutes", "15.0", "a whole number"},
		{"openai_enabled", "On", "true <nil>"},
		{"openai_enabled", "maybe", "true or false"},
		{"openai_origins", "HTTPS://A.test:443/, app://b", "[https://a.test app://b] <nil>"},
		{"openai_origins", `["http://[::1]:3000"]`, "[http://[::1]:3000] <nil>"},
		{"openai_origins", "*", "no path or wildcard"},
		{"openai_origins", "[1]", "a list"},
		{"lemonade_base_url", "http://studio:13305/", "http://studio:13305/api/v1 <nil>"},
		{"lemonade_base_url", "http://a:b@studio", "password"},
		{"default_device", "tpu", "cpu or gpu or npu"},
		{"default_model", "a\nb", "one line"},
		{"gaia_version", "latest", "a version such as"},
		{"format", "2", "unknown key"},
	} {
		testkit.Contains(t, fmt.Sprintln(Parse(test.key, test.text)), test.want)
	}
	testkit.ErrorContains(t, Set(scratch(t), "openai_port", "80"), "of type int")
}

func TestSaveKeepsWhatItDoesNotKnow(t *testing.T) {
	paths := scratch(t)
	testkit.WriteFile(t, paths.Config, "\ufeff"+`{"z": 12345678901234567890.0, "default_model": "a", "b": {"<": "\u00e9"}, "last_model": "x"}`+"\r\n")
	testkit.Check(t, Save(paths, Changes{"default_model": "b", "last_model": nil}))
	testkit.Equal(t, "config.json", testkit.ReadFile(t, paths.Config),
		"{\r\n  \"z\": 12345678901234567890.0,\r\n  \"default_model\": \"b\",\r\n  \"b\": {\r\n    \"<\": \"\\u00e9\"\r\n  }\r\n}\r\n")

	testkit.WriteFile(t, paths.Settings(), "# mine\nmax_agents = 0 # too few\nlater = true\n")
	testkit.Check(t, Set(paths, "max_agents", 2))
	testkit.Equal(t, "gaiad.toml", testkit.ReadFile(t, paths.Settings()), "# mine\nmax_agents = 2 # too few\nlater = true\n")
}

func TestAFaultyFileIsNeverOverwritten(t *testing.T) {
	paths := scratch(t)
	for _, test := range []struct{ path, key, text, want string }{
		{paths.Config, "last_model", "{\n \"a\": 1,\n}", "line 3, column 1"},
		{paths.Config, "last_model", "", "line 1, column 1"},
		{paths.Config, "last_model", "{} {}", "line 1, column 4"},
		{paths.Config, "last_model", "null", "a JSON object"},
		{paths.Config, "last_model", `{"lemonade_idle_timeout_minutes": "15"}`, "a whole number"},
		{paths.Settings(), "preload_model", "a = 1\nb = \n", "line 2"},
		{paths.Settings(), "preload_model", "format = 2\n", "newer gaiad"},
		{paths.Settings(), "preload_model", "openai_port = -1\n", "from 0 to 65535"},
	} {
		testkit.WriteFile(t, test.path, test.text)
		testkit.ErrorContains(t, Set(paths, test.key, "x"), test.path, test.want)
		testkit.Equal(t, "the file", testkit.ReadFile(t, test.path), test.text)
	}
}

func TestWritersAtTheSameTimeLoseNothing(t *testing.T) {
	paths, keys := scratch(t), []string{"default_model", "last_model", "last_provider", "profile", "flagship_agent"}
	var writers sync.WaitGroup
	for _, key := range keys {
		writers.Go(func() { testkit.Equal(t, "the error", Set(paths, key, key), nil) })
	}
	writers.Wait()
	for _, key := range keys {
		entry, err := Get(paths, key)
		testkit.Check(t, err)
		testkit.Equal[any](t, key, entry.Value, key)
	}
}

func FuzzEditJSON(f *testing.F) {
	f.Add([]byte(`{"a": [1, {"b": null}], "key": 1, "key": 2}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		var before, after map[string]any
		edited, err := editJSON(text, "key", "value")
		if json.Unmarshal(text, &before) != nil || before == nil {
			return
		}
		testkit.Check(t, err)
		testkit.Check(t, json.Unmarshal(edited, &after))
		before["key"] = "value"
		if !reflect.DeepEqual(before, after) {
			t.Errorf("%s became %s", text, edited)
		}
	})
}

func FuzzParse(f *testing.F) {
	f.Add("https://a.test, http://b:80/")
	f.Fuzz(func(t *testing.T, text string) {
		for _, key := range []string{"openai_origins", "preload_model", "openai_port", "gaia_version"} {
			if value, err := Parse(key, text); err == nil {
				edited, err := editTOML(nil, key, value)
				testkit.Check(t, err)
				_, err = parseSettings("gaiad.toml", edited)
				testkit.Check(t, err)
			}
		}
	})
}
