//go:build long

package dashboard

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/input"
	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const rowA, rowB = `[data-key="model tiny-a"]`, `[data-key="model tiny-b"]`

func TestDashboardFollowsTheModels(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	s.Must("lemonade", "stop")
	page := s.Browse(s.DashboardLink())
	page.Shows("#lemonade", "Stopped", "tiny-a", "tiny-b", "Load", "Keep")
	testkit.Equal(t, "starts", server.Count(script.Started), 1)

	server.Hold(script.Load)
	page.Press("Keep tiny-a")
	page.Shows(rowA+" .badge", "loading")
	page.Shows("#lemonade .headline", "Loading tiny-a")
	server.LetGo()
	page.Shows(rowA+" .badge", "loaded", "kept")

	page.Press("Keep tiny-b")
	page.Shows("#toast", "tiny-b is loaded", "took the place of tiny-a")
	page.Shows(rowA, "kept", "not loaded")
	page.Shows("#events", "tiny-a was unloaded to make room for tiny-b")

	// What waits for its turn outlasts a reload.
	reloadWhileWaiting := func(button, row, badge string) {
		release := s.TakeSlot(`{"model":"tiny-b","name":"gaia"}`)
		page.Press(button)
		page.Shows("#slot", "waiting")
		page.Do(chromedp.Reload())
		page.AwaitRefresh()
		page.Shows(row+" .badge", badge)
		testkit.Equal(t, button+" is off", page.Eval(`document.querySelector('[aria-label=%q]').ariaDisabled`, button), "true")
		release()
	}
	s.Must("models", "unload", "tiny-a")
	reloadWhileWaiting("Unload tiny-b", rowB, "waiting to unload")
	page.Shows("#lemonade", "no model loaded")
	reloadWhileWaiting("Keep tiny-a", rowA, "waiting to load")
	page.Shows(rowA+" .badge", "loaded", "kept")

	page.Press("Unload all models")
	page.Shows("#lemonade", "no model loaded")
	s.TakeSlot(`{"model":"extra.tiny-b","name":"gaia"}`)
	page.Shows("#slot", "gaia has it")
	legend := page.Eval(`[...document.querySelectorAll(".legend :has(> .dot)")].map((e) => e.innerText).sort()`)
	testkit.Equal(t, "the legend", legend, "tiny-a,tiny-b")
	testkit.Equal(t, "a name has extra.", strings.Contains(page.Eval(`document.querySelector("#slot").innerText`), "extra."), false)
}

func TestDashboardWhileHealthIsBlocked(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	page := s.Browse(s.DashboardLink())
	page.Choose("#source", "lemonade")
	server.Hold(script.Health)
	page.Shows("#lemonade .headline", "Busy")
	before := server.Count("GET /health")
	page.AwaitRefresh()
	s.Must("ps")
	testkit.Equal(t, "further health calls", server.Count("GET /health")-before, 0)
	server.LetGo()
	page.Shows("#lemonade .headline", "Running")
}

func TestDashboardKeepsWhatIsBeingRead(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	grow := func(word string) {
		log, err := os.OpenFile(s.Paths.Log(), os.O_WRONLY|os.O_APPEND, 0)
		testkit.Check(t, err)
		defer log.Close()
		for i := range 500 { // more than the pane is sent, so that its first line changes
			fmt.Fprintln(log, word, i, strings.Repeat(".", 40))
		}
	}
	grow("first")
	page := s.Browse(s.DashboardLink())
	page.Shows("#log", "first 499")

	page.Eval(`((at) => getSelection().setBaseAndExtent(log.firstChild, at, log.firstChild, at + 9))(log.textContent.indexOf("first 499"))`)
	grow("second")
	page.AwaitRefresh()
	testkit.Equal(t, "the selection", page.Eval("getSelection()"), "first 499")
	page.Shows("#paused", "paused")
	page.Eval("getSelection().empty()")
	page.Shows("#log", "second 499")

	const inView = `log.scrollTop + " " + log.innerText.split("\n")[50]`
	page.Eval("log.scrollTop = 900")
	before := page.Eval(inView)
	grow("third")
	page.AwaitRefresh()
	testkit.Equal(t, "what is in view", page.Eval(inView), before)
	page.Eval("log.scrollTop = log.scrollHeight")
	page.Shows("#log", "third 499")

	page.Eval(`getSelection().selectAllChildren(document.querySelector("#events li span"))`)
	before = page.Eval("getSelection()")
	s.Must(harness.ScheduleArgs("tea")...)
	page.Shows("#events", "tea")
	testkit.Equal(t, "the selected event", page.Eval("getSelection()"), before)

	for _, scheme := range []string{"light", "dark"} {
		page.Prefer(scheme)
		testkit.Equal(t, "badges with a contrast below 4.5 in "+scheme, page.Eval(faintBadges), "")
	}

	s.Must("stop")
	page.Shows("#notice", "not answering")
	page.Do(chromedp.EmulateViewport(1200, 400))
	page.Eval("scrollTo(0, document.body.scrollHeight)")
	testkit.Equal(t, "the notice is in view", page.Eval("scrollY > 0 && notice.getBoundingClientRect().top >= 0"), "true")
}

