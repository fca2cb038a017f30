//go:build long

package dashboard

import (
	"fmt"
	"testing"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestDashboardPausesAndResumes(t *testing.T) {
	s, _, _ := harness.OpenAIHome(t)
	s.Must("models", "load", "tiny-a")
	page := s.Browse(s.DashboardLink())
	page.Press("Pause for an hour gaiad")
	page.Shows("#pause", "paused", "in 59m")
	page.Shows("#lemonade", "no model loaded")
	held, _ := s.NewOpenAIApp("batch", "--priority", "background").BeginChat("tiny-a")
	s.Must("schedule", "add", "--name", "tea", "--prompt", "Suggest a tea.", "--at", "+1s")
	page.Shows("#slot", "Free", "batch", "gaiad is paused")
	page.Shows("#schedules", "due, and waiting")
	page.Press("Resume gaiad")
	(<-held).Want(200)
	page.Press("Pause gaiad")
	page.Shows("#pause", "until you resume")
}

func TestDashboardShowsTheCacheAndALongRead(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(s.RandomModels())
	s.Setenv("GAIA_CTX_SIZE=65536")
	app := s.EnableOpenAI()
	talk := app.NewTalk(gguf.Kinds[0], harness.Letters(1, 2000))
	talk.Say("Hello")
	talk.Say("And now?")
	model := s.AwaitProbe()
	page := s.Browse(s.DashboardLink())
	page.AwaitRefresh()
	reused := page.Eval("(%d).toLocaleString()", model.ReusedTokens)
	page.Shows("#cache", model.Model, reused+" prompt tokens reused", "saving: "+string(model.Mode))

	long := app.NewTalk(gguf.Kinds[0], harness.Letters(2, 60_000))
	answered := make(chan harness.Reply, 1)
	request := harness.NewRequest(t, "POST", app.URL+"/v1/chat/completions", app.Key, long.Body(""))
	go func() { answered <- app.Attempt(request) }()
	var read *client.Reading
	testkit.Eventually(t, "the model has begun to read", func() bool {
		for _, run := range harness.Parse[client.Runs](t, s.Call("GET", "/host/v1/runs", "").Body).Runs {
			read = run.Reading
		}
		return read != nil && read.Total > 60_000
	})
	thaw := harness.Freeze(t, s.Process(server.Loaded()[model.Model]))
	page.Shows("#runs", "reading its prompt, ", fmt.Sprintf(" of %d tokens", read.Total))
	thaw()
	page.ClickAt(page.PointAt(`[aria-label^="Cancel run"]`), 1)
	testkit.Equal(t, "the status of the cancelled read", (<-answered).Status, 410)
}

func TestDashboardShowsTheAddedServers(t *testing.T) {
	s, _, _ := harness.OpenAIHome(t)
	page := s.Browse(s.DashboardLink())
	page.Shows("#slot", "Free")
	testkit.Equal(t, "the text with no server", page.Eval(`document.getElementById("servers").textContent`), "")
	lab := harness.NewCluster(t)
	s.Must("servers", "add", "lab", lab.URL)
	page.Shows("#servers", "lab", lab.URL, "models: 1")
	page.Shows("#servers .badge.good", "up")
	lab.Close()
	page.Shows("#servers .badge.bad", "down")
	page.Shows("#problems", "lab")
}
