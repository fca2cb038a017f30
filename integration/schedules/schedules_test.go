package schedules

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
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// newScheduleHome is a home with Lemonade installed, and no daemon yet.
func newScheduleHome(t *testing.T) (*harness.Scratch, *harness.Lemond) {
	t.Parallel()
	s := harness.NewScratch(t)
	return s, s.InstallLemonade(harness.PinnedLemonade)
}

func scheduleRuns(s *harness.Scratch, name string) []client.ScheduleRun {
	s.T.Helper()
	history, err := s.Client().ScheduleHistory(context.Background(), name, 20)
	testkit.Check(s.T, err)
	return history.Runs
}

// minuteEndsIn gives the home a time zone whose minute is about to end, to spare a test the wait.
// Windows takes no notice.
func minuteEndsIn(s *harness.Scratch, wait time.Duration) {
	zone := append([]byte("TZif"), make([]byte, 16)...)
	for _, number := range []int{0, 0, 0, 0, 1, 4, 60 - time.Now().Add(wait).Second()} { // six counts, and the offset
		zone = binary.BigEndian.AppendUint32(zone, uint32(number))
	}
	s.Setenv("TZ=" + testkit.WriteFile(s.T, filepath.Join(s.Dir, "zone"), string(zone)+"\x00\x00ODD\x00"))
}

func TestScheduleFiresByItselfFromAColdHome(t *testing.T) {
	testkit.Slow(t)
	s, server := newScheduleHome(t)
	minuteEndsIn(s, 4*time.Second)
	s.Start()
	s.Must("lemonade", "stop") // before there is a run that it could cut
	added := harness.Parse[client.Schedule](t, s.Must(harness.ScheduleArgs("tea", "--cron", "* * * * *", "--sink", "file:notes/tea.txt", "--json")...))
	time.Sleep(time.Until(added.NextRuns[0]))
	out := filepath.Join(s.Dir, "notes", "tea.txt")
	testkit.Eventually(t, "the answer is in the file", func() bool {
		text, _ := os.ReadFile(out)
		return strings.HasPrefix(string(text), harness.ScheduledAnswer)
	})
	testkit.Eventually(t, "the run is recorded as ended", func() bool { return strings.Contains(s.Must("schedule", "history"), "tea  ok after") })
	testkit.Contains(t, server.Seen("POST /chat/completions")[0].Body, "Suggest a tea.", "tiny-a")
	testkit.Contains(t, s.Must("schedule", "history"), harness.ScheduledAnswer)
	clock := s.Call("GET", "/daemon/v1/status", "").Want(200).Field("clock")
	testkit.Contains(t, clock, `"running":true`, `"last_poll_at":1`, `"pending_jobs":1`, `"failed_jobs":0`)
}

