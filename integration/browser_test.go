package integration

import (
	"context"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	cdplog "github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"gaiad/internal/testkit"
)

// tab is a page in headless Chromium. When the test ends, it fails if the page threw an exception,
// broke its content security policy, or asked for anything but the daemon's dashboard.
type tab struct {
	t                    testing.TB
	ctx                  context.Context
	requests, complaints testkit.Buffer
}

// browse starts a browser with a home of its own, and opens an address.
func (s *scratch) browse(address string) *tab {
	s.t.Helper()
	program := needTool(s.t, "chromium", "install Debian's chromium")
	home, err := os.MkdirTemp("", "gaiad-browser-") // a short path, as it holds a socket
	testkit.Check(s.t, err)
	browser, quit := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(testkit.Patience), chromedp.UserDataDir(home),
		chromedp.NoInheritEnv, chromedp.Env("HOME="+home, "TMPDIR="+home, "PATH="+os.Getenv("PATH")),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})...)
	s.t.Cleanup(func() {
		quit()
		testkit.Eventually(s.t, "the browser's home is removed", func() bool { return os.RemoveAll(home) == nil })
	})
	return s.openTab(browser, address)
}

// openTab opens an address in the browser of parent.
func (s *scratch) openTab(parent context.Context, address string) *tab {
	s.t.Helper()
	p, own := &tab{t: s.t}, s.record().URL()+dashboardRoute
	p.ctx, _ = chromedp.NewContext(parent, chromedp.WithListener(p.note)) // the cleanup cancels it
	s.t.Cleanup(func() {
		_ = chromedp.Cancel(p.ctx)
		testkit.Equal(s.t, "the browser's complaints", p.complaints.String(), "")
		for request := range strings.Lines(p.requests.String()) {
			if !strings.HasPrefix(request, own) && request != address+"\n" {
				s.t.Errorf("the page asked for %s", request)
			}
		}
	})
	testkit.Check(s.t, chromedp.Do(p.ctx)) // the first call's context is the tab's life
	p.do(chromedp.EmulateViewport(1200, 900), chromedp.Navigate(address))
	return p
}

func (p *tab) note(event any) {
	switch event := event.(type) {
	case *network.EventRequestWillBeSent:
		fmt.Fprintln(&p.requests, event.Request.URL)
	case *runtime.EventExceptionThrown:
		fmt.Fprintln(&p.complaints, event.ExceptionDetails.Text, event.ExceptionDetails.Exception.Description)
	case *cdplog.EventEntryAdded:
		if event.Entry.Source != "network" { // a refusal is no fault of the page's
			fmt.Fprintln(&p.complaints, event.Entry.Text)
		}
	}
}

func inTab[T any](p *tab, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.ctx, testkit.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	testkit.Check(p.t, err)
	return value
}

func (p *tab) do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	inTab(p, chromedp.Steps(steps...))
}

// eval returns the value of a JavaScript expression, as a string.
func (p *tab) eval(format string, args ...any) string {
	p.t.Helper()
	return inTab(p, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
}

// shows waits until an element is visible and has every part.
func (p *tab) shows(selector string, parts ...string) {
	p.t.Helper()
	var text string
	defer func() { testkit.Contains(p.t, text, parts...) }()
	testkit.Eventually(p.t, selector+" has its text", func() bool {
		text = p.eval(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText)`, selector)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
}

func (p *tab) click(selector string) {
	p.t.Helper()
	p.do(chromedp.Click(chromedp.CSS(selector)))
}

func (p *tab) choose(selector, value string) {
	p.t.Helper()
	p.eval(`((e) => { e.value = %q; e.dispatchEvent(new Event("change")); })(document.querySelector(%q))`, value, selector)
}

// awaitRefresh waits until the page has drawn a state that it asked for after this call.
func (p *tab) awaitRefresh() {
	p.t.Helper()
	asked := func() int { return strings.Count(p.requests.String(), "/state\n") }
	before := asked()
	testkit.Eventually(p.t, "the page has refreshed", func() bool { return asked() >= before+2 })
}

func (p *tab) prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	testkit.Check(p.t, err)
}
