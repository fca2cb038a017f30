package integration

import (
	"fmt"
	"net"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const eventsRoute = "/host/v1/events"

// history reads what follows an id from the wire, and checks that each event is framed with its own id.
func (s *scratch) history(after uint64, query string) (events []client.Event) {
	s.t.Helper()
	request := s.request("GET", eventsRoute+"?follow=false"+query, "")
	if after != 0 {
		request.Header.Set("Last-Event-ID", strconv.FormatUint(after, 10))
	}
	got := send(s.t, request).want(200)
	testkit.Contains(s.t, got.header.Get("Content-Type"), "text/event-stream")
	for frame := range strings.SplitSeq(got.body, "\n\n") {
		if id, data, found := strings.Cut(frame, "\ndata: "); found {
			events = append(events, parse[client.Event](s.t, data))
			testkit.Equal(s.t, "the frame's id", id, fmt.Sprint("id: ", events[len(events)-1].ID))
		}
	}
	return events
}

// cycleSlot makes two routine events for each time.
func (s *scratch) cycleSlot(name string, times int) {
	s.t.Helper()
	for range times {
		s.takeSlot(`{"model":"m","name":"` + name + `"}`)()
	}
}

func TestEventsGiveReasons(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server, email := s.installLemonade(pinnedLemonade), s.installAgent("email")
	s.start()
	s.ensureLemonade().want(200)
	server.load("tiny-a")
	s.releaseLease(s.takeLease("app", os.Getpid()))
	s.awaitLog("models.unloaded")
	s.cycleSlot("indexer", 1)
	email.ensure()
	email.query(agentscript.Crash).last()
	s.awaitLog("agent.crashed")
	s.must("lemonade", "stop")

	const when = `\d{4}-\d\d-\d\d \d\d:\d\d:\d\d `
	all := s.must("events")
	wantRows(t, all, when+"info models.unloaded unloaded tiny-a: the last app closed",
		when+`info client.left app \(app, pid \d+\) no longer holds Lemonade: .+`,
		when+`routine slot.granted indexer took the slot for m after waiting \S+`,
		when+`warning agent.crashed email restarts in \S+: .*7.*`,
		when+"info lemonade.started .*: gaiad has started", when+"info agent.started email .*: it was asked for",
		when+"info lemonade.stopped .*: a client asked for that")
	for line := range strings.Lines(s.must("events", "--json", "--level", "warning")) {
		event := parse[client.Event](t, line)
		testkit.Equal(t, "level and subject", event.Level+" "+event.Subject, "warning email")
	}
	testkit.Equal(t, "lines with -n 2", strings.Count(s.must("events", "-n", "2"), "\n"), 2)
	testkit.Equal(t, "-n 0", s.must("events", "-n", "0"), "")
	s.fails(2, []string{"events", "--level", "loud"}, "routine, info or warning")
	for _, query := range []string{"level=loud", "last=-1", "last=x", "follow=maybe"} {
		name, _, _ := strings.Cut(query, "=")
		s.call("GET", eventsRoute+"?"+query, "").want(422, name+" must be")
	}
}

func TestEventsResumeFromTheLastID(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	s.cycleSlot("early", 1)
	seen := s.history(0, "&last=1")[0].ID
	s.cycleSlot("missed", 2)

	request := s.request("GET", eventsRoute, "")
	request.Header.Set("Last-Event-ID", "yesterday")
	send(t, request).want(422, "Last-Event-ID")

	var subjects []string
	for event, err := range s.client().Events(t.Context(), client.EventsRequest{After: seen, Follow: true}) {
		testkit.Check(t, err)
		testkit.Equal(t, "the next id", event.ID, seen+1)
		if seen = event.ID; !strings.HasPrefix(event.Kind, "slot.") {
			continue
		}
		if subjects = append(subjects, event.Subject); len(subjects) == 4 {
			s.cycleSlot("live", 1)
		} else if len(subjects) == 6 {
			break
		}
	}
	testkit.Equal(t, "subjects", fmt.Sprint(subjects), "[missed missed missed missed live live]")

	s.must("restart")
	for what, id := range map[string]uint64{"an earlier daemon's id": seen, "an id from a clock that was ahead": 1 << 62} {
		started := slices.ContainsFunc(s.history(id, ""), func(event client.Event) bool { return event.Kind == "daemon.started" })
		testkit.Equal(t, "the new daemon's start follows "+what, started, true)
	}
}

func TestEventsFollowAcrossARestart(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.start()
	follower := s.begin(s.command("events", "--follow"))
	follower.awaitOutput("daemon.started", 1)
	s.must("stop")
	follower.awaitOutput("gaiad is stopping: ", 1)
	s.start()
	s.cycleSlot("afterwards", 1)
	follower.awaitOutput("afterwards released", 1)
	pressCtrlC(t, follower.process)
	got := follower.wait()
	testkit.Equal(t, "exit code", got.code, 0)
	testkit.Equal(t, "starts shown", strings.Count(got.stdout, "daemon.started"), 2)
	testkit.Equal(t, "stderr", got.stderr, "Waiting for gaiad to come back...\n")
}

// The deaf subscriber asks for the history over and over, far more than its socket holds, so the daemon's write to it blocks.
func TestEventsAreBoundedAndWaitForNobody(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	record := s.start()
	s.cycleSlot(strings.Repeat("n", 60), 600)
	routine := 0
	for _, event := range s.history(0, "") {
		if event.Level == "routine" {
			routine++
		}
	}
	testkit.Equal(t, "routine events kept", routine, 1024)
	testkit.Contains(t, s.must("events", "--level", "info"), "daemon.started")

	deaf, err := net.Dial("tcp", strings.TrimPrefix(record.URL(), "http://"))
	testkit.Check(t, err)
	defer deaf.Close()
	testkit.Check(t, deaf.(*net.TCPConn).SetReadBuffer(4096))
	_, err = deaf.Write([]byte(strings.Repeat("GET "+eventsRoute+"?follow=false HTTP/1.1\r\nHost: 127.0.0.1\r\nAuthorization: Bearer "+record.Token+"\r\n\r\n", 100)))
	testkit.Check(t, err)
	open(t, s.request("GET", eventsRoute, "")) // and this one follows without reading

	reader := s.begin(s.command("events", "--follow", "-n", "1"))
	reader.awaitOutput("\n", 1)
	s.cycleSlot("meanwhile", 200)
	reader.awaitOutput("meanwhile released", 200)
	s.kill(reader.process.PID)
	s.must("stop")
	testkit.Contains(t, s.log(), "daemon.stopped")
}

func TestEventsHoldNoPromptAndNoAnswer(t *testing.T) {
	t.Parallel()
	const prompt, answer = "my-diagnosis", "your-prognosis"
	s := newScratch(t)
	server, email := s.installLemonade(pinnedLemonade).set(script.Behaviour{Reply: []string{answer}}), s.installAgent("email")
	app := s.enableOpenAI()
	testkit.Contains(t, s.must("ask", prompt), answer)
	testkit.Contains(t, s.must("ask", "--agent", "email", prompt), prompt)
	chat := `{"model":"tiny-a","messages":[{"role":"user","content":"` + prompt + `"}]}`
	send(t, newRequest(t, "POST", app.url+"/v1/chat/completions", app.key, chat)).want(200, answer)
	s.must(scheduleArgs("tea", "--prompt", prompt)...)
	testkit.Contains(t, s.must("schedule", "run", "tea"), answer)
	server.set(script.Behaviour{Fault: script.Overflow})
	s.fails(1, []string{"schedule", "run", "tea"})

	// An agent may print what it was asked, and the error of a failed start quotes its log.
	s.must("stop-agent", "email")
	email.set(agentscript.Behaviour{ExitAtStart: prompt}).tryEnsure("").want(502, prompt)

	events := s.must("events", "--json", "-n", "2048")
	testkit.Contains(t, events, "run.ended", "slot.released", "schedule.ran", "schedule.failed", "agent.failed")
	if shown := events + s.call("GET", "/host/v1/metrics", "").want(200).body; strings.Contains(shown, prompt) || strings.Contains(shown, answer) {
		t.Errorf("a prompt or an answer is in:\n%s", shown)
	}
}
