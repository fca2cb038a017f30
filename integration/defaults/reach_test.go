// Package defaults tests that under the default settings nothing leaks, nothing is lost, and no edit is undone.
package defaults

import (
	"fmt"
	"io"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

const (
	cloudModel   = "fireworks.large"
	missingModel = "Qwen3-0.6B-GGUF"
)

func withCloud() script.Behaviour {
	cloud := script.Model{ID: cloudModel, Labels: []string{"chat"}, Recipe: "cloud", Downloaded: true}
	return script.Behaviour{Models: append(script.DefaultModels(), cloud), Providers: map[string]string{"fireworks": "fw-secret"}}
}

func chat(app harness.OpenAIApp, model string) harness.Reply {
	app.S.T.Helper()
	return harness.Send(app.S.T, app.ChatRequest(model, false))
}

func TestAKeyNeedsLeaveToSpendMoneyOrDisk(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	server.Set(withCloud())
	s.Must("models", "alias", "gpt-4o", cloudModel)
	chat(app, cloudModel).Want(403, "gaiad openai key allow app cloud")
	chat(app, "gpt-4o").Want(403, "gaiad openai key allow app cloud")
	chat(app, missingModel).Want(403, "gaiad openai key allow app download")
	count := harness.NewRequest(t, "POST", app.URL+"/v1/tokenize", app.Key, `{"content":"hi","model":"`+missingModel+`"}`)
	harness.Send(t, count).Want(403, "gaiad openai key allow app download")
	testkit.Equal(t, "what reached the server", server.Count("POST /chat/completions")+server.Count("POST /pull"), 0)

	s.Must("openai", "key", "allow", "app", "cloud")
	s.Must("restart")
	chat(app, cloudModel).Want(200)
	chat(app, missingModel).Want(403)
	testkit.Contains(t, s.Must("openai", "key", "list"), "cloud")
	s.Must("openai", "key", "deny", "app", "cloud")
	chat(app, cloudModel).Want(403)
	chat(s.NewOpenAIApp("trusted", "--allow", "download"), missingModel).Want(200)
	s.Fails(1, []string{"openai", "key", "allow", "app", "everything"}, "cloud, download or an added server")
}

func TestLocalAIOnlyTakesEffectAtOnce(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, withCloud())
	server.Call("POST", "/cloud/auth", `{"provider":"fireworks","api_key":"fw-secret"}`).Want(200)
	s.Must("ask", "-m", cloudModel, "hi")
	s.Must("config", "set", "network_policy", "local_ai_only")
	s.Fails(1, []string{"ask", "-m", cloudModel, "hi"}, "local_ai_only")
	testkit.Equal(t, "chats", server.Count("POST /chat/completions"), 1)
	server.Await("DELETE /cloud/auth/fireworks", 1) // for GAIA's programs, which call Lemonade directly

	s.Must("stop")
	s.Setenv("LEMONADE_FIREWORKS_API_KEY=fw-secret")
	s.Must("lemonade", "start")
	testkit.Equal(t, "the key in Lemonade's environment", lemonadeEnv(s, server)("LEMONADE_FIREWORKS_API_KEY"), "")
}

func lemonadeEnv(s *harness.Scratch, server *harness.Lemond) func(string) string {
	getenv, err := s.Process(server.State().PID).Getenv()
	testkit.Check(s.T, err)
	return getenv
}

func TestChildrenGetOnlyTheirOwnSecrets(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	s.Setenv("GAIA_TELEGRAM_TOKEN=for-gaiad", "GAIA_GOOGLE_CLIENT_SECRET=for-gaiad", "LEMONADE_FIREWORKS_API_KEY=for-lemonade",
		"http_proxy=http://127.0.0.1:1", "NO_PROXY=.example.com", "LLAMA_ARG_HOST=0.0.0.0")
	s.Must("lemonade", "start")
	email, own := s.InstallAgent("email"), s.AddOwn("mine", "--env", "GAIA_TELEGRAM_TOKEN=given")
	email.Ensure()
	own.Ensure()
	agent, lemonade := email.Self().Env, lemonadeEnv(s, server)
	for _, name := range []string{"GAIA_TELEGRAM_TOKEN", "GAIA_GOOGLE_CLIENT_SECRET", "LEMONADE_FIREWORKS_API_KEY"} {
		testkit.Equal(t, "an agent's "+name, agent[name], "")
	}
	testkit.Equal(t, "what an agent is given", own.Self().Env["GAIA_TELEGRAM_TOKEN"], "given")
	for name, want := range map[string]string{
		"GAIA_TELEGRAM_TOKEN": "", "GAIA_GOOGLE_CLIENT_SECRET": "", "LEMONADE_FIREWORKS_API_KEY": "for-lemonade",
		"LLAMA_ARG_CORS_ORIGINS": "localhost", "LLAMA_ARG_HOST": "",
	} {
		testkit.Equal(t, "Lemonade's "+name, lemonade(name), want)
	}
	// Else a prompt would go to the proxy on its way to the model.
	testkit.Contains(t, lemonade("no_proxy"), ".example.com", "127.0.0.1")
	testkit.Contains(t, agent["NO_PROXY"], ".example.com", "127.0.0.1")
}

func TestABodyThatNeverComesHoldsNothing(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	assistant := s.Agent("assistant").Ensure()
	for _, c := range []struct {
		port          int
		request, want string
	}{
		{s.Record().Port, "POST /host/v1/schedules", "401"},
		{s.Record().Port, "POST /v1/assistant/query", "401"},
		{s.Record().Port, "POST /api/v1/chat/completions", "401"},
		{s.Record().Port, "POST /nowhere", "404"},
		{s.Record().Port, "GET /host/v1/dashboard/style.css", "200"},
		{s.OpenAIStatus().Port, "POST /v1/chat/completions", "401"},
		{*assistant.Port, "POST /v1/assistant/query", "401"},
	} {
		for _, announced := range []string{"Content-Length: 10", "Transfer-Encoding: chunked"} {
			conn, err := net.Dial("tcp", loopback.Address(c.port))
			testkit.Check(t, err)
			fmt.Fprintf(conn, "%s HTTP/1.1\r\nHost: localhost\r\n%s\r\n\r\n", c.request, announced)
			t.Cleanup(func() { // so that all wait side by side
				defer conn.Close()
				testkit.Check(t, conn.SetReadDeadline(time.Now().Add(5*time.Second)))
				reply, err := io.ReadAll(conn)
				testkit.Check(t, err)
				testkit.Contains(t, string(reply), "HTTP/1.1 "+c.want)
			})
		}
	}
	app.Chat().Want(200)
}

func TestNoBundleHoldsAnAnswerOrARequest(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	s.Must(harness.ScheduleArgs("tea")...)
	s.Must("schedule", "run", "tea")
	testkit.Contains(t, s.Must("schedule", "history", "tea"), "Hello from model A.")
	testkit.Equal(t, "the log, which GAIA's bundle takes whole, has the answer", strings.Contains(s.Log(), "Hello from"), false)

	log, err := os.OpenFile(filepath.Join(s.Paths.Lemonade, "lemond.log"), os.O_APPEND|os.O_WRONLY, 0)
	testkit.Check(t, err)
	_, err = log.WriteString(testkit.ReadFile(t, "testdata/malformed-requests.log"))
	testkit.Check(t, err)
	testkit.Check(t, log.Close())
	files := s.Diagnostics()
	files.WantNone(t, "PRIV")
	testkit.Contains(t, files["lemonade/lemond.log"], "Failed to parse messages", "error parsing grammar", "processing task")
}
