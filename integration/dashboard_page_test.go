package integration

import (
	"encoding/json"
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/chromedp/chromedp/kb"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestDashboardPageSignsIn(t *testing.T) {
	t.Parallel()
	onlyOn(t, "it stands in for xdg-open", "linux")
	s := newScratch(t)
	record := s.start()
	opener := testkit.WriteFile(t, filepath.Join(s.dir, "bin", "xdg-open"), "#!/bin/sh\nprintf %s \"$*\" >opening && mv opening \"$HOME/opened\"\n")
	testkit.Check(t, os.Chmod(opener, 0o700))
	s.setenv("DISPLAY=:none", "PATH="+filepath.Dir(opener)+":"+s.getenv("PATH"))
	printed := s.runAtTerminal("", "", "dashboard").stdout
	testkit.Contains(t, printed, "Opening it in your browser")
	opened := filepath.Join(s.paths.User, "opened")
	testkit.Eventually(t, "the opener has run", func() bool { return testkit.Exists(opened) })
	doorway := testkit.ReadFile(t, opened)
	private, err := safefile.IsPrivate(doorway)
	testkit.Check(t, err)
	testkit.Equal(t, "the opener's whole command line is a private file", private, true)

	page := s.browse((&url.URL{Scheme: "file", Path: doorway}).String())
	page.awaitRefresh()
	page.shows("header", "live", fmt.Sprint("pid ", record.PID))
	testkit.Equal(t, "the address and cookies", page.eval("location.href + document.cookie"), record.URL()+dashboardRoute)
	page.do(chromedp.Reload())
	page.shows("main", "Not installed", "gaiad init", "Free", "assistant")

	second := s.openTab(page.ctx, strings.Fields(printed)[0])
	second.shows("#notice", "has been used", "gaiad dashboard")
	second.do(chromedp.Reload())
	second.shows("#notice", "not signed in")
	testkit.Equal(t, "the facts are hidden", second.eval(`document.querySelector("main").hidden`), "true")
	second.eval("location.href = %q", s.dashboardLink())
	second.shows("#pulse", "live")
	s.must("stop")
	second.shows("#notice", "gaiad is not answering")
}

