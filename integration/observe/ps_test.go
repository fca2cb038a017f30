package observe

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func overview(s *harness.Scratch) client.Overview {
	s.T.Helper()
	return harness.Parse[client.Overview](s.T, s.Must("ps", "--json"))
}

func agentUse(view client.Overview, id string) client.AgentUse {
	return view.Agents[slices.IndexFunc(view.Agents, func(use client.AgentUse) bool { return use.ID == id })]
}

// psShows waits until `gaiad ps` has a part, and returns the whole screen.
func psShows(s *harness.Scratch, part string) (screen string) {
	s.T.Helper()
	testkit.Eventually(s.T, "ps shows "+part, func() bool {
		screen = s.Must("ps")
		return strings.Contains(screen, part)
	})
	return screen
}

// wantRows requires a whole line for each pattern, in which a space stands for any number of them.
func wantRows(t testing.TB, text string, patterns ...string) {
	t.Helper()
	for _, pattern := range patterns {
		if !regexp.MustCompile(`(?m)^` + strings.ReplaceAll(pattern, " ", " +") + `$`).MatchString(text) {
			t.Errorf("no line is %q in:\n%s", pattern, text)
		}
	}
}

func TestPsAnswersAtOneGlance(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, email := s.InstallLemonade(harness.PinnedLemonade), s.InstallAgent("email")
	s.Start()
	s.EnsureLemonade().Want(200)
	s.Must("lemonade", "stop")
	wantRows(t, s.Must("ps"), `gaiad version \S+, pid \d+, up \S+`, "Lemonade stopped; it starts when it is needed", "Slot free")
	testkit.Equal(t, "Lemonade after a look", s.LemonadeStatus().Embedded.State, client.LemonadeStopped)

	s.EnsureLemonade().Want(200)
	server.Load("tiny-a")
	s.Must(harness.ScheduleArgs("tea")...)
	lease := s.Call("POST", harness.ClientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":"desk"}`, os.Getpid())).Want(200).Field("client_id")
	release := s.TakeSlot(fmt.Sprintf(`{"model":"tiny-a","name":"indexer","pid":%d}`, os.Getpid()))
	s.QueueFor(`{"model":"tiny-a","name":"digest","stream":true}`).Until("position")
	s.QueueFor(`{"model":"tiny-b","name":"chat","priority":"interactive","stream":true}`).Until("position")
	email.Ensure()
	email.Spawn("")
	run := email.Query(agentscript.Hold)
	run.Until("so far")

	const memory = `[\d.]+ MiB`
	screen := s.Must("ps")
	wantRows(t, screen, "Lemonade running.*", " held by desk, a request through gaiad", "Slot held by indexer, 2 waiting", "tiny-a llm cpu 65536 "+memory+" idle",
		fmt.Sprintf(`holding indexer \(pid %d\) tiny-a background \S+ plain lease`, os.Getpid()),
		`waiting 1 chat tiny-b interactive \S+ a plain lease is in the way`, `waiting 2 digest tiny-a background \S+ a plain lease is in the way`,
		fmt.Sprintf("desk app %d", os.Getpid()), `email running \d+ \S+ `+memory+" 0", `\w{8} email .* `+run.RunID, `tea \w+ 29 Feb (\d{4} )?00:00 \S+ -`)
	if lines := strings.Count(screen, "\n"); lines > 24 || strings.Contains(screen, "Problem") {
		t.Errorf("a healthy daemon takes %d lines:\n%s", lines, screen)
	}

	text := s.Must("ps", "--json")
	view := harness.Parse[client.Overview](t, text)
	processes := 2
	if runtime.GOOS == "windows" {
		processes++ // the conhost.exe of its hidden console
	}
	testkit.Equal(t, "the agent's processes", agentUse(view, "email").Processes, processes)
	testkit.Equal(t, "the model's pid", view.Models[0].PID, server.Loaded()["tiny-a"])
	testkit.Equal(t, "who is next", view.Slot.Waiting[0].Name, "chat")
	for _, token := range []string{s.Record().Token, email.Ensure().Token, server.Endpoint().Key} {
		testkit.Equal(t, "ps shows a secret", strings.Contains(text, token), false)
	}
	s.ReleaseLease(harness.Parse[string](t, lease))
	wantRows(t, s.Must("ps"), " held by a request through gaiad; models unload after that")
	release()
}

func TestPsSaysWhenTheMemoryComesBack(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	server.Load("tiny-a")
	wantRows(t, psShows(s, "frees its memory in"), ` it stops and frees its memory in 1[345]m\S* unless it is used`)
	s.Must("config", "set", "lemonade_idle_timeout_minutes", "0")
	psShows(s, "no idle stop is due; `gaiad lemonade stop` frees its memory")
	s.Must("lemonade", "stop")
	s.Call("GET", "/host/v1/ps", "").Want(200).
		WantFields("outlook", `""`, "problems", "[]", "models", "[]", "apps", "[]", "runs", "[]", "schedules", "[]")
}

func TestPsKeepsToAScreenAndNamesStayText(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	s.TakeSlot(`{"model":"m\u001b[2J","name":"a\nProblem: b\u001b]0;c\u0007"}`)
	for range 20 {
		s.QueueFor(`{"model":"m","stream":true}`).Until("position")
	}
	screen := s.Must("ps")
	wantRows(t, screen, "and 13 more")
	if shown := screen + s.Must("events"); strings.ContainsAny(shown, "\x1b\a") || strings.Contains(shown, "\nProblem: b") {
		t.Errorf("a name drives the terminal: %q", shown)
	}
	testkit.Equal(t, "waiters in the JSON", len(overview(s).Slot.Waiting), 20)
}

func TestLookingStartsNoDaemon(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	for _, args := range [][]string{{"ps"}, {"ps", "--watch"}, {"runs"}, {"cancel", "x"}, {"events"}, {"events", "--follow"}, {"dashboard"}} {
		s.Fails(1, args, "not running", "gaiad start")
	}
	testkit.Equal(t, "processes", len(s.Processes()), 0)
	s.Start()
	for _, route := range []string{"GET /ps", "GET /runs", "POST /runs/x/cancel", "GET /events", "GET /metrics", "POST /dashboard/links"} {
		method, path, _ := strings.Cut(route, " ")
		harness.Send(t, harness.NewRequest(t, method, s.Record().URL()+"/host/v1"+path, "", "")).Want(401)
	}
}

func TestPsWatchOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	text, lines := s.Begin(s.Command("ps", "--watch")), s.Begin(s.Command("ps", "--watch", "--json"))
	text.AwaitOutput("free", 1)
	lines.AwaitOutput("\n", 1)
	s.Must("restart")
	s.TakeSlot(`{"model":"m","name":"latecomer"}`)
	for _, watcher := range []*harness.Running{text, lines} {
		watcher.AwaitOutput("latecomer", 1)
		harness.PressCtrlC(t, watcher.Process)
		got := watcher.Wait()
		testkit.Equal(t, "exit code", got.Code, 0)
		testkit.Equal(t, "a pipe gets escapes", strings.Contains(got.Stdout, "\x1b"), false)
	}
	var last client.Overview
	for line := range strings.Lines(lines.Stdout.String()) {
		last = harness.Parse[client.Overview](t, line)
	}
	testkit.Equal(t, "the daemon in the last line", last.Daemon.PID, s.Record().PID)
}

