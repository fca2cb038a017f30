package defaults

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
	"gaiad/internal/textfile"
)

func TestAValidEditOfTheKeysOrTheKeptModelsIsObeyed(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	other := s.NewOpenAIApp("other")
	s.Must("models", "load", "tiny-a", "--keep")
	server.Hold(script.Answer)
	open := app.FirstToken()

	path := s.Paths.InHost("gaiad-openai-keys.json")
	var file struct{ Keys []json.RawMessage }
	testkit.Check(t, textfile.ReadJSON(path, &file))
	edited := fmt.Sprintf(`{"format": 1, "keys": [%s]}`, file.Keys[1])
	testkit.WriteFile(t, path, edited)
	testkit.WriteFile(t, s.Paths.InHost("gaiad-openai-kept.json"), `{"format": 1, "models": []}`)
	s.AwaitLog("revoked the key app", "no longer keeping tiny-a")
	rest, _ := io.ReadAll(open.Body)
	testkit.Contains(t, string(rest), "revoked")
	server.LetGo()
	app.Chat().Want(401)
	other.Chat().Want(200)
	testkit.Equal(t, "the file", testkit.ReadFile(t, path), edited)
}

func TestAFileLostWhileStoppedIsReported(t *testing.T) {
	s, _ := harness.NewPatient(t)
	s.EnableOpenAI()
	s.Must("models", "alias", "small", "tiny-a")
	s.Must("stop")
	for _, name := range []string{"gaiad-openai-keys.json", "gaiad-models.json"} {
		testkit.Check(t, os.Remove(s.Paths.InHost(name)))
	}
	s.Start()
	testkit.Contains(t, s.Run("ps").Stdout, "gaiad-openai-keys.json", "gaiad-models.json")
	s.Must("restart")
	s.Cure(s.WantProblem("config", "gaiad-openai-keys.json", "gaiad-models.json", "gone"))
}

func TestMaxLoadedModelsBackToZero(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	path := testkit.WriteFile(t, filepath.Join(s.Paths.Lemonade, "config", "config.json"), `{"max_loaded_models": 3}`)
	for _, step := range []struct{ set, want string }{{"2", "2"}, {"5", "5"}, {"0", "3"}} {
		s.Must("config", "set", "max_loaded_models", step.set)
		s.Must("lemonade", "start")
		harness.JSONFile(t, path).WantFields("max_loaded_models", step.want)
		s.Must("lemonade", "stop")
	}
}

func TestAnAgentsSettingsOutlastItsUninstall(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Hub().Publish("gaia", "1.0.0", agentscript.Behaviour{})
	s.Must("hub", "install", "gaia")
	settings := testkit.WriteFile(t, s.Agent("gaia").File("config.json"), "mine")
	s.Must("hub", "uninstall", "gaia")
	testkit.Equal(t, "the settings", testkit.ReadFile(t, settings), "mine")
	s.Must("hub", "install", "gaia")
	testkit.Equal(t, "the settings after an install", testkit.ReadFile(t, settings), "mine")
	s.Must("hub", "uninstall", "gaia")
	s.Must("hub", "uninstall", "gaia", "--purge")
	testkit.Equal(t, "the folder is left", testkit.Exists(filepath.Dir(settings)), false)
}

func TestAServerBelowAPrefix(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	lemond, err := url.Parse(strings.TrimSuffix(s.ExternalLemonade("").Endpoint().BaseURL, "/api/v1"))
	testkit.Check(t, err)
	front := httptest.NewServer(http.StripPrefix("/prefix", httputil.NewSingleHostReverseProxy(lemond)))
	defer front.Close()
	s.Setenv("LEMONADE_BASE_URL=" + front.URL + "/prefix")
	testkit.Contains(t, s.Must("ask", "hi"), "Hello from model A.")
	s.Must("stop")
	s.Setenv("LEMONADE_BASE_URL=")
	s.Must("init", "--minimal", "--lemonade-url", front.URL+"/prefix")
	harness.JSONFile(t, s.Paths.Config).WantFields("lemonade_base_url", `"`+front.URL+`/prefix/api/v1"`)
}

func TestWeekdaysWrittenByHandAreListedByName(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "schedules.toml"), "[schedules.tea]\ncron = '30 15 * * 1-5'\nprompt = 'p'\n")
	testkit.Contains(t, s.Must("schedule", "list"), "30 15 * * tue-sat")
}

func TestAFlagThatTheRunningDaemonLacksIsNotDropped(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallAgent("gaia")
	record := s.Start()
	daemon, err := url.Parse(record.URL())
	testkit.Check(t, err)
	document := strings.ReplaceAll(s.Call("GET", "/host/v1/openapi.json", "").Want(200).Body, `"no_interrupt"`, `"older"`)
	older := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/host/v1/openapi.json" {
			_, _ = io.WriteString(w, document)
			return
		}
		httputil.NewSingleHostReverseProxy(daemon).ServeHTTP(w, r)
	}))
	defer older.Close()

	// A second home, whose record leads to the daemon as an older release would show itself.
	shell := harness.NewScratch(t)
	_, port, _ := strings.Cut(older.Listener.Addr().String(), ":")
	text := strings.Replace(testkit.ReadFile(t, s.Paths.InHost("instance.json")), fmt.Sprint(`"port": `, record.Port), `"port": `+port, 1)
	defer os.Remove(testkit.WriteFile(t, shell.Paths.InHost("instance.json"), text))
	shell.Fails(1, []string{"openai", "key", "create", "a", "--no-interrupt"}, "no_interrupt", "gaiad restart")
	shell.Must("openai", "key", "create", "a")
}
