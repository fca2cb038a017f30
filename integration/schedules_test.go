package integration

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const scheduledAnswer = "Hello from model A.\n"

// newScheduleHome is a home with Lemonade installed, and no daemon yet.
func newScheduleHome(t *testing.T) (*scratch, *lemond) {
	t.Parallel()
	s := newScratch(t)
	return s, s.installLemonade(pinnedLemonade)
}

// scheduleArgs adds a schedule that is due only on a rare day, unless more says otherwise.
func scheduleArgs(name string, more ...string) []string {
	return append([]string{"schedule", "add", "--name", name, "--prompt", "Suggest a tea.", "--cron", "0 0 29 2 *"}, more...)
}

func (s *scratch) scheduleRuns(name string) []client.ScheduleRun {
	s.t.Helper()
	history, err := s.client().ScheduleHistory(context.Background(), name, 20)
	testkit.Check(s.t, err)
	return history.Runs
}

// minuteEndsIn gives the home a time zone whose minute is about to end, to spare a test the wait.
// Windows takes no notice.
func (s *scratch) minuteEndsIn(wait time.Duration) {
	zone := append([]byte("TZif"), make([]byte, 16)...)
	for _, number := range []int{0, 0, 0, 0, 1, 4, 60 - time.Now().Add(wait).Second()} { // six counts, and the offset
		zone = binary.BigEndian.AppendUint32(zone, uint32(number))
	}
	s.setenv("TZ=" + testkit.WriteFile(s.t, filepath.Join(s.dir, "zone"), string(zone)+"\x00\x00ODD\x00"))
}

func TestScheduleFiresByItselfFromAColdHome(t *testing.T) {
	s, server := newScheduleHome(t)
	s.minuteEndsIn(4 * time.Second)
	added := parse[client.Schedule](t, s.must(scheduleArgs("tea", "--cron", "* * * * *", "--sink", "file:notes/tea.txt", "--json")...))
	s.must("lemonade", "stop")
	time.Sleep(time.Until(added.NextRuns[0]))
	out := filepath.Join(s.dir, "notes", "tea.txt")
	testkit.Eventually(t, "the answer is in the file", func() bool {
		text, _ := os.ReadFile(out)
		return strings.HasPrefix(string(text), scheduledAnswer)
	})
	testkit.Contains(t, server.seen("POST /chat/completions")[0].Body, "Suggest a tea.", "tiny-a")
	testkit.Contains(t, s.must("schedule", "history"), "tea  ok after", scheduledAnswer)
	clock := s.call("GET", "/daemon/v1/status", "").want(200).field("clock")
	testkit.Contains(t, clock, `"running":true`, `"last_poll_at":1`, `"pending_jobs":1`, `"failed_jobs":0`)
}