func TestDashboardPage(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server, email := s.installLemonade(pinnedLemonade), s.installAgent("email")
	s.start()
	s.ensureLemonade().want(200)
	page := s.browse(s.dashboardLink())
	page.shows("main", "Running, with no model loaded", "Free", "Nobody has held the slot")

	// It shows the facts of ps as they change, and every name as text.
	const hostile = `<img src=x onerror=alert(1)>"'&amp;</td><script>x()</script>`
	quoted, _ := json.Marshal(hostile)
	server.load("tiny-a")
	s.must(scheduleArgs(hostile)...)
	s.call("POST", clientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":%s}`, os.Getpid(), quoted)).want(200)
	release := s.takeSlot(fmt.Sprintf(`{"model":%s,"name":%[1]s}`, quoted))
	waiter := s.queueFor(`{"model":"tiny-b","name":"chat","priority":"interactive","stream":true}`)
	email.set(agentscript.Behaviour{ExitAtStart: hostile}).tryEnsure("").want(502)
	page.shows("#lemonade", "tiny-a", "MiB", "Held by", hostile)
	page.shows("#slot", hostile+" has it", "chat", "tiny-b", "interactive")
	page.shows("#agents", "email", "failed")
	page.choose("#source", "agent:email")
	for _, part := range []string{"#problems", "#timeline", "#apps", "#schedules", "#events", "#log"} {
		page.shows(part, hostile)
	}
	testkit.Equal(t, "elements that a name made", page.eval(`document.querySelectorAll("main img, main script").length`), "0")
	testkit.Equal(t, "the title", page.eval("document.title"), "(1) gaiad")
	page.click("#routine")
	page.shows("#events", "took the slot")
	for _, width := range []int64{360, 1200} {
		page.do(chromedp.EmulateViewport(width, 900))
		testkit.Equal(t, "it scrolls sideways", page.eval("document.documentElement.scrollWidth > innerWidth"), "false")
	}
	testkit.Check(t, waiter.body.Close())
	s.awaitSlotQueue(hostile, 0)
	release()

	// The buttons, by mouse.
	email.set(agentscript.Behaviour{})
	page.click(`[aria-label$="tart email"]`)
	email.await(client.AgentRunning)
	run := email.query(agentscript.Hold)
	run.until("so far")
	page.click(`[aria-label^="Cancel run"]`)
	testkit.Equal(t, "the end of the run", run.last().Type, "error")
	server.beginAnswer()
	page.shows("#lemonade", "working")
	page.click("#unload")
	page.shows("#toast", "busy with a request to tiny-a")
	server.letGo()
	page.shows("#lemonade", "idle")
	page.click("#unload")
	page.shows("#events", "unloaded tiny-a: someone asked for that on the dashboard")
	testkit.Equal(t, "models", len(server.loaded()), 0)

	// By keyboard, with the focus outlasting a refresh.
	focused := func() string { return page.eval("document.activeElement.ariaLabel ?? document.activeElement.id") }
	page.do(chromedp.Reload())
	page.shows("#agents", "running")
	var order []string
	for range 10 {
		page.do(chromedp.KeyEvent(kb.Tab))
		order = append(order, focused())
	}
	testkit.Equal(t, "the order of Tab", strings.Join(order, ", "), "unload, Time shown, Start assistant, Stop assistant, Restart email, Stop email, routine, events, Whose log, log")
	before := email.ensure().PID
	page.do(chromedp.Focus(chromedp.CSS(`[aria-label="Restart email"]`)), chromedp.KeyEvent(kb.Enter))
	page.shows("#toast", "email is running")
	testkit.Equal(t, "the agent is a new process", *email.entry().PID != *before, true)
	page.awaitRefresh()
	page.do(chromedp.KeyEvent(kb.Tab))
	testkit.Equal(t, "the focus", focused()+" "+page.eval("getComputedStyle(document.activeElement).outlineStyle"), "Stop email solid")
	page.do(chromedp.KeyEvent(" "))
	email.await(client.AgentStopped)

	for scheme, isLight := range map[string]bool{"light": true, "dark": false} {
		page.prefer(scheme)
		green := func(property string) int {
			level, err := strconv.Atoi(page.eval(`getComputedStyle(document.body).%s.split(", ")[1]`, property))
			testkit.Check(t, err)
			return level
		}
		testkit.Equal(t, "the page is light in "+scheme, green("backgroundColor") > 128, isLight)
		testkit.Equal(t, "the text is dark in "+scheme, green("color") < 128, isLight)
	}
}

// The idle stop takes a real minute, so it is set going before the parallel tests, and read among them.
func TestWatchingKeepsNothingAlive(t *testing.T) {
	if testing.Short() {
		t.Skip("it takes a minute")
	}
	s, server := runningLemonade(t, script.Behaviour{})
	page := s.browse(s.dashboardLink())
	watcher := s.begin(s.command("ps", "--watch"))
	s.begin(s.command("events", "--follow"))
	lease := s.takeLease("app", os.Getpid())
	model := s.process(server.load("tiny-a"))
	page.shows("#lemonade", "tiny-a")
	page.choose("#source", "lemonade")
	s.releaseLease(lease)
	page.shows("#events", "unloaded tiny-a: the last app closed")
	testkit.Equal(t, "the model's process lives", model.Alive(), false)

	model, lemonade := s.process(server.load("tiny-b")), s.process(server.state().PID)
	s.must("config", "set", "lemonade_idle_timeout_minutes", "1")
	page.shows("#lemonade", "tiny-b", "frees its memory in")
	t.Parallel()
	for range 3 {
		if s.metrics(); lemonade.EndsWithin(testkit.Patience) {
			break
		}
	}
	page.shows("#events", "nothing used it for 1m")
	page.awaitRefresh()
	page.shows("#lemonade", "Stopped")
	watcher.awaitOutput("stopped", 1)
	testkit.Equal(t, "Lemonade or its model lives", lemonade.Alive() || model.Alive(), false)
	testkit.Equal(t, "starts", server.count(script.Started), 1)
}
