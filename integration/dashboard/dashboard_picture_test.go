//go:build long

package dashboard

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const picturesVariable = "GAIAD_TEST_PICTURES"

// savePicture saves the whole page, if that variable names a folder.
func savePicture(t *testing.T, page *harness.Tab, name string) {
	t.Helper()
	if folder := os.Getenv(picturesVariable); folder != "" {
		testkit.WriteFile(t, filepath.Join(folder, name+".png"), string(harness.InTab(page, chromedp.FullScreenshot(100))))
	}
}

// TestDashboardPictures stages a busy quarter of a minute. docs/dashboard.png is its light-1200.png, after pngquant.
func TestDashboardPictures(t *testing.T) {
	if os.Getenv(picturesVariable) == "" {
		t.Skip(picturesVariable + " names no folder")
	}
	const chat, small, embedder = "Gemma-4-E4B-it-GGUF", "Qwen3-0.6B-GGUF", "nomic-embed-text-v2"
	s := harness.NewScratch(t)
	behaviour := script.Behaviour{Slots: 4, Reply: slices.Repeat([]string{"word "}, 120), Models: []script.Model{
		{ID: chat, Labels: []string{"chat"}, Downloaded: true, Size: 5.6, ResidentMiB: 900},
		{ID: small, Labels: []string{"chat"}, Downloaded: true, Size: 0.36},
		{ID: embedder, Labels: []string{"embeddings"}, Downloaded: true, Size: 0.48, ResidentMiB: 300},
	}}
	server := s.InstallLemonade(harness.PinnedLemonade).Set(behaviour)
	flagship, email := s.InstallAgent("gaia"), s.InstallAgent("email")
	s.Start()
	s.EnableOpenAI()
	editor, batch := s.NewOpenAIApp("editor"), s.NewOpenAIApp("batch", "--priority", "background")
	s.Must("models", "load", embedder, "--keep")
	s.Must(harness.ScheduleArgs("morning-brief", "--cron", "30 7 * * mon-fri")...)
	s.Must(harness.ScheduleArgs("inbox-digest", "--cron", "0 */4 * * *")...)
	for _, name := range []string{"inbox-digest", "inbox-digest", "morning-brief", "inbox-digest"} {
		s.Must("schedule", "run", name)
	}
	s.Must("schedule", "pause", "morning-brief")
	flagship.Ensure()
	email.Ensure()
	s.Call("POST", harness.ClientsRoute, fmt.Sprintf(`{"kind":"app","pids":[%d],"name":"Agent UI"}`, os.Getpid())).Want(200)

	page := s.Browse(s.DashboardLink())
	page.Shows("#pulse", "live")
	stream := func(app harness.OpenAIApp) *http.Response {
		return harness.Open(t, harness.NewRequest(t, "POST", app.URL+"/v1/chat/completions", app.Key,
			`{"model":"`+chat+`","messages":[{"role":"user","content":"Hi"}],"stream":true,"stream_options":{"include_usage":true}}`))
	}
	pause := func(seconds int) { time.Sleep(time.Duration(seconds) * time.Second) }
	server.Hold(script.Answer)
	batch.BeginChat(chat)
	pause(1)
	batch.BeginChat(chat)
	pause(2)
	release := s.TakeSlot(fmt.Sprintf(`{"name":"Agent UI","model":%q,"priority":"interactive"}`, chat))
	pause(3)
	release()
	pause(1)
	answer := stream(editor)
	pause(3)
	server.LetGo()
	harness.RestOf(t, answer)
	pause(1)
	server.Hold(script.Answer)
	stream(editor)
	pause(1)
	s.QueueFor(fmt.Sprintf(`{"name":"email","model":%q,"stream":true}`, small))
	flagship.Query(agentscript.Hold).Until("so far")

	save := func(scheme string, width int64) {
		page.Prefer(scheme)
		page.Do(chromedp.EmulateViewport(width, 600))
		page.AwaitRefresh()
		savePicture(t, page, fmt.Sprint(scheme, "-", width))
	}
	save("light", 1200)
	s.Must("stop-agent", "email")
	email.Set(agentscript.Behaviour{ExitAtStart: "mail.db: no space left on device"}).TryEnsure("").Want(502)
	page.Shows("#problems", "email")
	for _, scheme := range []string{"light", "dark"} {
		save(scheme, 1000)
		save(scheme, 380)
	}
	server.LetGo()
}