func TestScheduleCommands(t *testing.T) {
	s, _ := newScheduleHome(t)
	file := testkit.WriteFile(t, filepath.Join(s.paths.Root, "schedules.toml"),
		"# mine\n[schedules.old]\ncron = \"0 9 29 2 1-5\"\nprompt = \"p\"\n\n[schedules.bad]\ncron = \"x\"\nprompt = \"p\"\n")
	added := s.must(scheduleArgs("work", "--cron", "0 9 * * 1-5")...)
	testkit.Equal(t, "run times printed", strings.Count(added, " 09:00 "), 3)
	testkit.Contains(t, testkit.ReadFile(t, file), "# mine", "0 9 * * mon-fri")
	list := s.run("schedule", "list")
	testkit.Contains(t, list.stdout, "work  enabled  0 9 * * mon-fri", "1-5 means tue-sat", "invalid")
	testkit.Contains(t, list.stderr, `"bad" cannot run`)
	testkit.Contains(t, s.must("schedule", "show", "old"), "1-5 means tue-sat")

	s.fails(1, scheduleArgs("work"), "already")
	s.fails(1, scheduleArgs("x", "--sink", "fax"), "no sink")
	s.fails(1, scheduleArgs("x", "--skill", "s"), "skill")
	s.fails(1, scheduleArgs("x", "--cron", "0 0 30 2 *"), "never fires")
	s.fails(1, []string{"schedule", "run", "bad"}, "cannot run")
	for _, verb := range []string{"show", "remove", "pause", "resume", "run", "history"} {
		s.fails(1, []string{"schedule", verb, "x"}, `no schedule named "x"`)
		s.fails(2, []string{"schedule", verb, "x", "y"})
	}
	for _, name := range []string{"..", `a/b.c "d" 100%?#é`} {
		s.must(scheduleArgs(name)...)
		s.must("schedule", "pause", name)
		testkit.Equal(t, "the answer", s.must("schedule", "run", name), scheduledAnswer)
		shown := parse[client.Schedule](t, s.must("schedule", "show", name, "--json"))
		testkit.Equal(t, "it is paused, and has run", shown.State == client.SchedulePaused && !shown.LastRun.IsZero(), true)
		s.must("schedule", "resume", name)
		s.must("schedule", "remove", name)
		testkit.Contains(t, s.must("schedule", "history", name), scheduledAnswer)
	}
	testkit.Contains(t, s.log(), scheduledAnswer)

	for _, body := range []string{"", "[]", "{", `{"name": 1}`, `{"sink_args": {"to": 1}}`, `{"name": "n", "prompt": "p", "at": "+1h", "timeout_s": 1e300}`} {
		s.call("POST", "/host/v1/schedules", body).want(422)
	}
	s.call("POST", "/host/v1/schedules", `{"name": "n", "prompt": "p", "at": "+1h"}`).want(201, `"state":"enabled"`)
	s.call("GET", "/host/v1/schedule-history?limit=x", "").want(422)
	send(t, newRequest(t, "GET", s.record().URL()+"/host/v1/schedules", "", "")).want(401)

	s.must("config", "set", "default_model", "Qwen3-0.6B-GGUF")
	s.fails(1, []string{"schedule", "run", "n"}, "not downloaded")
}

func TestScheduledRunHoldsALeaseAndYieldsToChat(t *testing.T) {
	s, server := newScheduleHome(t)
	s.must(scheduleArgs("tea")...)
	first := s.call("POST", "/host/v1/models/lease", `{"model": "tiny-b"}`).want(200)
	run := s.begin(s.command("schedule", "run", "tea"))
	queueHas := func(part string) {
		testkit.Eventually(t, "the queue has "+part, func() bool {
			return strings.Contains(s.call("GET", "/host/v1/models/queue", "").field("waiting"), part)
		})
	}
	queueHas("schedule tea")
	s.call("GET", "/daemon/v1/lemonade/clients", "").want(200, "schedule tea")
	chat := open(t, s.request("POST", "/host/v1/models/lease", `{"model": "other", "priority": "interactive", "stream": true}`))
	queueHas("other")
	s.call("POST", "/host/v1/models/lease/"+parse[string](t, first.field("lease_id"))+"/release", "").want(200)
	frames, err := io.ReadAll(chat.Body)
	testkit.Check(t, err)
	testkit.Equal(t, "requests ahead of the chat", server.count("POST /chat/completions"), 0)
	lines := strings.Split(strings.TrimSpace(string(frames)), "\n")
	s.call("POST", "/host/v1/models/lease/"+parse[client.Grant](t, lines[len(lines)-1]).LeaseID+"/release", "").want(200)
	testkit.Equal(t, "the answer", run.wait().stdout, scheduledAnswer)
	s.call("GET", "/daemon/v1/lemonade/clients", "").want(200).wantFields("clients", "[]")
}

func TestScheduledRunThatIsCutOff(t *testing.T) {
	s, server := newScheduleHome(t)
	server.hold(script.Answer)
	s.must(scheduleArgs("limited", "--timeout", "1s")...)
	s.fails(1, []string{"schedule", "run", "limited"}, "limit of 1s")
	s.call("GET", "/host/v1/models/queue", "").want(200).wantFields("active", "null")

	for name, end := range map[string]func(){"stopped": func() { s.must("stop") }, "killed": func() { s.kill(s.record().PID) }} {
		asked := func() (times int) {
			for _, request := range server.seen("POST /chat/completions") {
				times += strings.Count(request.Body, name)
			}
			return times
		}
		s.must("schedule", "add", "--name", name, "--prompt", name, "--at", "+1s")
		testkit.Eventually(t, "the run has begun", func() bool { return asked() > 0 })
		end()
		s.start()
		runs := s.scheduleRuns(name)
		testkit.Equal(t, name, fmt.Sprint(len(runs), " ", runs[0].Outcome, " ", asked()), "1 interrupted 1")
	}
}

