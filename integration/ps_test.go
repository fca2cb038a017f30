package integration

import (
	"fmt"
	"os"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func (s *scratch) overview() client.Overview {
	s.t.Helper()
	return parse[client.Overview](s.t, s.must("ps", "--json"))
}

func agentUse(view client.Overview, id string) client.AgentUse {
	return view.Agents[slices.IndexFunc(view.Agents, func(use client.AgentUse) bool { return use.ID == id })]
}

// psShows waits until `gaiad ps` has a part, and returns the whole screen.
func (s *scratch) psShows(part string) (screen string) {
	s.t.Helper()
	testkit.Eventually(s.t, "ps shows "+part, func() bool {
		screen = s.must("ps")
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

// awaitOutput waits until a running command has printed a part so many times.
func (r *running) awaitOutput(part string, times int) {
	r.t.Helper()
	testkit.Eventually(r.t, "the command prints "+part, func() bool { return strings.Count(r.stdout.String(), part) >= times })
}

func TestPsAnswersAtOneGlance(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server, email := s.installLemonade(pinnedLemonade), s.installAgent("email")
	s.start()
	s.ensureLemonade().want(200)
	s.must("lemonade", "stop")
	wantRows(t, s.must("ps"), `gaiad version \S+, pid \d+, up \S+`, "Lemonade stopped; it starts when it is needed", "Slot free")
	testkit.Equal(t, "Lemonade after a look", s.lemonadeStatus().Embedded.State, client.LemonadeStopped)

	s.ensureLemonade().want(200)
	server.load("tiny-a")
	s.must(scheduleArgs("tea")...)
	lease := s.call("POST", clientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":"desk"}`, os.Getpid())).want(200).field("client_id")
	release := s.takeSlot(fmt.Sprintf(`{"model":"tiny-a","name":"indexer","pid":%d}`, os.Getpid()))
	s.queueFor(`{"model":"tiny-a","name":"digest","stream":true}`).until("position")
	s.queueFor(`{"model":"tiny-b","name":"chat","priority":"interactive","stream":true}`).until("position")
	email.ensure()
	email.spawn("")
	run := email.query(agentscript.Hold)
	run.until("so far")

	const memory = `[\d.]+ MiB`
	screen := s.must("ps")
	wantRows(t, screen, "Lemonade running.*", " held by desk, a request through gaiad", "Slot held by indexer, 2 waiting", "tiny-a llm "+memory+" idle",
		fmt.Sprintf(`holding indexer \(pid %d\) tiny-a background \S+`, os.Getpid()),
		`waiting 1 chat tiny-b interactive \S+`, `waiting 2 digest tiny-a background \S+`,
		fmt.Sprintf("desk app %d", os.Getpid()), `email running \d+ \S+ `+memory+" 0", `\w{8} email .* `+run.runID, `tea \w+ 29 Feb 00:00 \S+`)
	if lines := strings.Count(screen, "\n"); lines > 24 || strings.Contains(screen, "Problem") {
		t.Errorf("a healthy daemon takes %d lines:\n%s", lines, screen)
	}

	text := s.must("ps", "--json")
	view := parse[client.Overview](t, text)
	processes := 2
	if runtime.GOOS == "windows" {
		processes++ // the conhost.exe of its hidden console
	}
	testkit.Equal(t, "the agent's processes", agentUse(view, "email").Processes, processes)
	testkit.Equal(t, "the model's pid", view.Models[0].PID, server.loaded()["tiny-a"])
	testkit.Equal(t, "who is next", view.Slot.Waiting[0].Name, "chat")
	for _, token := range []string{s.record().Token, email.ensure().Token, server.endpoint().Key} {
		testkit.Equal(t, "ps shows a secret", strings.Contains(text, token), false)
	}
	s.releaseLease(parse[string](t, lease))
	wantRows(t, s.must("ps"), " held by a request through gaiad; models unload after that")
	release()
}

func TestPsSaysWhenTheMemoryComesBack(t *testing.T) {
	t.Parallel()
	s, server := runningLemonade(t, script.Behaviour{})
	server.load("tiny-a")
	wantRows(t, s.psShows("frees its memory in"), ` it stops and frees its memory in 1[345]m\S* unless it is used`)
	s.must("config", "set", "lemonade_idle_timeout_minutes", "0")
	s.psShows("no idle stop is due; `gaiad lemonade stop` frees its memory")
	s.must("lemonade", "stop")
	s.call("GET", "/host/v1/ps", "").want(200).
		wantFields("outlook", `""`, "problems", "[]", "models", "[]", "apps", "[]", "runs", "[]", "schedules", "[]")
}

func TestPsKeepsToAScreenAndNamesStayText(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	s.takeSlot(`{"model":"m\u001b[2J","name":"a\nProblem: b\u001b]0;c\u0007"}`)
	for range 20 {
		s.queueFor(`{"model":"m","stream":true}`).until("position")
	}
	screen := s.must("ps")
	wantRows(t, screen, "and 13 more")
	if shown := screen + s.must("events"); strings.ContainsAny(shown, "\x1b\a") || strings.Contains(shown, "\nProblem: b") {
		t.Errorf("a name drives the terminal: %q", shown)
	}
	testkit.Equal(t, "waiters in the JSON", len(s.overview().Slot.Waiting), 20)
}

func TestLookingStartsNoDaemon(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	for _, args := range [][]string{{"ps"}, {"ps", "--watch"}, {"runs"}, {"cancel", "x"}, {"events"}, {"events", "--follow"}, {"dashboard"}} {
		s.fails(1, args, "not running", "gaiad start")
	}
	testkit.Equal(t, "processes", len(s.processes()), 0)
	s.start()
	for _, route := range []string{"GET /ps", "GET /runs", "POST /runs/x/cancel", "GET /events", "GET /metrics", "POST /dashboard/links"} {
		method, path, _ := strings.Cut(route, " ")
		send(t, newRequest(t, method, s.record().URL()+"/host/v1"+path, "", "")).want(401)
	}
}

func TestPsWatchOutlastsARestart(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	text, lines := s.begin(s.command("ps", "--watch")), s.begin(s.command("ps", "--watch", "--json"))
	text.awaitOutput("free", 1)
	lines.awaitOutput("\n", 1)
	s.must("restart")
	s.takeSlot(`{"model":"m","name":"latecomer"}`)
	for _, watcher := range []*running{text, lines} {
		watcher.awaitOutput("latecomer", 1)
		pressCtrlC(t, watcher.process)
		got := watcher.wait()
		testkit.Equal(t, "exit code", got.code, 0)
		testkit.Equal(t, "a pipe gets escapes", strings.Contains(got.stdout, "\x1b"), false)
	}
	var last client.Overview
	for line := range strings.Lines(lines.stdout.String()) {
		last = parse[client.Overview](t, line)
	}
	testkit.Equal(t, "the daemon in the last line", last.Daemon.PID, s.record().PID)
}

func TestPsWatchGivesTheTerminalBack(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	const ctrlC = "\x03"
	got := s.runAtTerminal("Slot", ctrlC, "ps", "--watch")
	testkit.Equal(t, "exit code", got.code, 0)
	testkit.Contains(t, got.stdout, "\x1b[?1049h\x1b[Hgaiad", "\x1b[?1049l")
}

func TestRunsAndCancel(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	email := s.installAgent("email")
	s.start()
	testkit.Equal(t, "no runs", s.run("runs"), result{stderr: "No run is in flight.\n"})
	email.ensure()
	var streams []*eventStream
	for range 3 {
		stream := email.query(agentscript.Hold)
		stream.until("so far")
		streams = append(streams, stream)
	}
	runs := parse[client.Runs](t, s.must("runs", "--json")).Runs
	testkit.Equal(t, "runs", len(runs), 3)
	wantRows(t, s.must("runs"), "RUN AGENT FOR LAST HEARD REPLY RUN_ID", runs[0].ID+` email \S+ \S+ ago \d+ B `+streams[0].runID)
	testkit.Contains(t, s.must("__complete", "cancel", ""), runs[0].ID, runs[2].ID)

	for i, id := range []string{runs[0].ID, streams[1].runID} {
		testkit.Contains(t, s.must("cancel", id), "Cancelled run "+runs[i].ID+" of email")
		testkit.Equal(t, "the agent was asked to stop", email.saw(streams[i].runID+"/cancel"), true)
		streams[i].last()
		testkit.Contains(t, streams[i].read.String(), `"error"`, "cancelled")
		s.fails(1, []string{"cancel", id}, "no run", "gaiad runs")
	}
	for _, id := range []string{"..", "a/b", "%zz?#"} {
		s.fails(1, []string{"cancel", id}, "no run")
	}
	s.fails(2, []string{"cancel", ""}, "gaiad runs")
	s.fails(2, []string{"cancel"})
	testkit.Contains(t, s.must("events", "--level", "info"), "run "+runs[0].ID+" of email ended", "someone cancelled")

	twin := open(t, s.request("POST", "/v1/email/query", queryBody(agentscript.Hold, streams[2].runID)))
	s.fails(1, []string{"cancel", streams[2].runID}, "2 runs", "first column")
	email.call("POST", "/release", "").want(200)
	testkit.Equal(t, "the end of the run that was left alone", streams[2].last().Type, "final")
	testkit.Contains(t, restOf(t, twin), "released")
}
