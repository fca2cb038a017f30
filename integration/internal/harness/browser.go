package harness

import (
	"context"
	"fmt"
	"net/http"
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

// Tab is a page in headless Chromium. When the test ends, it fails if the page threw an exception,
// broke its content security policy, or asked for anything but the daemon's dashboard.
type Tab struct {
	t                           testing.TB
	Ctx                         context.Context
	requests, posts, complaints testkit.Buffer
}

// Browse starts a browser with a home of its own, and opens an address.
func (s *Scratch) Browse(address string) *Tab {
	s.T.Helper()
	program := NeedTool(s.T, "chromium", "install Debian's chromium")
	home, err := os.MkdirTemp("", "gaiad-browser-") // a short path, as it holds a socket
	testkit.Check(s.T, err)
	browser, quit := chromedp.NewExecAllocator(context.Background(), slices.Concat(chromedp.DefaultExecAllocatorOptions[:], []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(program), chromedp.DisableGPU, chromedp.StartTimeout(testkit.Patience), chromedp.UserDataDir(home),
		chromedp.NoInheritEnv, chromedp.Env("HOME="+home, "TMPDIR="+home, "PATH="+os.Getenv("PATH")),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
	})...)
	s.T.Cleanup(func() {
		quit()
		testkit.Eventually(s.T, "the browser's home is removed", func() bool { return os.RemoveAll(home) == nil })
	})
	return s.OpenTab(browser, address)
}

// OpenTab opens an address in the browser of parent.
func (s *Scratch) OpenTab(parent context.Context, address string) *Tab {
	s.T.Helper()
	p, own := &Tab{t: s.T}, s.Record().URL()+DashboardRoute
	p.Ctx, _ = chromedp.NewContext(parent, chromedp.WithListener(p.note)) // the cleanup cancels it
	s.T.Cleanup(func() {
		_ = chromedp.Cancel(p.Ctx)
		testkit.Equal(s.T, "the browser's complaints", p.complaints.String(), "")
		for request := range strings.Lines(p.requests.String()) {
			if !strings.HasPrefix(request, own) && request != address+"\n" {
				s.T.Errorf("the page asked for %s", request)
			}
		}
	})
	testkit.Check(s.T, chromedp.Do(p.Ctx)) // the first call's context is the tab's life
	p.Do(chromedp.EmulateViewport(1200, 900), chromedp.Navigate(address))
	return p
}

func (p *Tab) note(event any) {
	switch event := event.(type) {
	case *network.EventRequestWillBeSent:
		fmt.Fprintln(&p.requests, event.Request.URL)
		if event.Request.Method == http.MethodPost {
			_, route, _ := strings.Cut(event.Request.URL, DashboardRoute+"/")
			fmt.Fprintln(&p.posts, route)
		}
	case *runtime.EventExceptionThrown:
		fmt.Fprintln(&p.complaints, event.ExceptionDetails.Text, event.ExceptionDetails.Exception.Description)
	case *cdplog.EventEntryAdded:
		if event.Entry.Source != "network" { // a refusal is no fault of the page's
			fmt.Fprintln(&p.complaints, event.Entry.Text)
		}
	}
}

func InTab[T any](p *Tab, action chromedp.Action[T]) T {
	p.t.Helper()
	ctx, cancel := context.WithTimeout(p.Ctx, testkit.Patience)
	defer cancel()
	value, err := chromedp.Run(ctx, action)
	testkit.Check(p.t, err)
	return value
}

func (p *Tab) Do(steps ...chromedp.Action[chromedp.Void]) {
	p.t.Helper()
	InTab(p, chromedp.Steps(steps...))
}

// Eval returns the value of a JavaScript expression, as a string.
func (p *Tab) Eval(format string, args ...any) string {
	p.t.Helper()
	return InTab(p, chromedp.Evaluate[string]("String("+fmt.Sprintf(format, args...)+")"))
}

// Shows waits until an element is visible and has every part.
func (p *Tab) Shows(selector string, parts ...string) {
	p.t.Helper()
	var text string
	defer func() { testkit.Contains(p.t, text, parts...) }()
	testkit.Eventually(p.t, selector+" has its text", func() bool {
		text = p.Eval(`[...document.querySelectorAll(%q)].filter((e) => e.checkVisibility()).map((e) => e.innerText)`, selector)
		return !slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(text, part) })
	})
}

func (p *Tab) Click(selector string) {
	p.t.Helper()
	p.Do(chromedp.Click(chromedp.CSS(selector)))
}

// Point is a place in the viewport.
type Point struct{ X, Y float64 }

// PointAt waits until a button is on, and brings the pointer to it from elsewhere.
func (p *Tab) PointAt(selector string) (at Point) {
	p.t.Helper()
	p.Do(chromedp.MouseEvent(chromedp.MouseMoved, 1, 1))
	testkit.Eventually(p.t, "the pointer is on "+selector, func() bool {
		at = Parse[Point](p.t, p.Eval(`((e) => {
			e?.scrollIntoView({block: "nearest"});
			const box = e?.getBoundingClientRect() ?? {};
			return JSON.stringify({X: box.x + box.width / 2, Y: box.y + box.height / 2});
		})(document.querySelector(%q))`, selector+`[aria-disabled="false"]`))
		p.Do(chromedp.MouseEvent(chromedp.MouseMoved, at.X, at.Y))
		return p.Eval(`document.elementFromPoint(%f, %f).matches(%q)`, at.X, at.Y, selector) == "true"
	})
	return at
}

// ClickAt clicks for the count-th time in a row.
func (p *Tab) ClickAt(at Point, count int) {
	p.t.Helper()
	p.Do(chromedp.MouseClickXY(at.X, at.Y, chromedp.ClickCount(count)))
}

// Press clicks the button that has this label, as a person would.
func (p *Tab) Press(label string) {
	p.t.Helper()
	p.ClickAt(p.PointAt(fmt.Sprintf("[aria-label=%q]", label)), 1)
}

// Posts lists the routes that the page has posted to, a line each.
func (p *Tab) Posts() string { return p.posts.String() }

func (p *Tab) Choose(selector, value string) {
	p.t.Helper()
	p.Eval(`((e) => { e.value = %q; e.dispatchEvent(new Event("change")); })(document.querySelector(%q))`, value, selector)
}

// AwaitRefresh waits until the page has drawn a state that it asked for after this call.
func (p *Tab) AwaitRefresh() {
	p.t.Helper()
	asked := func() int { return strings.Count(p.requests.String(), "/state") }
	before := asked()
	testkit.Eventually(p.t, "the page has refreshed", func() bool { return asked() >= before+2 })
}

func (p *Tab) Prefer(scheme string) {
	p.t.Helper()
	_, err := chromedp.Call(p.Ctx, emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
		Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
	})
	testkit.Check(p.t, err)
}