func TestScheduleCommands(t *testing.T) {
	s, _ := newScheduleHome(t)
	file := testkit.WriteFile(t, filepath.Join(s.Paths.Root, "schedules.toml"),
		"# mine\n[schedules.old]\ncron = \"0 9 29 2 1-5\"\nprompt = \"p\"\n\n[schedules.bad]\ncron = \"x\"\nprompt = \"p\"\n")
	added := s.Must(harness.ScheduleArgs("work", "--cron", "0 9 * * 1-5")...)
	testkit.Equal(t, "run times printed", strings.Count(added, " 09:00 "), 3)
	testkit.Contains(t, testkit.ReadFile(t, file), "# mine", "0 9 * * mon-fri")
	list := s.Run("schedule", "list")
	testkit.Contains(t, list.Stdout, "work  enabled  0 9 * * mon-fri", "1-5 means tue-sat", "invalid")
	testkit.Contains(t, list.Stderr, `"bad" cannot run`)
	testkit.Contains(t, s.Must("schedule", "show", "old"), "1-5 means tue-sat")

	s.Fails(1, harness.ScheduleArgs("work"), "already")
	s.Fails(1, harness.ScheduleArgs("x", "--sink", "fax"), "no sink")
	s.Fails(1, harness.ScheduleArgs("x", "--skill", "s"), "skill")
	s.Fails(1, harness.ScheduleArgs("x", "--cron", "0 0 30 2 *"), "never fires")
	s.Fails(1, []string{"schedule", "run", "bad"}, "cannot run")
	for _, verb := range []string{"show", "remove", "pause", "resume", "run", "history"} {
		s.Fails(1, []string{"schedule", verb, "x"}, `no schedule named "x"`)
		s.Fails(2, []string{"schedule", verb, "x", "y"})
	}
	for _, name := range []string{"..", `a/b.c "d" 100%?#é`} {
		s.Must(harness.ScheduleArgs(name)...)
		s.Must("schedule", "pause", name)
		testkit.Equal(t, "the answer", s.Must("schedule", "run", name), harness.ScheduledAnswer)
		shown := harness.Parse[client.Schedule](t, s.Must("schedule", "show", name, "--json"))
		testkit.Equal(t, "it is paused, and has run", shown.State == client.SchedulePaused && !shown.LastRun.IsZero(), true)
		s.Must("schedule", "resume", name)
		s.Must("schedule", "remove", name)
		testkit.Contains(t, s.Must("schedule", "history", name), harness.ScheduledAnswer)
	}

	for _, body := range []string{"", "[]", "{", `{"name": 1}`, `{"sink_args": {"to": 1}}`, `{"name": "n", "prompt": "p", "at": "+1h", "timeout_s": 1e300}`} {
		s.Call("POST", "/host/v1/schedules", body).Want(422)
	}
	s.Call("POST", "/host/v1/schedules", `{"name": "n", "prompt": "p", "at": "+1h"}`).Want(201, `"state":"enabled"`)
	s.Call("GET", "/host/v1/schedule-history?limit=x", "").Want(422)
	harness.Send(t, harness.NewRequest(t, "GET", s.Record().URL()+"/host/v1/schedules", "", "")).Want(401)

	s.Must("config", "set", "default_model", "Qwen3-0.6B-GGUF")
	s.Fails(1, []string{"schedule", "run", "n"}, "not downloaded")
}

func TestScheduledRunHoldsALeaseAndYieldsToChat(t *testing.T) {
	s, server := newScheduleHome(t)
	s.Must(harness.ScheduleArgs("tea")...)
	first := s.Call("POST", "/host/v1/models/lease", `{"model": "tiny-b"}`).Want(200)
	run := s.Begin(s.Command("schedule", "run", "tea"))
	queueHas := func(part string) {
		testkit.Eventually(t, "the queue has "+part, func() bool {
			return strings.Contains(s.Call("GET", "/host/v1/models/queue", "").Field("waiting"), part)
		})
	}
	queueHas("schedule tea")
	s.Call("GET", "/daemon/v1/lemonade/clients", "").Want(200, "schedule tea")
	chat := harness.Open(t, s.Request("POST", "/host/v1/models/lease", `{"model": "other", "priority": "interactive", "stream": true}`))
	queueHas("other")
	s.Call("POST", "/host/v1/models/lease/"+harness.Parse[string](t, first.Field("lease_id"))+"/release", "").Want(200)
	frames, err := io.ReadAll(chat.Body)
	testkit.Check(t, err)
	testkit.Equal(t, "requests ahead of the chat", server.Count("POST /chat/completions"), 0)
	lines := strings.Split(strings.TrimSpace(string(frames)), "\n")
	s.Call("POST", "/host/v1/models/lease/"+harness.Parse[client.Grant](t, lines[len(lines)-1]).LeaseID+"/release", "").Want(200)
	testkit.Equal(t, "the answer", run.Wait().Stdout, harness.ScheduledAnswer)
	s.Call("GET", "/daemon/v1/lemonade/clients", "").Want(200).WantFields("clients", "[]")
}

func TestScheduledRunThatIsCutOff(t *testing.T) {
	testkit.Slow(t)
	s, server := newScheduleHome(t)
	server.Hold(script.Answer)
	s.Must(harness.ScheduleArgs("limited", "--timeout", "1s")...)
	s.Fails(1, []string{"schedule", "run", "limited"}, "limit of 1s")
	s.AwaitSlotQueue("", 0)

	for name, end := range map[string]func(){"stopped": func() { s.Must("stop") }, "killed": func() { s.Kill(s.Record().PID) }} {
		asked := func() (times int) {
			for _, request := range server.Seen("POST /chat/completions") {
				times += strings.Count(request.Body, name)
			}
			return times
		}
		s.Must("schedule", "add", "--name", name, "--prompt", name, "--at", "+1s")
		testkit.Eventually(t, "the run has begun", func() bool { return asked() > 0 })
		end()
		s.Start()
		server.LetGo()
		testkit.Eventually(t, "it has run after all", func() bool { return scheduleRuns(s, name)[0].Outcome == "ok" })
		runs := scheduleRuns(s, name)
		testkit.Equal(t, name, fmt.Sprint(len(runs), " ", runs[1].Outcome, " ", asked()), "2 interrupted 2")
		server.Hold(script.Answer)
	}
}