func TestPsWatchGivesTheTerminalBack(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	const ctrlC = "\x03"
	got := s.RunAtTerminal("Slot", ctrlC, "ps", "--watch")
	testkit.Equal(t, "exit code", got.Code, 0)
	testkit.Contains(t, got.Stdout, "\x1b[?1049h\x1b[Hgaiad", "\x1b[?1049l")
}

func TestRunsAndCancel(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	email := s.InstallAgent("email")
	s.Start()
	testkit.Equal(t, "no runs", s.Run("runs"), harness.Result{Stderr: "No run is in flight.\n"})
	email.Ensure()
	var streams []*harness.EventStream
	for range 3 {
		stream := email.Query(agentscript.Hold)
		stream.Until("so far")
		streams = append(streams, stream)
	}
	runs := harness.Parse[client.Runs](t, s.Must("runs", "--json")).Runs
	testkit.Equal(t, "runs", len(runs), 3)
	wantRows(t, s.Must("runs"), "RUN AGENT FOR LAST HEARD REPLY RUN_ID", runs[0].ID+` email \S+ \S+ ago \d+ B `+streams[0].RunID)
	testkit.Contains(t, s.Must("__complete", "cancel", ""), runs[0].ID, runs[2].ID)

	for i, id := range []string{runs[0].ID, streams[1].RunID} {
		testkit.Contains(t, s.Must("cancel", id), "Cancelled run "+runs[i].ID+" of email")
		testkit.Equal(t, "the agent was asked to stop", email.Saw(streams[i].RunID+"/cancel"), true)
		streams[i].Last()
		testkit.Contains(t, streams[i].Read.String(), `"error"`, "cancelled")
		s.Fails(1, []string{"cancel", id}, "no run", "gaiad runs")
	}
	for _, id := range []string{"..", "a/b", "%zz?#"} {
		s.Fails(1, []string{"cancel", id}, "no run")
	}
	s.Fails(2, []string{"cancel", ""}, "gaiad runs")
	s.Fails(2, []string{"cancel"})
	s.AwaitEvents("info", "run "+runs[0].ID+" of email ended", "someone cancelled")

	twin := harness.Open(t, s.Request("POST", "/v1/email/query", harness.QueryBody(agentscript.Hold, streams[2].RunID)))
	s.Fails(1, []string{"cancel", streams[2].RunID}, "2 runs", "first column")
	email.Call("POST", "/release", "").Want(200)
	testkit.Equal(t, "the end of the run that was left alone", streams[2].Last().Type, "final")
	testkit.Contains(t, harness.RestOf(t, twin), "released")
}

func TestPsDropsAModelsCountdownOnceAnAppHoldsLemonade(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	s.Must("models", "set", "tiny-a", "--idle", "5m")
	server.Load("tiny-a")
	psShows(s, " 4m")
	s.Call("POST", harness.ClientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":"desk"}`, os.Getpid())).Want(200)
	wantRows(t, s.Must("ps"), `tiny-a llm cpu 65536 [\d.]+ MiB idle`)
}
