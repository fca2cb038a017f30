package integration

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

// TestDashboardPictures stages a busy half minute, and saves the page in the folder GAIAD_TEST_PICTURES.
// docs/dashboard.png is its light.png, after pngquant.
func TestDashboardPictures(t *testing.T) {
	folder := os.Getenv("GAIAD_TEST_PICTURES")
	if folder == "" {
		t.Skip("GAIAD_TEST_PICTURES names no folder")
	}
	const chat, small, embedder = "Gemma-4-E4B-it-GGUF", "Qwen3-0.6B-GGUF", "nomic-embed-text-v2"
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade).set(script.Behaviour{Models: []script.Model{
		{ID: chat, Labels: []string{"chat"}, Downloaded: true, ResidentMiB: 2900},
		{ID: embedder, Labels: []string{"embeddings"}, Downloaded: true, ResidentMiB: 500},
	}})
	flagship, email := s.installAgent("gaia"), s.installAgent("email")
	s.start()
	s.ensureLemonade().want(200)
	server.load(chat)
	server.load(embedder)
	s.must(scheduleArgs("morning-brief", "--cron", "30 7 * * mon-fri")...)
	s.must(scheduleArgs("inbox-digest", "--cron", "0 */4 * * *")...)
	flagship.ensure()
	email.ensure()
	s.call("POST", clientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":"Agent UI"}`, os.Getpid())).want(200)
	page := s.browse(s.dashboardLink())
	page.shows("#lemonade", "2.8\u00a0GiB")

	queue := func(name, model, priority string) *eventStream {
		return s.queueFor(fmt.Sprintf(`{"name":%q,"model":%q,"priority":%q,"stream":true}`, name, model, priority))
	}
	turns := []struct {
		name, model, priority string
		seconds               int
	}{
		{"indexer", embedder, "background", 2}, {"Agent UI", chat, "interactive", 5}, {"editor", small, "interactive", 1},
		{"email", chat, "background", 4}, {"indexer", embedder, "background", 3}, {"editor", small, "interactive", 2},
		{"Agent UI", chat, "interactive", 0},
	}
	next := queue(turns[0].name, turns[0].model, turns[0].priority)
	for i, turn := range turns[:len(turns)-1] {
		lease := reply{t: t, body: next.until("lease_id")}.field("lease_id")
		time.Sleep(time.Duration(turn.seconds) * time.Second / 2)
		next = queue(turns[i+1].name, turns[i+1].model, turns[i+1].priority)
		time.Sleep(time.Duration(turn.seconds) * time.Second / 2)
		s.call("POST", leasePath+"/"+parse[string](t, lease)+"/release", "").want(200)
	}
	flagship.query(agentscript.Hold).until("so far")
	own := server.hold(script.Answer).endpoint()
	open(t, newRequest(t, "POST", own.BaseURL+"/chat/completions", own.Key, `{"model":"`+chat+`","messages":[],"stream":true}`))
	for _, waiter := range [][2]string{{"email", chat}, {"indexer", embedder}} {
		page.awaitRefresh()
		queue(waiter[0], waiter[1], "background")
	}
	page.awaitRefresh()

	save := func(name, scheme string, width int64) {
		page.prefer(scheme)
		page.do(chromedp.EmulateViewport(width, 600))
		page.awaitRefresh()
		testkit.WriteFile(t, filepath.Join(folder, name+".png"), string(inTab(page, chromedp.FullScreenshot(100))))
	}
	save("light", "light", 1200)
	server.letGo()
	s.must("stop-agent", "email")
	email.set(agentscript.Behaviour{ExitAtStart: "mail.db: no space left on device"}).tryEnsure("").want(502)
	page.shows("#problems", "email")
	save("dark", "dark", 1200)
	save("narrow", "light", 400)
}
