//go:build long

package dashboard

import (
	"fmt"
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

// doubleClick lets the first click have its effect, and the page draw that and whatever else changeRows does, before the second.
func doubleClick(t *testing.T, page *harness.Tab, selector, route string, changeRows func()) {
	t.Helper()
	at, before := page.PointAt(selector), page.Posts()
	page.Eval(`window.aimedAt = document.elementFromPoint(%f, %f)`, at.X, at.Y)
	page.ClickAt(at, 1)
	changeRows()
	page.AwaitRefresh()
	testkit.Equal(t, selector+" is still under the pointer, with the focus",
		page.Eval(`[document.elementFromPoint(%f, %f), document.activeElement].map((e) => e === aimedAt)`, at.X, at.Y), "true,true")
	page.ClickAt(at, 2)
	page.AwaitRefresh()
	testkit.Equal(t, "the requests of "+selector, strings.TrimPrefix(page.Posts(), before), route+"\n")
}

func TestDashboardDoubleClickOnAgents(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	email, gaia := s.InstallAgent("email"), s.InstallAgent("gaia")
	s.Start()
	healthy := *gaia.Ensure().PID
	email.Set(agentscript.Behaviour{ExitAtStart: "no inbox"}).TryEnsure("").Want(502)
	page := s.Browse(s.DashboardLink())
	page.Shows("#problems", "email")

	doubleClick(t, page, `#agents [aria-label="Stop email"]`, "agents/email/stop", func() { email.Await(client.AgentStopped) }) // its banner goes

	email.TryEnsure("").Want(502)
	page.Shows("#problems", "email")
	email.Set(agentscript.Behaviour{})
	doubleClick(t, page, `#problems [aria-label$="tart email"]`, "agents/email/restart", func() { email.Await(client.AgentRunning) })
	doubleClick(t, page, `#agents [aria-label="Restart email"]`, "agents/email/restart", func() {
		s.AddOwn("calendar") // a row above it
		page.Shows("#toast", "email is running")
	})
	doubleClick(t, page, `[aria-label="Start assistant"]`, "agents/assistant/restart", func() { s.Agent("assistant").Await(client.AgentRunning) })
	testkit.Equal(t, "the other agent's process", *gaia.Entry().PID, healthy)

	var runs []*harness.EventStream
	for range 3 {
		runs = append(runs, gaia.Query(agentscript.Hold))
		runs[len(runs)-1].Until("so far")
	}
	listed := func() []client.Run { return harness.Parse[client.Runs](t, s.Must("runs", "--json")).Runs }
	was := listed()
	page.Shows("#runs", was[2].ID)
	doubleClick(t, page, fmt.Sprintf(`[aria-label="Cancel run %s"]`, was[1].ID), "runs/"+was[1].ID+"/cancel", func() {
		testkit.Equal(t, "the end of the run", runs[1].Last().Type, "error")
		s.Must("cancel", was[0].ID)
	})
	testkit.Equal(t, "the run that is left", listed()[0].ID, was[2].ID)
}

func TestDashboardDoubleClickOnProblems(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	email, gaia := s.InstallAgent("email"), s.InstallAgent("gaia")
	crash := func(agent *harness.Agent) {
		agent.Set(agentscript.Behaviour{ExitAtStart: "no inbox"}).TryEnsure("").Want(502)
	}
	crash(gaia)
	page := s.Browse(s.DashboardLink())

	// This button scrolls to the log, so the second click lands on something else.
	at, before := page.PointAt(`[aria-label="Show the log of gaia"]`), page.Posts()
	page.ClickAt(at, 1)
	crash(email)
	page.AwaitRefresh()
	page.ClickAt(at, 2)
	page.AwaitRefresh()
	testkit.Equal(t, "requests", page.Posts(), before)
	page.Shows("#log", "no inbox")
	testkit.Equal(t, "whose log", page.Eval(`document.querySelector("#source").value`), "agent:gaia")
	s.Must("stop-agent", "gaia")
	s.Must("stop-agent", "email")

	server.Set(script.Behaviour{Fault: script.Overflow})
	for _, name := range []string{"tea", "walk"} {
		s.Must(harness.ScheduleArgs(name)...)
		s.Fails(1, []string{"schedule", "run", name})
	}
	server.Set(script.Behaviour{})
	page.Shows("#problems", "tea", "walk")
	doubleClick(t, page, `#problems [aria-label="Run now tea"]`, "schedules/run", func() { page.Shows(`[data-key="tea"] .badge`, "ok") })
	testkit.Equal(t, "answers", server.Count(script.Answered), 1)

	healthy := *gaia.Set(agentscript.Behaviour{}).Ensure().PID
	token := email.Set(agentscript.Behaviour{}).Ensure().Token
	harness.Send(t, harness.NewRequest(t, "POST", s.Record().URL()+harness.LeasePath, token, `{"model":"tiny-a"}`)).Want(200)
	waiter := s.QueueFor(`{"model":"tiny-a","stream":true}`)
	page.Shows("#problems", "email may be stuck")
	doubleClick(t, page, `#problems [aria-label="Stop email"]`, "agents/email/stop", func() { waiter.Until("lease_id") })
	email.Await(client.AgentStopped)
	testkit.Equal(t, "the other agent's process", *gaia.Entry().PID, healthy)
}

func TestDashboardDoubleClickOnModels(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	page := s.Browse(s.DashboardLink())
	const row = `[data-key="model tiny-b"]`
	doubleClick(t, page, `[aria-label="Load tiny-b"]`, "models/load", func() { page.Shows(row, "loaded", "context of") })
	doubleClick(t, page, `[aria-label="Keep tiny-b"]`, "models/keep", func() { page.Shows(row, "kept") })
	doubleClick(t, page, `[aria-label="Unload tiny-b"]`, "models/unload", func() { page.Shows(row, "downloaded") })
	testkit.Equal(t, "a model is kept", strings.Contains(s.Must("models", "list"), "kept"), false)
	server.Load("tiny-a")
	doubleClick(t, page, `[aria-label="Unload all models"]`, "unload", func() { page.Shows("#lemonade", "no model loaded") })
}

func TestDashboardDoubleClickOnSchedules(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	s.Must(harness.ScheduleArgs("tea")...)
	s.Must(harness.ScheduleArgs("walk")...)
	page := s.Browse(s.DashboardLink())
	doubleClick(t, page, `[aria-label="Run now tea"]`, "schedules/run", func() { page.Shows(`[data-key="tea"]`, "ok") })
	doubleClick(t, page, `[aria-label="Pause tea"]`, "schedules/pause", func() { s.Must(harness.ScheduleArgs("coffee")...) })
	page.Shows(`[data-key="tea"]`, "paused")
	doubleClick(t, page, `[aria-label="Resume tea"]`, "schedules/resume", func() { s.Must("schedule", "remove", "coffee") })
	testkit.Equal(t, "answers", server.Count(script.Answered), 1)

	t.Run("a button that has just changed under the pointer does nothing", func(t *testing.T) {
		page.PointAt(`[aria-label="Pause walk"]`)
		before := page.Posts()
		page.Eval(`((button) => new MutationObserver(() => button.dispatchEvent(new MouseEvent("click", {bubbles: true, detail: 1})))
			.observe(button, {subtree: true, characterData: true}))(document.querySelector('[aria-label="Pause walk"]'))`)
		s.Must("schedule", "pause", "walk")
		page.Shows("#toast", "nothing was done")
		testkit.Equal(t, "requests", page.Posts(), before)
	})
	t.Run("the keyboard stays on a row that has gone, and acts on no other", func(t *testing.T) {
		page.Do(chromedp.MouseEvent(chromedp.MouseMoved, 1, 1), chromedp.Focus(chromedp.CSS(`[aria-label="Run now tea"]`)), chromedp.KeyEvent(kb.Tab))
		before := page.Posts()
		s.Must("schedule", "remove", "tea")
		page.Shows(".gone", "tea")
		page.Do(chromedp.KeyEvent(kb.Enter))
		page.AwaitRefresh()
		testkit.Equal(t, "the focus", page.Eval("document.activeElement.ariaLabel"), "Pause tea")
		testkit.Equal(t, "requests", page.Posts(), before)
	})
}
