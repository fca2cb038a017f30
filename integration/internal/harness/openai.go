package harness

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"strings"
	"sync"
	"testing"

	"gaiad/client"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// OpenAIApp is a program that has a key for the OpenAI port.
type OpenAIApp struct {
	S        *Scratch
	URL, Key string
}

// EnableOpenAI opens the port, and returns an app with an interactive key named "app".
func (s *Scratch) EnableOpenAI() OpenAIApp {
	s.T.Helper()
	testkit.Eventually(s.T, "a free port is taken", func() bool {
		port, err := loopback.FreePort()
		testkit.Check(s.T, err)
		return s.Run("openai", "enable", "--port", strconv.Itoa(port)).Code == 0
	})
	return s.NewOpenAIApp("app")
}

func (s *Scratch) NewOpenAIApp(name string, flags ...string) OpenAIApp {
	s.T.Helper()
	key := s.Must(append([]string{"openai", "key", "create", name}, flags...)...)
	return OpenAIApp{s, loopback.URL(s.OpenAIStatus().Port), strings.TrimSuffix(key, "\n")}
}

func (s *Scratch) OpenAIStatus() client.OpenAIStatus {
	s.T.Helper()
	return Parse[client.OpenAIStatus](s.T, s.Run("openai", "status", "--json").Stdout)
}

func (a OpenAIApp) Get(path string) Reply {
	a.S.T.Helper()
	return Send(a.S.T, NewRequest(a.S.T, "GET", a.URL+path, a.Key, ""))
}

func (a OpenAIApp) ChatRequest(model string, stream bool) *http.Request {
	body := fmt.Sprintf(`{"messages":[{"role":"user","content":"hi"}],"stream":%t,"model":%q}`, stream, model)
	return NewRequest(a.S.T, "POST", a.URL+"/v1/chat/completions", a.Key, body)
}

func (a OpenAIApp) Chat() Reply {
	a.S.T.Helper()
	return Send(a.S.T, a.ChatRequest("tiny-a", false))
}

// Attempt is send for a goroutine other than the test's. A failure is status 0.
func (a OpenAIApp) Attempt(request *http.Request) Reply {
	response, err := loopback.Client.Do(request)
	if err != nil {
		return Reply{T: a.S.T, Body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return Reply{T: a.S.T, Body: err.Error()}
	}
	return Reply{a.S.T, response.StatusCode, response.Header, string(body)}
}

// BeginChat sends a plain request in the background. leave hangs up.
func (a OpenAIApp) BeginChat(model string) (answer <-chan Reply, leave func()) {
	request := a.ChatRequest(model, false)
	ctx, leave := context.WithCancel(request.Context())
	done := make(chan Reply, 1)
	go func() { done <- a.Attempt(request.WithContext(ctx)) }()
	return done, leave
}

// FirstToken opens a stream, and reads until the stand-in's first token.
func (a OpenAIApp) FirstToken() *http.Response {
	a.S.T.Helper()
	response := Open(a.S.T, a.ChatRequest("tiny-a", true))
	reader := bufio.NewReader(response.Body)
	for line := ""; !strings.Contains(line, "Hello"); {
		var err error
		line, err = reader.ReadString('\n')
		testkit.Check(a.S.T, err)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{reader, response.Body}
	return response
}

func RestOf(t testing.TB, response *http.Response) string {
	t.Helper()
	rest, err := io.ReadAll(response.Body)
	testkit.Check(t, err)
	return string(rest)
}

// AwaitSlotQueue waits until the slot has this holder, or none if that is empty, and so many waiters.
func (s *Scratch) AwaitSlotQueue(holder string, waiters int) (queue client.Queue) {
	s.T.Helper()
	testkit.Eventually(s.T, fmt.Sprintf("%q has the slot and %d wait", holder, waiters), func() bool {
		var err error
		queue, err = s.Client().Queue(s.T.Context())
		testkit.Check(s.T, err)
		return len(queue.Waiting) == waiters && ((queue.Active == nil && holder == "") || (queue.Active != nil && queue.Active.Name == holder))
	})
	return queue
}

// AwaitNoRuns is for after a reply, which reaches its caller a moment before its run leaves the list.
func (s *Scratch) AwaitNoRuns() {
	s.T.Helper()
	testkit.Eventually(s.T, "every run has ended", func() bool { return s.Call("GET", "/host/v1/runs", "").Field("runs") == "[]" })
}

// AskUntilOneYields runs two requests side by side, and again if one ended before they outgrew their context together.
func (s *Scratch) AskUntilOneYields(first, second func()) {
	s.T.Helper()
	testkit.Eventually(s.T, "one answer has yielded to the other", func() bool {
		var both sync.WaitGroup
		both.Go(first)
		both.Go(second)
		both.Wait()
		return strings.Contains(s.Log(), "will go on when it fits")
	})
}

func OpenAIHome(t *testing.T) (*Scratch, *Lemond, OpenAIApp) {
	t.Parallel()
	s := NewScratch(t)
	server := s.InstallLemonade(PinnedLemonade)
	return s, server, s.EnableOpenAI()
}

// BeginSDK runs OpenAI's official client as this app.
func (a OpenAIApp) BeginSDK(args ...string) *Running {
	cmd := a.S.CommandOf(Standin(a.S.T, "sdk"), args...)
	cmd.Env = append(cmd.Env, "OPENAI_BASE_URL="+a.URL+"/v1", "OPENAI_API_KEY="+a.Key)
	return a.S.Begin(cmd)
}

func (a OpenAIApp) WantSDK(want string, args ...string) {
	a.S.T.Helper()
	testkit.Equal(a.S.T, args[0], a.BeginSDK(args...).Wait(), Result{Stdout: want})
}

// Post sends a body to a path of the port.
func (a OpenAIApp) Post(path, body string) Reply {
	a.S.T.Helper()
	return Send(a.S.T, NewRequest(a.S.T, "POST", a.URL+path, a.Key, body))
}