// faintBadges measures a badge of each tone on the page and on a card, as WCAG does.
const faintBadges = `["", "good", "busy", "bad"].flatMap((tone) => [document.body, document.querySelector("section")].flatMap((ground) => {
	const badge = ground.appendChild(Object.assign(document.createElement("span"), {className: "badge " + tone}));
	const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
	const paint = (colour) => {
		canvas.fillStyle = colour;
		canvas.fillRect(0, 0, 1, 1);
		const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((c) => (c <= 10 ? c / 3294.6 : ((c / 255 + 0.055) / 1.055) ** 2.4));
		return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
	};
	paint(getComputedStyle(ground).backgroundColor);
	const ratio = paint(getComputedStyle(badge).backgroundColor) / paint(getComputedStyle(badge).color);
	badge.remove();
	return Math.max(ratio, 1 / ratio) < 4.5 ? [tone + " " + ratio] : [];
}))`

func TestDashboardRestart(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Start()
	notes := s.AddOwn("notes")
	notes.Ensure()
	page := s.Browse(s.DashboardLink())

	const restart = `[aria-label="Restart notes"]`
	page.PointAt(restart)
	page.Do(chromedp.Focus(chromedp.CSS(restart)), chromedp.KeyEvent(kb.Enter))
	page.Shows("#toast", "notes is running")
	page.PointAt(restart)
	_, err := chromedp.Call(page.Ctx, input.DispatchKeyEvent, input.DispatchKeyEventParams{
		Type: "keyDown", Key: "Enter", Code: "Enter", Text: "\r", WindowsVirtualKeyCode: 13, AutoRepeat: new(true),
	})
	testkit.Check(t, err)
	page.AwaitRefresh()
	testkit.Equal(t, "the requests of a key that is held", page.Posts(), "session\nagents/notes/restart\n")

	run := notes.Query(agentscript.Hold)
	run.Until("so far")
	page.ClickAt(page.PointAt(`[aria-label^="Cancel run"]`), 1)
	page.Shows("#runs .gone", "notes")

	healthy := *notes.Ensure().PID
	testkit.WriteFile(t, s.Paths.InHost(filepath.Join("agents.d", "notes.toml")), "command = [")
	page.Press("Restart notes")
	page.Shows("#toast", "notes.toml", "left running")
	testkit.Equal(t, "the agent", notes.Entry().Condition, client.AgentRunning)
	testkit.Equal(t, "its process", *notes.Entry().PID, healthy)

	page.PointAt(`[aria-label="Stop notes"]`)
	s.Must("stop-agent", "notes")
	page.Shows("#agents .gone", "notes")
	testkit.Equal(t, "a departed row", page.Eval(`document.querySelector("#agents .gone .about").innerText.trim()`), "notes")
}

func TestDashboardScheduleFacts(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	entry := func(name, cron, more string) string {
		return fmt.Sprintf("[schedules.%s]\ncron = %q\nprompt = \"Suggest a tea.\"\n%s\n", name, cron, more)
	}
	entries := []string{entry("gaias", "0 0 29 2 *", `last_run = "2020-02-29T12:00:00+00:00"`), entry("impossible", "0 0 30 2 *", "")}
	for i := range 200 {
		entries = append(entries, entry(fmt.Sprintf("job-%03d", i), "0 0 29 2 *", ""))
	}
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "schedules.toml"), strings.Join(entries, ""))
	inbox := filepath.Join(s.Dir, "inbox")
	s.Must(harness.ScheduleArgs("zebra", "--sink", "file:"+filepath.Join(inbox, "answers.md"))...)
	testkit.Check(t, os.RemoveAll(inbox))
	testkit.WriteFile(t, inbox, "not a folder")
	page := s.Browse(s.DashboardLink())
	page.Shows(`[data-key="gaias"]`, "last", "ago", page.Eval(`new Date(%q).getFullYear()`, leapDay(s)))
	page.Shows(`[data-key="impossible"]`, "never fires")

	s.Run("schedule", "run", "zebra")
	page.Shows("#problems", `the answer of schedule "zebra" has not been delivered`, "gaiad schedule history")
	page.Shows(`[data-key="zebra"]`, "undelivered")

	server.Hold(script.Answer)
	page.Press("Run now gaias")
	page.Shows("#runs", "gaias", "tiny-a")
	testkit.Contains(t, s.Must("runs"), "gaias")
	page.ClickAt(page.PointAt(`[aria-label^="Cancel run"]`), 1)
	page.Shows(`[data-key="gaias"]`, "cancelled")
	server.LetGo()

	page.Choose("#first", "200")
	page.Shows("#schedules", "job-199")
}

func leapDay(s *harness.Scratch) string {
	return harness.Parse[client.Schedule](s.T, s.Must("schedule", "show", "gaias", "--json")).NextRuns[0].Format("2006-01-02")
}
