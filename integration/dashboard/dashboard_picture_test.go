package dashboard

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"gaiad/integration/internal/harness"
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
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Models: []script.Model{
		{ID: chat, Labels: []string{"chat"}, Downloaded: true, ResidentMiB: 2900},
		{ID: embedder, Labels: []string{"embeddings"}, Downloaded: true, ResidentMiB: 500},
	}})
	flagship, email := s.InstallAgent("gaia"), s.InstallAgent("email")
	s.Start()
	s.EnsureLemonade().Want(200)
	server.Load(chat)
	server.Load(embedder)
	s.Must(harness.ScheduleArgs("morning-brief", "--cron", "30 7 * * mon-fri")...)
	s.Must(harness.ScheduleArgs("inbox-digest", "--cron", "0 */4 * * *")...)
	flagship.Ensure()
	email.Ensure()
	s.Call("POST", harness.ClientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":"Agent UI"}`, os.Getpid())).Want(200)
	page := s.Browse(s.DashboardLink())
	page.Shows("#lemonade", "2.8\u00a0GiB")

	queue := func(name, model, priority string) *harness.EventStream {
		return s.QueueFor(fmt.Sprintf(`{"name":%q,"model":%q,"priority":%q,"stream":true}`, name, model, priority))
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
		lease := harness.Reply{T: t, Body: next.Until("lease_id")}.Field("lease_id")
		time.Sleep(time.Duration(turn.seconds) * time.Second / 2)
		next = queue(turns[i+1].name, turns[i+1].model, turns[i+1].priority)
		time.Sleep(time.Duration(turn.seconds) * time.Second / 2)
		s.Call("POST", harness.LeasePath+"/"+harness.Parse[string](t, lease)+"/release", "").Want(200)
	}
	flagship.Query(agentscript.Hold).Until("so far")
	own := server.Hold(script.Answer).Endpoint()
	harness.Open(t, harness.NewRequest(t, "POST", own.BaseURL+"/chat/completions", own.Key, `{"model":"`+chat+`","messages":[],"stream":true}`))
	for _, waiter := range [][2]string{{"email", chat}, {"indexer", embedder}} {
		page.AwaitRefresh()
		queue(waiter[0], waiter[1], "background")
	}
	page.AwaitRefresh()

	save := func(name, scheme string, width int64) {
		page.Prefer(scheme)
		page.Do(chromedp.EmulateViewport(width, 600))
		page.AwaitRefresh()
		testkit.WriteFile(t, filepath.Join(folder, name+".png"), string(harness.InTab(page, chromedp.FullScreenshot(100))))
	}
	save("light", "light", 1200)
	server.LetGo()
	s.Must("stop-agent", "email")
	email.Set(agentscript.Behaviour{ExitAtStart: "mail.db: no space left on device"}).TryEnsure("").Want(502)
	page.Shows("#problems", "email")
	save("dark", "dark", 1200)
	save("narrow", "light", 400)
}
