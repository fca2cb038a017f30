package setup

import (
	"fmt"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// usedHome has a default model with an alias, and another model that is loaded and kept.
func usedHome(t *testing.T) *harness.Scratch {
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	s.Must("models", "default", "tiny-a")
	s.Must("models", "alias", "small", "tiny-a")
	s.Must("models", "load", "tiny-b", "--keep")
	return s
}

// modelsOf describes the downloaded models, and the settings that name one.
func modelsOf(s *harness.Scratch) string {
	var lines []string
	for _, m := range harness.Parse[client.Models](s.T, s.Must("models", "list", "--json")).Models {
		lines = append(lines, fmt.Sprintf("%s loaded=%t kept=%t default=%t %v", m.ID, m.Loaded, m.Kept, m.Default, m.Aliases))
	}
	config := harness.JSONFile(s.T, s.Paths.Config)
	return strings.Join(append(lines, "saved "+config.Field("default_model"), "aliases "+s.Must("models", "alias")), "\n")
}

// do takes a command line, or a path and a body. A path below /dashboard is a button.
func do(s *harness.Scratch, way string) {
	path, body, _ := strings.Cut(way, " ")
	switch {
	case strings.HasPrefix(path, "/dashboard/"):
		_, link, _ := strings.Cut(s.DashboardLink(), "#")
		post := func(path, credential, body string) harness.Reply {
			return harness.Send(s.T, harness.NewRequest(s.T, "POST", s.Record().URL()+"/host/v1"+path, credential, body)).Want(200)
		}
		post(path, post("/dashboard/session", link, "").Text("session"), body)
	case path == "/setup/models/download":
		s.Call("POST", "/host/v1"+path, body).Want(202)
		tui{s}.await("the download has ended", func(status tuiStatus) bool { return status.model(gemma).State == "ready" })
	case strings.HasPrefix(path, "/"):
		s.Call("POST", "/host/v1"+path, body).Want(200)
	default:
		s.Must(strings.Fields(way)...)
	}
}

func TestAnOperationOnAModelHasOneOutcomeHoweverItIsAsked(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		want string
		ways []string
	}{
		"load": {"tiny-a loaded=true kept=false", []string{
			"models load TINY-A", `/models/load {"model":"user.tiny-a"}`, `/dashboard/models/load {"name":"small"}`}},
		"keep": {"tiny-a loaded=true kept=true", []string{
			"models load small --keep", `/models/load {"model":"tiny-a:latest","keep":true}`, `/dashboard/models/keep {"name":"tiny-a"}`}},
		"unload": {"tiny-b loaded=false kept=false", []string{
			"models unload TINY-B", `/models/unload {"model":"tiny-b"}`, `/dashboard/models/unload {"name":"tiny-b"}`}},
		"unload all": {"tiny-b loaded=false kept=false", []string{"models unload", "/lemonade/unload {}", "/dashboard/unload {}"}},
		"remove":     {"default=true []\nsaved \naliases ", []string{"models rm tiny-a --yes", `/setup/models/remove {"model_id":"tiny-a"}`}},
		"pull": {gemma + " loaded=false", []string{
			"models pull " + strings.ToLower(gemma), `/models/pull {"model":"` + gemma + `"}`, `/setup/models/download {"model_id":"` + gemma + `"}`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var first string
			for i, way := range c.ways {
				s := usedHome(t)
				do(s, way)
				outcome := modelsOf(s)
				if i == 0 {
					first = outcome
					testkit.Contains(t, outcome, c.want)
				}
				testkit.Equal(t, way, outcome, first)
			}
		})
	}
}

func TestANewDefaultModelOutranksTheLastOneThatAnAppUsed(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	for _, way := range []string{
		"models default tiny-b", "config set default_model tiny-b", "config set default_model TINY-B",
		`/models/default {"model":"tiny-b"}`, `/setup/chat-model {"model_id":"tiny-b"}`,
	} {
		testkit.WriteFile(t, s.Paths.Config, `{"last_model": "tiny-a"}`)
		do(s, way)
		testkit.Contains(t, way+s.Run("ask", "--json", "hello").Stdout, `"model": "tiny-b"`)
	}
}

func TestSetupRemovesNothingFromAnExternalLemonade(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.ExternalLemonade("")
	s.Must("init", "--lemonade-url", server.Endpoint().BaseURL, "--minimal", "--skip-models")
	s.Start()
	tui{s}.post("/models/remove", `{"model_id":"tiny-a"}`).Want(409, "changes nothing on the external server")
	testkit.Contains(t, s.Must("models", "list"), "tiny-a")
}

func TestAFailedDownloadIsNoFullDiskBecauseOfAWord(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{PullError: "Permission denied: ~/workspace"})
	u := tui{s}
	u.post("/models/download", `{"model_id":%q}`, gemma).Want(202)
	status := u.await("the download has failed", func(s tuiStatus) bool { return s.model(gemma).State == "failed" })
	testkit.Equal(t, "the kind", status.model(gemma).ErrorKind, "lemonade")
}

func TestAnAliasNamesItsModelInEveryOperation(t *testing.T) {
	t.Parallel()
	s := usedHome(t)
	testkit.Contains(t, s.Run("models", "pull", "small").Stdout, "tiny-a is downloaded already")
	s.Call("POST", "/host/v1/models/test", `{"model":"small","job":"chat"}`).Want(200, `"done"`, `"tiny-a"`)
}

func TestATestOfAModelDownloadsNothing(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	s.Call("POST", "/host/v1/models/test", `{"model":"`+gemma+`","job":"chat"}`).Want(409, "is not downloaded")
}

func TestARefusedUnloadReleasesNoKeptModel(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	s.Must("models", "default", "tiny-a")
	s.Must("models", "load", "tiny-a", "--keep")
	server.Hold(script.Answer)
	s.Begin(s.Command("ask", "hello"))
	testkit.Eventually(t, "the model is answering", func() bool { return s.LemonadeStatus().Embedded.Models[0].Busy })
	s.Call("POST", "/host/v1/lemonade/unload", "").Want(409, "nothing was unloaded")
	server.LetGo()
	testkit.Contains(t, modelsOf(s), "tiny-a loaded=true kept=true")
}

func TestDefaultModelIsSavedAsAnyOtherSettingIs(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.Equal(t, "with spaces around it", s.Must("config", "set", "default_model", " tiny-b "), "default_model = tiny-b\n")
	s.Must("config", "set", "last_model", "tiny-a")
	s.Must("config", "unset", "default_model")
	testkit.Equal(t, "last_model after an unset", s.Must("config", "get", "last_model"), "tiny-a\n")
}
