package observe

import (
	"cmp"
	"fmt"
	"io"
	"math"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func overviewOf(s *harness.Scratch) client.Overview {
	return harness.Parse[client.Overview](s.T, s.Must("ps", "--json"))
}

func TestPsKnowsTheModelsOfAServerThatWasKilled(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	testkit.Eventually(t, "the list is saved", func() bool { return testkit.Exists(s.Paths.InHost("gaiad-openai-lists.json")) })
	s.Must("models", "rm", "tiny-b", "--yes")
	s.Kill(server.State().PID)
	testkit.Eventually(t, "it is gone", func() bool { return s.LemonadeStatus().Embedded.PID == 0 })
	testkit.Equal(t, "the models", len(overviewOf(s).Downloaded), 1)
}

func TestPsFollowsALoad(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{Hold: []script.Step{script.Load}})
	direct := harness.NewRequest(t, "POST", server.Endpoint().BaseURL+"/load", server.Endpoint().Key, `{"model_name":"tiny-a"}`)
	loaded := make(chan int)
	go func() { loaded <- harness.OpenAIApp{S: s}.Attempt(direct).Status }() // as GAIA's agents do, past gaiad
	func() {
		defer func() { server.LetGo(); testkit.Equal(t, "the load", <-loaded, 200) }()
		wantRows(t, psShows(s, "loading"), "tiny-a - - - - loading.*")
	}()

	s.Must("models", "load", "tiny-a", "--keep")
	testkit.Contains(t, s.Run("models", "load", "tiny-b").Stderr, "took the place of tiny-a")
	s.TakeSlot(`{"model":"extra.tiny-b","name":"gaia"}`)
	wantRows(t, psShows(s, " idle"), "tiny-a - - - - kept, not loaded.*", "tiny-b llm .* idle.*", "holding gaia tiny-b .*")
}

func TestPsKnowsAModelThatLoadedJustBeforeHealthBlocked(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	server.Hold(script.Health).Call("POST", "/load", `{"model_name":"tiny-a"}`).Want(200)
	wantRows(t, s.Must("ps"), "Lemonade busy.*", `tiny-a - - - [\d.]+ MiB loaded.*`)
	server.LetGo()
}

func TestListingModelsIsNoUse(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	left := func() float64 { return *cmp.Or(s.LemonadeStatus().Use.StopInSeconds, new(math.Inf(1))) }
	var before float64
	testkit.Eventually(t, "two seconds of the idle time have passed", func() bool {
		before = left()
		return before < 15*60-2
	})
	s.Must("models", "list")
	s.Must("models", "show", "tiny-a")
	testkit.Equal(t, "the idle time began again", left() > before, false)
}

func TestPsShowsWhatOllamaHasLoaded(t *testing.T) {
	t.Parallel()
	replies := map[string]string{
		"/v1/models": `{"object":"list","data":[{"id":"a:1b","owned_by":"library"},{"id":"b:1b","owned_by":"library"}]}`,
		"/api/ps":    `{"models":[{"name":"a:1b","model":"a:1b","size":9,"size_vram":0,"context_length":4096}]}`,
	}
	ollama := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if replies[r.URL.Path] == "" {
			w.WriteHeader(http.StatusNotFound)
		}
		_, _ = io.WriteString(w, replies[r.URL.Path])
	}))
	defer ollama.Close()
	s := harness.NewScratch(t)
	s.Setenv("LEMONADE_BASE_URL=" + ollama.URL + "/v1")
	s.Start()
	wantRows(t, s.Must("ps"), "a:1b - - 4096 - loaded.*", "b:1b - - - - available.*")
}

func TestPsShowsAllThatIsKnownOfASchedule(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	far := time.Now().AddDate(2, 0, 0)
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "schedules.toml"),
		"[schedules.gaias]\ncron = '0 0 29 2 *'\nprompt = 'Tea?'\nlast_run = '2020-02-29T12:00:00+00:00'\n"+
			"[schedules.impossible]\ncron = '0 0 30 2 *'\nprompt = 'Tea?'\n")
	s.Start()
	s.Must("schedule", "add", "--name", "far", "--prompt", "Tea?", "--at", far.Format(time.RFC3339))
	wantRows(t, s.Must("ps"), `gaias .* ok \S+ ago`, "impossible never - it never fires.*", fmt.Sprintf("far .* %d .*", far.Year()))
}
