package observe

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const eventsRoute = "/host/v1/events"

// history reads what follows an id from the wire, and checks that each event is framed with its own id.
func history(s *harness.Scratch, after uint64, query string) (events []client.Event) {
	s.T.Helper()
	request := s.Request("GET", eventsRoute+"?follow=false"+query, "")
	if after != 0 {
		request.Header.Set("Last-Event-ID", strconv.FormatUint(after, 10))
	}
	got := harness.Send(s.T, request).Want(200)
	testkit.Contains(s.T, got.Header.Get("Content-Type"), "text/event-stream")
	for frame := range strings.SplitSeq(got.Body, "\n\n") {
		if id, data, found := strings.Cut(frame, "\ndata: "); found {
			events = append(events, harness.Parse[client.Event](s.T, data))
			testkit.Equal(s.T, "the frame's id", id, fmt.Sprint("id: ", events[len(events)-1].ID))
		}
	}
	return events
}

// cycleSlot makes two routine events for each time.
func cycleSlot(s *harness.Scratch, name string, times int) {
	s.T.Helper()
	for range times {
		s.TakeSlot(`{"model":"m","name":"` + name + `"}`)()
	}
}

func TestEventsGiveReasons(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, email := s.InstallLemonade(harness.PinnedLemonade), s.InstallAgent("email")
	s.Start()
	s.AwaitLog("lemonade.started") // or the next line could be its reason
	s.EnsureLemonade().Want(200)
	server.Load("tiny-a")
	s.ReleaseLease(s.TakeLease("app", os.Getpid()))
	s.AwaitLog("models.unloaded")
	cycleSlot(s, "indexer", 1)
	email.Ensure()
	email.Query(agentscript.Crash).Last()
	s.AwaitLog("agent.crashed")
	s.Must("lemonade", "stop")

	const when = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d `
	all := s.AwaitEvents("routine", "lemonade.stopped")
	wantRows(t, all, when+"info models.unloaded unloaded tiny-a: the last app closed",
		when+`info client.left app \(app, pid \d+\) no longer holds Lemonade: .+`,
		when+`routine slot.granted indexer took the slot for m after waiting \S+`,
		when+`warning agent.crashed email restarts in \S+: .*7.*`,
		when+"info lemonade.started .*: gaiad has started", when+"info agent.started email .*: it was asked for",
		when+"info lemonade.stopped .*: a client asked for that")
	for line := range strings.Lines(s.Must("events", "--json", "--level", "warning")) {
		event := harness.Parse[client.Event](t, line)
		testkit.Equal(t, "level and subject", event.Level+" "+event.Subject, "warning email")
	}
	testkit.Equal(t, "lines with -n 2", strings.Count(s.Must("events", "-n", "2"), "\n"), 2)
	testkit.Equal(t, "-n 0", s.Must("events", "-n", "0"), "")
	s.Fails(2, []string{"events", "--level", "loud"}, "routine, info or warning")
	for _, query := range []string{"level=loud", "last=-1", "last=x", "follow=maybe"} {
		name, _, _ := strings.Cut(query, "=")
		s.Call("GET", eventsRoute+"?"+query, "").Want(422, name+" must be")
	}
}

func TestEventsResumeFromTheLastID(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	cycleSlot(s, "early", 1)
	seen := history(s, 0, "&last=1")[0].ID
	cycleSlot(s, "missed", 2)

	request := s.Request("GET", eventsRoute, "")
	request.Header.Set("Last-Event-ID", "yesterday")
	harness.Send(t, request).Want(422, "Last-Event-ID")

	var subjects []string
	for event, err := range s.Client().Events(t.Context(), client.EventsRequest{After: seen, Follow: true}) {
		testkit.Check(t, err)
		testkit.Equal(t, "the next id", event.ID, seen+1)
		seen = event.ID
		if !strings.HasPrefix(event.Kind, "slot.") {
			continue
		}
		subjects = append(subjects, event.Subject)
		if len(subjects) == 4 {
			cycleSlot(s, "live", 1)
		} else if len(subjects) == 6 {
			break
		}
	}
	testkit.Equal(t, "subjects", fmt.Sprint(subjects), "[missed missed missed missed live live]")

	s.Must("restart")
	for what, id := range map[string]uint64{"an earlier daemon's id": seen, "an id from a clock that was ahead": 1 << 62} {
		started := slices.ContainsFunc(history(s, id, ""), func(event client.Event) bool { return event.Kind == "daemon.started" })
		testkit.Equal(t, "the new daemon's start follows "+what, started, true)
	}
}

func TestEventsFollowAcrossARestart(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	follower := s.Begin(s.Command("events", "--follow"))
	follower.AwaitOutput("daemon.started", 1)
	s.Must("stop")
	follower.AwaitOutput("gaiad is stopping: ", 1)
	s.Start()
	cycleSlot(s, "afterwards", 1)
	follower.AwaitOutput("afterwards released", 1)
	harness.PressCtrlC(t, follower.Process)
	got := follower.Wait()
	testkit.Equal(t, "exit code", got.Code, 0)
	testkit.Equal(t, "starts shown", strings.Count(got.Stdout, "daemon.started"), 2)
	testkit.Equal(t, "stderr", got.Stderr, "Waiting for gaiad to come back...\n")
}

// The deaf subscriber asks for the history over and over, far more than its socket holds, so the daemon's write to it blocks.
func TestEventsAreBoundedAndWaitForNobody(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	record := s.Start()
	cycleSlot(s, strings.Repeat("n", 60), 600)
	routine := 0
	for _, event := range history(s, 0, "") {
		if event.Level == "routine" {
			routine++
		}
	}
	testkit.Equal(t, "routine events kept", routine, 1024)
	s.AwaitEvents("info", "daemon.started")

	deaf, err := net.Dial("tcp", strings.TrimPrefix(record.URL(), "http://"))
	testkit.Check(t, err)
	defer deaf.Close()
	testkit.Check(t, deaf.(*net.TCPConn).SetReadBuffer(4096))
	_, err = deaf.Write([]byte(strings.Repeat("GET "+eventsRoute+"?follow=false HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer "+record.Token+"\r\n\r\n", 100)))
	testkit.Check(t, err)
	harness.Open(t, s.Request("GET", eventsRoute, "")) // and this one follows without reading

	reader := s.Begin(s.Command("events", "--follow", "-n", "1"))
	reader.AwaitOutput("\n", 1)
	cycleSlot(s, "meanwhile", 200)
	reader.AwaitOutput("meanwhile released", 200)
	s.Kill(reader.Process.PID)
	s.Must("stop")
	s.AwaitLog("daemon.stopped")
}

func TestEventsHoldNoPromptAndNoAnswer(t *testing.T) {
	t.Parallel()
	const prompt, answer = "my-diagnosis", "your-prognosis"
	s := harness.NewScratch(t)
	server, email := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Reply: []string{answer}}), s.InstallAgent("email")
	app := s.EnableOpenAI()
	testkit.Contains(t, s.Must("ask", prompt), answer)
	testkit.Contains(t, s.Must("ask", "--agent", "email", prompt), prompt)
	chat := `{"model":"tiny-a","messages":[{"role":"user","content":"` + prompt + `"}]}`
	harness.Send(t, harness.NewRequest(t, "POST", app.URL+"/v1/chat/completions", app.Key, chat)).Want(200, answer)
	s.Must(harness.ScheduleArgs("tea", "--prompt", prompt)...)
	testkit.Contains(t, s.Must("schedule", "run", "tea"), answer)
	server.Set(script.Behaviour{Fault: script.Overflow})
	s.Fails(1, []string{"schedule", "run", "tea"})

	// An agent may print what it was asked, and the error of a failed start quotes its log.
	s.Must("stop-agent", "email")
	email.Set(agentscript.Behaviour{ExitAtStart: prompt}).TryEnsure("").Want(502, prompt)

	events := s.Must("events", "--json", "-n", "2048")
	testkit.Contains(t, events, "run.ended", "slot.released", "schedule.ran", "schedule.failed", "agent.failed")
	if shown := events + s.Call("GET", "/host/v1/metrics", "").Want(200).Body; strings.Contains(shown, prompt) || strings.Contains(shown, answer) {
		t.Errorf("a prompt or an answer is in:\n%s", shown)
	}
}
