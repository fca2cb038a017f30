package dashboard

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
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestDashboardPageSignsIn(t *testing.T) {
	t.Parallel()
	harness.OnlyOn(t, "it stands in for xdg-open", "linux")
	s := harness.NewScratch(t)
	record := s.Start()
	opener := testkit.WriteFile(t, filepath.Join(s.Dir, "bin", "xdg-open"), "#!/bin/sh\nprintf %s \"$*\" >opening && mv opening \"$HOME/opened\"\n")
	testkit.Check(t, os.Chmod(opener, 0o700))
	s.Setenv("DISPLAY=:none", "PATH="+filepath.Dir(opener)+":"+s.Getenv("PATH"))
	printed := s.RunAtTerminal("", "", "dashboard").Stdout
	testkit.Contains(t, printed, "Opening it in your browser")
	opened := filepath.Join(s.Paths.User, "opened")
	testkit.Eventually(t, "the opener has run", func() bool { return testkit.Exists(opened) })
	doorway := testkit.ReadFile(t, opened)
	private, err := safefile.IsPrivate(doorway)
	testkit.Check(t, err)
	testkit.Equal(t, "the opener's whole command line is a private file", private, true)

	page := s.Browse((&url.URL{Scheme: "file", Path: doorway}).String())
	page.AwaitRefresh()
	page.Shows("header", "live", fmt.Sprint("pid ", record.PID))
	testkit.Equal(t, "the address and cookies", page.Eval("location.href + document.cookie"), record.URL()+harness.DashboardRoute)
	page.Do(chromedp.Reload())
	page.Shows("main", "Not installed", "gaiad init", "Free", "assistant")

	second := s.OpenTab(page.Ctx, strings.Fields(printed)[0])
	second.Shows("#notice", "has been used", "gaiad dashboard")
	second.Do(chromedp.Reload())
	second.Shows("#notice", "not signed in")
	testkit.Equal(t, "the facts are hidden", second.Eval(`document.querySelector("main").hidden`), "true")
	second.Eval("location.href = %q", s.DashboardLink())
	second.Shows("#pulse", "live")
	s.Must("stop")
	second.Shows("#notice", "gaiad is not answering")
}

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
	page.Click(`[aria-label$="tart email"]`)
	email.Await(client.AgentRunning)
	run := email.Query(agentscript.Hold)
	run.Until("so far")
	page.Click(`[aria-label^="Cancel run"]`)
	testkit.Equal(t, "the end of the run", run.Last().Type, "error")
	server.BeginAnswer()
	page.Shows("#lemonade", "working")
	page.Click("#unload")
	page.Shows("#toast", "busy with a request to tiny-a")
	server.LetGo()
	page.Shows("#lemonade", "idle")
	page.Click("#unload")
	page.Shows("#events", "unloaded tiny-a: someone asked for that on the dashboard")
	testkit.Equal(t, "models", len(server.Loaded()), 0)

	// By keyboard, with the focus outlasting a refresh.
	focused := func() string { return page.Eval("document.activeElement.ariaLabel ?? document.activeElement.id") }
	page.Do(chromedp.Reload())
	page.Shows("#agents", "running")
	var order []string
	for range 10 {
		page.Do(chromedp.KeyEvent(kb.Tab))
		order = append(order, focused())
	}
	testkit.Equal(t, "the order of Tab", strings.Join(order, ", "), "unload, Time shown, Start assistant, Stop assistant, Restart email, Stop email, routine, events, Whose log, log")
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
