//go:build long

package dashboard

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestDashboardPage(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, email := s.InstallLemonade(harness.PinnedLemonade), s.InstallAgent("email")
	s.Start()
	s.EnsureLemonade().Want(200)
	page := s.Browse(s.DashboardLink())
	page.Shows("main", "Running, with no model loaded", "Free", "Nobody has held the slot")

	// It shows the facts of ps as they change, and every name as text.
	const hostile = `<img src=x onerror=alert(1)>"'&amp;</td><script>x()</script>`
	quoted, _ := json.Marshal(hostile)
	server.Load("tiny-a")
	s.Must(harness.ScheduleArgs(hostile)...)
	s.Call("POST", harness.ClientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":%s}`, os.Getpid(), quoted)).Want(200)
	release := s.TakeSlot(fmt.Sprintf(`{"model":%s,"name":%[1]s}`, quoted))
	waiter := s.QueueFor(`{"model":"tiny-b","name":"chat","priority":"interactive","stream":true}`)
	email.Set(agentscript.Behaviour{ExitAtStart: hostile}).TryEnsure("").Want(502)
	page.Shows("#lemonade", "tiny-a", "MiB", "Held by", hostile)
	page.Shows("#slot", hostile+" has it", "chat", "tiny-b", "interactive")
	page.Shows("#agents", "email", "failed")
	page.Choose("#source", "agent:email")
	for _, part := range []string{"#problems", "#timeline", "#apps", "#schedules", "#events", "#log"} {
		page.Shows(part, hostile)
	}
	testkit.Equal(t, "elements that a name made", page.Eval(`document.querySelectorAll("main img, main script").length`), "0")
	testkit.Equal(t, "the title", page.Eval("document.title"), "(1) gaiad")
	page.Click("#routine")
	page.Shows("#events", "took the slot")
	for _, width := range []int64{360, 1200} {
		page.Do(chromedp.EmulateViewport(width, 900))
		testkit.Equal(t, "it scrolls sideways", page.Eval("document.documentElement.scrollWidth > innerWidth"), "false")
	}
	testkit.Check(t, waiter.Body.Close())
	s.AwaitSlotQueue(hostile, 0)
	release()

	// The buttons, by mouse.
	email.Set(agentscript.Behaviour{})
	page.Shows("#slot", "Free") // until then, the buttons below may move
	page.ClickAt(page.PointAt(`#agents [aria-label$="tart email"]`), 1)
	email.Await(client.AgentRunning)
	run := email.Query(agentscript.Hold)
	run.Until("so far")
	page.ClickAt(page.PointAt(`[aria-label^="Cancel run"]`), 1)
	testkit.Equal(t, "the end of the run", run.Last().Type, "error")
	server.BeginAnswer()
	page.Shows("#lemonade", "working")
	page.Press("Unload all models")
	page.Shows("#toast", "busy with a request to tiny-a")
	server.LetGo()
	page.Shows("#lemonade .badge", "loaded")
	page.Press("Unload all models")
	page.Shows("#events", "unloaded tiny-a: someone asked for that on the dashboard")
	testkit.Equal(t, "models", len(server.Loaded()), 0)

	// By keyboard, with the focus outlasting a refresh.
	focused := func() string { return page.Eval("document.activeElement.ariaLabel ?? document.activeElement.id") }
	page.Do(chromedp.Reload())
	page.Shows("#agents", "running")
	var order []string
	for range 20 {
		page.Do(chromedp.KeyEvent(kb.Tab))
		order = append(order, focused())
	}
	testkit.Equal(t, "the order of Tab", strings.Join(order, ", "), "Unload all models, Load tiny-a, Keep tiny-a, Unload tiny-a, Load tiny-b, Keep tiny-b, Unload tiny-b, "+
		"Pause for an hour gaiad, Pause gaiad, "+
		"Time shown, Start assistant, Stop assistant, Restart email, Stop email, Run now "+hostile+", Pause "+hostile+", routine, events, Whose log, log")
	before := email.Ensure().PID
	page.Do(chromedp.Focus(chromedp.CSS(`[aria-label="Restart email"]`)), chromedp.KeyEvent(kb.Enter))
	page.Shows("#toast", "email is running")
	testkit.Equal(t, "the agent is a new process", *email.Entry().PID != *before, true)
	page.AwaitRefresh()
	page.Do(chromedp.KeyEvent(kb.Tab))
	testkit.Equal(t, "the focus", focused()+" "+page.Eval("getComputedStyle(document.activeElement).outlineStyle"), "Stop email solid")
	page.Do(chromedp.KeyEvent(" "))
	email.Await(client.AgentStopped)

	for scheme, isLight := range map[string]bool{"light": true, "dark": false} {
		page.Prefer(scheme)
		green := func(property string) int {
			level, err := strconv.Atoi(page.Eval(`getComputedStyle(document.body).%s.split(", ")[1]`, property))
			testkit.Check(t, err)
			return level
		}
		testkit.Equal(t, "the page is light in "+scheme, green("backgroundColor") > 128, isLight)
		testkit.Equal(t, "the text is dark in "+scheme, green("color") < 128, isLight)
	}
}

func TestDashboardExternalServer(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server, running := s.RunLemond(harness.Standin(t, "lemond"), "", t.TempDir())
	s.Setenv("LEMONADE_BASE_URL=" + server.BaseURL)
	s.Start()
	page := s.Browse(s.DashboardLink())
	page.Shows("#lemonade .headline", "External server", "up")
	page.Shows("#lemonade", server.BaseURL, "tiny-a", "tiny-b")
	page.Press("Load tiny-b")
	page.Shows(`[data-key="model tiny-b"]`, "loaded", "context of")

	s.Kill(running.Process.PID)
	page.Shows("#lemonade .headline", "down")
	page.Shows("#problems", "the external server does not work", "Start it")
}

func TestDashboardThirtySchedules(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	var names []string
	for i := range 30 {
		names = append(names, fmt.Sprintf("job-%02d", i))
		s.Call("POST", "/host/v1/schedules", fmt.Sprintf(`{"name":%q,"cron":"0 0 29 2 *","prompt":"Suggest a tea."}`, names[i])).Want(201)
	}
	s.Must("schedule", "run", "job-03")
	s.Must("schedule", "pause", "job-17")
	server.Set(script.Behaviour{Fault: script.Overflow})
	s.Fails(1, []string{"schedule", "run", "job-29"})

	page := s.Browse(s.DashboardLink())
	page.Shows("#schedules", names...)
	page.Shows(`[data-key="job-03"]`, "ok", "ago", "next")
	page.Shows(`[data-key="job-17"]`, "paused", "Resume")
	page.Shows(`[data-key="job-29"]`, "failed", "exceeds the available context size")
	page.Shows("#problems", "job-29", "exceeds the available context size")

	server.Set(script.Behaviour{})
	page.Press("Run now job-29") // the banner's
	page.Shows(`[data-key="job-29"] .badge`, "ok")
	testkit.Contains(t, page.Eval(`[...document.querySelectorAll('[data-key="job-29"] .mark')].map((mark) => mark.title)`), "failed, ", "context size", ": ok")
	testkit.Equal(t, "the title", page.Eval("document.title"), "gaiad")
}

func TestDashboardModels(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	page := s.Browse(s.DashboardLink())
	page.Shows(`[data-key="model tiny-b"]`, "downloaded")
	server.Load("tiny-a")
	page.Shows(`[data-key="model tiny-a"]`, "loaded", "context of", "unloads in 1")

	server.Hold(script.Health)
	page.Shows("#lemonade .headline", "Busy")
	page.Shows(`[data-key="model tiny-a"]`, "loaded")

	server.Hold(script.Pull)
	pull := s.Begin(s.Command("models", "pull", "Qwen3-0.6B-GGUF"))
	page.Shows(`[data-key^="download"]`, "Qwen3-0.6B-GGUF", "downloading", "MiB of")
	server.LetGo()
	pull.Wait()
	page.Shows(`[data-key="model Qwen3-0.6B-GGUF"]`, "downloaded")

	s.Must("lemonade", "stop")
	page.Shows("#lemonade", "Stopped", "tiny-a", "tiny-b")
}

func TestDashboardLogPane(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	email := s.InstallAgent("email")
	s.Start()
	email.Set(agentscript.Behaviour{ExitAtStart: "Traceback\n  File mail.py\nValueError: no inbox"})
	page := s.Browse(s.DashboardLink())
	page.Press("Start email")
	page.Shows("#toast", "email")
	toast := page.Eval(`document.querySelector("#toast").textContent`)
	testkit.Equal(t, "the toast quotes the log: "+toast, strings.Contains(toast, "Traceback") || strings.Contains(toast, "\n"), false)

	page.Press("Show the log of email")
	page.Shows("#log", "File mail.py")
	s.AddOwn("calendar")
	page.Shows("#agents", "calendar")
	testkit.Equal(t, "whose log, after an agent was added", page.Eval(`document.querySelector("#source").value`), "agent:email")

	email.Set(agentscript.Behaviour{})
	page.ClickAt(page.PointAt(`#problems [aria-label$="tart email"]`), 1)
	email.Await(client.AgentRunning)
	page.Shows("#log", "File mail.py", "started again")
}

// TestDashboardLongNames also has a backtick in each name that may have one.
func TestDashboardLongNames(t *testing.T) {
	t.Parallel()
	long := strings.Repeat("meeting_notes_", 4)
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Models: []script.Model{{ID: long, Labels: []string{"chat"}, Downloaded: true}}})
	agent := s.InstallAgent("meeting_notes_summarizer").Set(agentscript.Behaviour{Service: "gaia-agent-meeting_notes_summarizer"})
	s.Start()
	s.EnsureLemonade().Want(200)
	server.Load(long)
	s.Must(harness.ScheduleArgs("a`b`"+long, "--model", "x"+long)...)
	s.Run("schedule", "run", "a`b`"+long)
	s.Call("POST", harness.ClientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":"it`+"`"+`s %s"}`, os.Getpid(), long)).Want(200)
	s.TakeSlot(fmt.Sprintf(`{"model":%q,"name":%[1]q}`, long))
	agent.Ensure()
	agent.Query(agentscript.Hold).Until("so far")

	page := s.Browse(s.DashboardLink())
	page.Shows("#lemonade", "Held by", "it`s "+long)
	page.Shows("#problems", "a`b`"+long)
	page.Shows("#runs", "meeting_notes_summarizer")
	testkit.Equal(t, "names set as code", page.Eval(`[...document.querySelectorAll("code")].map((e) => e.textContent).filter((text) => !/^gaiad /.test(text))`), "")
	for _, width := range []int64{1000, 380} {
		page.Do(chromedp.EmulateViewport(width, 900))
		testkit.Equal(t, "it scrolls sideways", page.Eval("document.documentElement.scrollWidth > innerWidth"), "false")
		testkit.Equal(t, "what leaves its card", page.Eval(`[...document.querySelectorAll("main :is(button, select, p, .badge)")].filter((e) => {
			const box = e.getBoundingClientRect(), card = e.closest("section, #problems").getBoundingClientRect();
			return e.checkVisibility() && (box.left < card.left || box.right > card.right || e.scrollWidth > Math.ceil(box.width) + 1);
		}).map((e) => e.textContent)`), "")
		savePicture(t, page, fmt.Sprint("long-names-", width))
	}
}

