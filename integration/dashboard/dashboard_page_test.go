package dashboard

import (
	"fmt"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/chromedp"

	"gaiad/integration/internal/harness"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestDashboardPageSignsIn(t *testing.T) {
	testkit.Slow(t)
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

	second := s.OpenTab(page.Ctx, record.URL()+harness.DashboardRoute)
	second.Shows("header", "live", fmt.Sprint("pid ", record.PID))

	second.Eval("localStorage.clear()") // as another browser
	third := s.OpenTab(page.Ctx, strings.Fields(printed)[0])
	third.Shows("#notice", "has been used", "gaiad dashboard")
	third.Do(chromedp.Reload())
	third.Shows("#notice", "not signed in")
	testkit.Equal(t, "the facts are hidden", third.Eval(`document.querySelector("main").hidden`), "true")
	third.Eval("location.href = %q", s.DashboardLink())
	third.Shows("#pulse", "live")
	page.Shows("#pulse", "live")

	s.Must("stop")
	third.Shows("#notice", "gaiad is not answering", "gaiad start", "gaiad dashboard")
	testkit.Equal(t, "buttons that are on", third.Eval(`document.querySelectorAll('button:not([aria-disabled="true"])').length`), "0")
	s.Must("start")
	s.Must("dashboard")
}