func TestScheduleAsksAnAgent(t *testing.T) {
	s, _ := newScheduleHome(t)
	current, old := s.InstallAgent("gaia"), s.InstallAgent("email").Set(agentscript.Behaviour{APIVersion: "2.5"})
	run := func(id, prompt string) harness.Result {
		s.Must(harness.ScheduleArgs(id+prompt, "--agent", id, "--prompt", prompt)...)
		return s.Run("schedule", "run", id+prompt)
	}
	testkit.Equal(t, "a confirmation", run("gaia", agentscript.Confirm).Stdout, "decision: deny\n")
	testkit.Contains(t, fmt.Sprint(current.Self().Seen), `"can_answer_questions":false`)
	testkit.Equal(t, "an old agent's answer", run("email", "hi").Stdout, "you said: hi\n")
	testkit.Equal(t, "it got a newer field", strings.Contains(fmt.Sprint(old.Self().Seen), "can_answer"), false)
	testkit.Contains(t, run("gaia", agentscript.Input).Stderr, "nobody is there")
	testkit.Contains(t, run("gaia", agentscript.Fail).Stderr, "the stand-in failed")
	// The assistant takes the slot itself, so it would wait for ever on a run that held it.
	testkit.Equal(t, "the assistant's answer", run("assistant", "hi").Stdout, harness.ScheduledAnswer)
}

func TestScheduleRetriesTelegramAndHidesItsToken(t *testing.T) {
	testkit.Slow(t)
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
	s.Setenv("GAIAD_TELEGRAM_URL=" + telegram.URL)
	s.Fails(1, harness.ScheduleArgs("tea", "--sink", "telegram", "--to", "42"), "--token-stdin")
	shown := s.RunWithInput("123:SECRET\r\n", harness.ScheduleArgs("tea", "--sink", "telegram", "--to", "42", "--token-stdin", "--json")...).Stdout
	failed := s.Fails(1, []string{"schedule", "run", "tea"}, "502", "will try again")
	shown += failed.Stderr + s.Must("schedule", "show", "tea") + s.Must("schedule", "list", "--json") + s.Must("schedule", "history", "--json")
	testkit.Eventually(t, "the answer is delivered", func() bool { return scheduleRuns(s, "tea")[0].Delivery == client.DeliveryDone })
	testkit.Equal(t, "what Telegram got", got.String(), `/bot123:SECRET/sendMessage{"chat_id":"42","text":"Hello from model A."}`)
	testkit.Equal(t, "the token was shown", strings.Contains(shown+s.Log(), "SECRET"), false)
}

func TestScheduleNotifies(t *testing.T) {
	harness.OnlyOn(t, "the stand-in notifier is a shell script", "linux", "darwin")
	s, server := newScheduleHome(t)
	const answer = `-u "$(echo x)"; 'y'`
	server.Set(script.Behaviour{Reply: []string{answer}})
	program := map[string]string{"linux": "notify-send", "darwin": "osascript"}[runtime.GOOS]
	bin := filepath.Join(s.Dir, "bin")
	s.Setenv("PATH=" + bin)
	s.Fails(1, harness.ScheduleArgs("tea", "--sink", "notification"), program)
	s.Install(testkit.WriteFile(t, filepath.Join(s.Dir, "notifier"), "#!/bin/sh\nprintf '%s\\n' \"$@\" > \"$0.args\"\n"), filepath.Join(bin, program))
	s.Must(harness.ScheduleArgs("tea", "--sink", "notification")...)
	s.Must("schedule", "run", "tea")
	testkit.Contains(t, testkit.ReadFile(t, filepath.Join(bin, program+".args")), "\nGAIA schedule\n"+answer+"\n")
}