func TestDashboardSharing(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{Slots: 4})
	editor, batch := s.EnableOpenAI(), s.NewOpenAIApp("batch", "--priority", "background")
	server.Hold(script.Answer)
	answer := harness.Open(t, harness.NewRequest(t, "POST", editor.URL+"/v1/chat/completions", editor.Key,
		`{"model":"tiny-a","messages":[],"stream":true,"stream_options":{"include_usage":true}}`))
	page := s.Browse(s.DashboardLink())
	page.Shows("#slot", "has it", "tiny-a")
	server.LetGo()
	harness.RestOf(t, answer)
	page.Shows("#usage", "tokens/s", "tiny-a", "requests: 1", "25 tokens in, 5 out")

	server.Hold(script.Answer)
	batch.BeginChat("tiny-a")
	batch.BeginChat("tiny-a")
	page.Shows("#slot", "2 share it")
	testkit.Equal(t, "the tracks of batch", page.Eval(`document.querySelectorAll('[title="batch"] + * .track').length`), "2")

	s.TakeSlot(`{"model":"tiny-b","priority":"interactive","name":"gaia"}`)
	page.Shows("#slot", "gaia has it", "a plain lease is in the way", "interruptions: 1")
	testkit.Contains(t, page.Eval(`[...document.querySelectorAll('[title="batch"] + * [role="img"]')].map((bar) => bar.title)`), "interrupted by gaia", "waiting for")
	server.LetGo()
}