func TestScheduleAsksAnAgent(t *testing.T) {
	s, _ := newScheduleHome(t)
	current, old := s.installAgent("gaia"), s.installAgent("email").set(agentscript.Behaviour{APIVersion: "2.5"})
	run := func(id, prompt string) result {
		s.must(scheduleArgs(id+prompt, "--agent", id, "--prompt", prompt)...)
		return s.run("schedule", "run", id+prompt)
	}
	testkit.Equal(t, "a confirmation", run("gaia", agentscript.Confirm).stdout, "decision: deny\n")
	testkit.Contains(t, fmt.Sprint(current.self().Seen), `"can_answer_questions":false`)
	testkit.Equal(t, "an old agent's answer", run("email", "hi").stdout, "you said: hi\n")
	testkit.Equal(t, "it got a newer field", strings.Contains(fmt.Sprint(old.self().Seen), "can_answer"), false)
	testkit.Contains(t, run("gaia", agentscript.Input).stderr, "nobody is there")
	testkit.Contains(t, run("gaia", agentscript.Fail).stderr, "the stand-in failed")
	// The assistant takes the slot itself, so it would wait for ever on a run that held it.
	testkit.Equal(t, "the assistant's answer", run("assistant", "hi").stdout, scheduledAnswer)
}

func TestScheduleRetriesTelegramAndHidesItsToken(t *testing.T) {
	s, _ := newScheduleHome(t)
	var requests atomic.Int32
	var got testkit.Buffer
	telegram := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if requests.Add(1) == 1 {
			w.WriteHeader(502)
			fmt.Fprintf(w, `{"description": "no route to %s"}`, r.URL.Path)
			return
		}
		body, _ := io.ReadAll(r.Body)
		fmt.Fprint(&got, r.URL.Path, string(body))
	}))
	defer telegram.Close()
	s.setenv("GAIAD_TELEGRAM_URL=" + telegram.URL)
	s.fails(1, scheduleArgs("tea", "--sink", "telegram", "--to", "42"), "--token-stdin")
	shown := s.runWithInput("123:SECRET\r\n", scheduleArgs("tea", "--sink", "telegram", "--to", "42", "--token-stdin", "--json")...).stdout
	failed := s.fails(1, []string{"schedule", "run", "tea"}, "502", "will try again")
	shown += failed.stderr + s.must("schedule", "show", "tea") + s.must("schedule", "list", "--json") + s.must("schedule", "history", "--json")
	testkit.Eventually(t, "the answer is delivered", func() bool { return s.scheduleRuns("tea")[0].Delivery == client.DeliveryDone })
	testkit.Equal(t, "what Telegram got", got.String(), `/bot123:SECRET/sendMessage{"chat_id":"42","text":"Hello from model A."}`)
	testkit.Equal(t, "the token was shown", strings.Contains(shown+s.log(), "SECRET"), false)
}

func TestScheduleNotifies(t *testing.T) {
	onlyOn(t, "the stand-in notifier is a shell script", "linux", "darwin")
	s, server := newScheduleHome(t)
	const answer = `-u "$(echo x)"; 'y'`
	server.set(script.Behaviour{Reply: []string{answer}})
	program := map[string]string{"linux": "notify-send", "darwin": "osascript"}[runtime.GOOS]
	bin := filepath.Join(s.dir, "bin")
	s.setenv("PATH=" + bin)
	s.fails(1, scheduleArgs("tea", "--sink", "notification"), program)
	s.install(testkit.WriteFile(t, filepath.Join(s.dir, "notifier"), "#!/bin/sh\nprintf '%s\\n' \"$@\" > \"$0.args\"\n"), filepath.Join(bin, program))
	s.must(scheduleArgs("tea", "--sink", "notification")...)
	s.must("schedule", "run", "tea")
	testkit.Contains(t, testkit.ReadFile(t, filepath.Join(bin, program+".args")), "\nGAIA schedule\n"+answer+"\n")
}