func TestScheduleList(t *testing.T) {
	s, _ := newScheduleHome(t)
	file := filepath.Join(s.Paths.Root, "schedules.toml")
	t.Run("names a misspelt header, and does not say that there are no schedules", func(t *testing.T) {
		testkit.WriteFile(t, file, "[schedule.tea]\ncron = '0 9 29 2 *'\nprompt = 'p'\n")
		list := s.Run("schedule", "list")
		testkit.Contains(t, list.Stderr, "did you mean [schedules.tea]?")
		testkit.Equal(t, "it says No schedules", strings.Contains(list.Stderr, "No schedules"), false)
	})
	t.Run("and show name a misspelt key", func(t *testing.T) {
		testkit.WriteFile(t, file, "[schedules.tea]\ncron = '0 9 29 2 *'\nprompt = 'p'\nenable = false\n")
		testkit.Contains(t, s.Run("schedule", "list").Stderr, `did you mean "enabled"?`)
		testkit.Contains(t, s.Run("schedule", "show", "tea").Stdout, `did you mean "enabled"?`)
	})
	t.Run("fails if the file cannot be read", func(t *testing.T) {
		testkit.WriteFile(t, file, "[schedules.tea\n")
		testkit.Equal(t, "its exit code", s.Run("schedule", "list").Code, 1)
		testkit.Equal(t, "its exit code with --json", s.Run("schedule", "list", "--json").Code, 1)
		testkit.Contains(t, s.Run("schedule", "list").Stderr, "schedules.toml, line 1")
	})
}

func TestScheduleNamesAShellInAnotherZone(t *testing.T) {
	harness.OnlyOn(t, "Windows takes no notice of TZ", "linux", "darwin")
	s, _ := newScheduleHome(t)
	s.Setenv("TZ=JST-9")
	added := s.Run(harness.ScheduleArgs("tea", "--cron", "0 9 29 2 *")...)
	testkit.Contains(t, added.Stdout, "09:00 JST")
	testkit.Equal(t, "a note in the same zone", strings.Contains(added.Stderr, "restart"), false)

	s.Setenv("TZ=EST5")
	for _, args := range [][]string{harness.ScheduleArgs("other"), {"schedule", "list"}, {"schedule", "show", "tea"}} {
		testkit.Contains(t, s.Run(args...).Stderr, "UTC+09:00", "UTC-05:00", "gaiad restart")
	}
	s.Must("restart")
	shown := s.Run("schedule", "show", "tea")
	testkit.Contains(t, shown.Stdout, "09:00 EST")
	testkit.Equal(t, "stderr after the restart", shown.Stderr, "")

	s.Setenv("TZ=Asia/Tokio")
	testkit.Contains(t, s.Run("schedule", "list").Stderr, "Asia/Tokio")
}

func TestScheduleNamesItsModel(t *testing.T) {
	s, server := newScheduleHome(t)
	agent := s.InstallAgent("gaia")
	t.Run("for a chat", func(t *testing.T) {
		s.Must(harness.ScheduleArgs("chat", "--model", "tiny-b", "--no-interrupt")...)
		s.Must("schedule", "run", "chat")
		testkit.Contains(t, server.Seen("POST /chat/completions")[0].Body, "tiny-b")
		testkit.Contains(t, strings.Join(strings.Fields(s.Must("schedule", "show", "chat")), " "), "model: tiny-b", "interrupt: never")
	})
	t.Run("for an agent", func(t *testing.T) {
		s.Must(harness.ScheduleArgs("agent", "--agent", "gaia", "--model", "tiny-b")...)
		s.Must("schedule", "run", "agent")
		testkit.Contains(t, fmt.Sprint(agent.Self().Seen), `"model":"tiny-b"`)
	})
	t.Run("and does not download it against the setting", func(*testing.T) {
		s.Must("config", "set", "download_on_demand", "false")
		s.Must(harness.ScheduleArgs("absent", "--model", "Qwen3-0.6B-GGUF")...)
		s.Fails(1, []string{"schedule", "run", "absent"}, "not downloaded")
	})
}

func TestScheduleDaemonIsNotNeeded(t *testing.T) {
	t.Parallel()
	harness.NewScratch(t).Fails(2, []string{"schedule", "daemon"}, "not needed", "gaiad service install")
}
