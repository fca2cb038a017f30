package observe

import (
	"fmt"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestPsNamesEachAsk(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{Hold: []script.Step{script.Answer}})
	var names []string
	for range 3 {
		ask := s.Command("ask", "hello")
		s.Begin(ask)
		names = append(names, fmt.Sprintf(`gaiad ask \(pid %d\)`, ask.Process.Pid))
	}
	testkit.Eventually(t, "all three want the model", func() bool {
		queue := s.SlotQueue()
		return len(queue.Holders)+len(queue.Waiting) == 3
	})
	screen := s.Must("ps")
	for _, name := range names {
		wantRows(t, screen, `(holding|waiting \d) `+name+` tiny-a .*`, `\w{8} assistant for `+name+` .*`)
	}
	server.LetGo()
}

func TestAnExternalServerIsUpOrDown(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, running := s.RunLemond(harness.Standin(t, "lemond"), "right", t.TempDir())
	s.Setenv("LEMONADE_BASE_URL="+server.BaseURL, "LEMONADE_API_KEY=wrong")
	s.Start()
	wantRows(t, s.Must("ps"), `Server external, at \S+ refusing`, "Problem: .* wants a key, or another one")
	s.Setenv("LEMONADE_API_KEY=right")
	s.Cure(s.WantProblem("lemonade", "for the daemon", "wants a key"))

	s.Must("models", "load", "tiny-a")
	wantRows(t, psShows(s, " idle"), `Server external, at \S+ up, models: 2`, `tiny-a llm \S+ \d+ - idle.*`, "tiny-b - - - - available.*")
	testkit.Contains(t, s.Must("status"), server.BaseURL+", up, models: 2")

	s.Kill(running.Process.PID)
	psShows(s, ", down")
	for _, command := range []string{"ps", "status"} {
		testkit.Contains(t, s.Must(command), server.BaseURL+", down", "Problem: the external server does not work")
	}
	s.WantProblem("lemonade", "the external server does not work")
}

func TestPsShowsHowEachScheduleWent(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	for i := range 7 {
		s.Must(harness.ScheduleArgs(fmt.Sprint("job", i))...)
	}
	s.Must("schedule", "run", "job0")
	s.Must("schedule", "pause", "job1")
	server.Set(script.Behaviour{Fault: script.Overflow})
	s.Fails(1, []string{"schedule", "run", "job6"})
	wantRows(t, s.Must("ps"), `job0 .* ok \S+ ago`, "job1 paused - -", "job2 .*", "job3 .*", "job4 .*", "job5 .*",
		`job6 .* failed \S+ ago: .*exceeds the.*`, `Problem: the last run of schedule "job6" failed: .*exceeds the available context size.*`)
	testkit.Contains(t, s.Must("status"), `schedule "job6" failed`)
}

func TestAModelThatFailsIsAProblem(t *testing.T) {
	s, server := harness.NewPatient(t)
	s.Start()
	s.EnsureLemonade().Want(200)
	broken := script.Behaviour{Models: append(script.DefaultModels(), script.Model{ID: "bad", Labels: []string{"chat"}, Downloaded: true, Broken: true})}
	server.Set(broken).Call("POST", "/load", `{"model_name":"bad"}`).Want(500) // as GAIA's agents do, past gaiad
	found := s.WantProblem("model", "bad failed to load", "lemond.log")
	s.AwaitEvents("routine", "model.failed", "bad failed to load")
	broken.Models[len(broken.Models)-1].Broken = false
	server.Set(broken)
	s.Cure(found)

	s.Kill(server.Loaded()["bad"])
	psShows(s, "Problem: the process of bad has crashed")
	s.WantProblem("model", "has crashed")
	s.AwaitEvents("routine", "model.crashed")
}

func TestPsShowsADownloadUntilItsCommandEnds(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{Hold: []script.Step{script.Pull}})
	pull := s.Command("models", "pull", "Qwen3-0.6B-GGUF")
	s.Begin(pull)
	wantRows(t, psShows(s, "MiB"), "DOWNLOADING FOR DONE OF", `Qwen3-0.6B-GGUF gaiad models pull [\d.]+ \w+ [\d.]+ MiB`)
	s.Kill(pull.Process.Pid)
	testkit.Equal(t, "downloads", len(harness.Parse[client.Overview](t, s.Must("ps", "--json")).Downloads), 0)
	s.Call("POST", "/host/v1/models/downloads", `{"model":"m","pid":-1}`).Want(422, "running process")
}
