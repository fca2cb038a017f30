package integration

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
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// openAIApp is a program that has a key for the OpenAI port.
type openAIApp struct {
	s        *scratch
	url, key string
}

// enableOpenAI opens the port, and returns an app with an interactive key named "app".
func (s *scratch) enableOpenAI() openAIApp {
	s.t.Helper()
	testkit.Eventually(s.t, "a free port is taken", func() bool {
		port, err := loopback.FreePort()
		testkit.Check(s.t, err)
		return s.run("openai", "enable", "--port", strconv.Itoa(port)).code == 0
	})
	return s.newOpenAIApp("app")
}

func (s *scratch) newOpenAIApp(name string, flags ...string) openAIApp {
	s.t.Helper()
	key := s.must(append([]string{"openai", "key", "create", name}, flags...)...)
	return openAIApp{s, loopback.URL(s.openAIStatus().Port), strings.TrimSuffix(key, "\n")}
}

func (s *scratch) openAIStatus() client.OpenAIStatus {
	s.t.Helper()
	return parse[client.OpenAIStatus](s.t, s.run("openai", "status", "--json").stdout)
}

func (a openAIApp) get(path string) reply {
	a.s.t.Helper()
	return send(a.s.t, newRequest(a.s.t, "GET", a.url+path, a.key, ""))
}

func (a openAIApp) chatRequest(model string, stream bool) *http.Request {
	body := fmt.Sprintf(`{"messages":[{"role":"user","content":"hi"}],"stream":%t,"model":%q}`, stream, model)
	return newRequest(a.s.t, "POST", a.url+"/v1/chat/completions", a.key, body)
}

func (a openAIApp) chat() reply {
	a.s.t.Helper()
	return send(a.s.t, a.chatRequest("tiny-a", false))
}

// attempt is send for a goroutine other than the test's. A failure is status 0.
func (a openAIApp) attempt(request *http.Request) reply {
	response, err := loopback.Client.Do(request)
	if err != nil {
		return reply{t: a.s.t, body: err.Error()}
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if err != nil {
		return reply{t: a.s.t, body: err.Error()}
	}
	return reply{a.s.t, response.StatusCode, response.Header, string(body)}
}

// beginChat sends a plain request in the background. leave hangs up.
func (a openAIApp) beginChat(model string) (answer <-chan reply, leave func()) {
	request := a.chatRequest(model, false)
	ctx, leave := context.WithCancel(request.Context())
	done := make(chan reply, 1)
	go func() { done <- a.attempt(request.WithContext(ctx)) }()
	return done, leave
}

// firstToken opens a stream, and reads until the stand-in's first token.
func (a openAIApp) firstToken() *http.Response {
	a.s.t.Helper()
	response := open(a.s.t, a.chatRequest("tiny-a", true))
	reader := bufio.NewReader(response.Body)
	for line := ""; !strings.Contains(line, "Hello"); {
		var err error
		line, err = reader.ReadString('\n')
		testkit.Check(a.s.t, err)
	}
	response.Body = struct {
		io.Reader
		io.Closer
	}{reader, response.Body}
	return response
}

func restOf(t *testing.T, response *http.Response) string {
	t.Helper()
	rest, err := io.ReadAll(response.Body)
	testkit.Check(t, err)
	return string(rest)
}

// awaitSlotQueue waits until the slot has this holder, or none if that is empty, and so many waiters.
func (s *scratch) awaitSlotQueue(holder string, waiters int) (queue client.Queue) {
	s.t.Helper()
	testkit.Eventually(s.t, fmt.Sprintf("%q has the slot and %d wait", holder, waiters), func() bool {
		var err error
		queue, err = s.client().Queue(s.t.Context())
		testkit.Check(s.t, err)
		return len(queue.Waiting) == waiters && ((queue.Active == nil && holder == "") || (queue.Active != nil && queue.Active.Name == holder))
	})
	return queue
}

func openAIHome(t *testing.T) (*scratch, *lemond, openAIApp) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	return s, server, s.enableOpenAI()
}

func TestOpenAITwelveClientsShareTwoModelsWithFewLoads(t *testing.T) {
	const clients, rounds = 12, 8
	_, server, app := openAIHome(t)
	var all sync.WaitGroup
	answers := make(chan reply, clients*rounds)
	for i := range clients {
		all.Go(func() {
			for round := range rounds {
				answers <- app.attempt(app.chatRequest([]string{"tiny-a", "tiny-b"}[(i+round)%2], i%3 == 0))
			}
		})
	}
	all.Wait()
	close(answers)
	for answer := range answers {
		answer.want(200, "Hello", `"stop"`)
	}
	testkit.Equal(t, "requests that Lemonade got", server.count("POST /chat/completions"), clients*rounds)
	testkit.Equal(t, "answers that ran to their end", server.count(script.Answered), clients*rounds)
	loads := server.count(script.Loaded)
	if t.Logf("%d loads for %d requests", loads, clients*rounds); loads > clients*rounds/4 {
		t.Error("want at most a quarter as many")
	}
}

func TestOpenAIInteractiveRequestPassesFiftyQueued(t *testing.T) {
	s, server, app := openAIHome(t)
	batch := s.newOpenAIApp("batch", "--priority", "background")
	server.hold(script.Answer)
	var answers []<-chan reply
	for range 51 {
		answer, _ := batch.beginChat("tiny-a")
		answers = append(answers, answer)
	}
	s.awaitSlotQueue("batch", 50)
	urgent, _ := app.beginChat("tiny-b")
	next := s.awaitSlotQueue("batch", 51).Waiting[0].SlotUser
	testkit.Equal(t, "the next in line", next, client.SlotUser{Model: "tiny-b", Holder: "openai:app", Name: "app", Priority: client.Interactive})

	server.letGo()
	for _, answer := range append(answers, urgent) {
		(<-answer).want(200, "Hello")
	}
	testkit.Equal(t, "the second answer's model", server.seen(script.Answered)[1].Body, "tiny-b")
}

func TestOpenAICallersThatLeave(t *testing.T) {
	s, server, app := openAIHome(t)
	server.hold(script.Answer)
	stream := app.firstToken() // which arrives while the rest is held
	_, leaveQueue := app.beginChat("tiny-b")
	s.awaitSlotQueue("app", 1)
	leaveQueue()
	s.awaitSlotQueue("app", 0)
	testkit.Check(t, stream.Body.Close())
	server.await(script.Abandoned, 1)
	s.awaitSlotQueue("", 0)

	left, leave := app.beginChat("tiny-a")
	server.await("POST /chat/completions", 2)
	leave()
	<-left
	next, _ := s.newOpenAIApp("next").beginChat("tiny-b")
	s.awaitSlotQueue("app", 1)
	testkit.Equal(t, "requests while the answer goes on", server.count("POST /chat/completions"), 2)
	server.letGo()
	(<-next).want(200, "Hello")
}

func TestOpenAIWakesLemonadeAndOutlivesIt(t *testing.T) {
	s, server, app := openAIHome(t)
	app.chat().want(200, "Hello")
	s.must("lemonade", "stop")
	app.get("/v1/models").want(200, "tiny-a")
	testkit.Equal(t, "starts", server.count(script.Started), 2)

	server.hold(script.Answer)
	answer, _ := app.beginChat("tiny-a")
	server.await("POST /chat/completions", 2)
	testkit.Contains(t, s.call("GET", "/host/v1/lemonade/status", "").field("use", "held_by"), "a request through gaiad")
	s.kill(server.state().PID)
	server.await("POST /chat/completions", 3)
	server.letGo()
	(<-answer).want(200, "Hello")

	server.hold(script.Answer)
	stream := app.firstToken()
	s.kill(server.state().PID)
	testkit.Contains(t, restOf(t, stream), `data: {"error":{"message":"`)
	s.awaitSlotQueue("", 0)
	testkit.Equal(t, "requests, with the stream sent once", server.count("POST /chat/completions"), 4)
}

func TestOpenAIRequestsEndProperlyOnRevokeDisableAndStop(t *testing.T) {
	s, server, app := openAIHome(t)
	server.hold(script.Answer)
	stream := app.firstToken()
	other := s.newOpenAIApp("other")
	revoked, _ := other.beginChat("tiny-a")
	disabled, _ := app.beginChat("tiny-a")
	s.awaitSlotQueue("app", 2)
	s.must("openai", "key", "revoke", "other")
	(<-revoked).want(401, "revoked")
	other.get("/v1/models").want(401, "invalid_api_key")
	s.must("openai", "disable")
	(<-disabled).want(503, "gaiad openai enable")
	server.letGo()
	testkit.Contains(t, restOf(t, stream), "[DONE]")

	s.must("openai", "enable")
	server.hold(script.Answer)
	stream = app.firstToken()
	queued, _ := app.beginChat("tiny-a")
	s.awaitSlotQueue("app", 1)
	s.must("stop")
	(<-queued).want(503, `"server_error"`, "stopping")
	testkit.Contains(t, restOf(t, stream), `data: {"error":{"message":"gaiad is stopping`)
}

func TestOpenAILeavesAnExternalServerAsItIs(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	first, second := s.externalLemonade("their-key"), s.externalLemonade("their-key")
	s.setenv("LEMONADE_API_KEY=their-key")
	s.must("config", "set", "preload_model", "tiny-b")
	app := s.enableOpenAI()
	app.chat().want(503, `"server_error"`, "gaiad init")

	s.must("config", "set", "lemonade_base_url", first.endpoint().BaseURL)
	s.must("config", "set", "lemonade_mode", "external")
	s.must("restart")
	app.chat().want(200, "Hello")
	testkit.Equal(t, "the key that it got", first.seen("POST /chat/completions")[0].Key, "their-key")
	testkit.Contains(t, s.must("models", "list"), "tiny-a  loaded")
	s.fails(1, []string{"models", "unload", "tiny-a"}, "leaves alone")

	s.must("config", "set", "lemonade_base_url", second.endpoint().BaseURL)
	testkit.Eventually(t, "requests go to the new server", func() bool {
		app.chat().want(200)
		return second.count("POST /chat/completions") > 0
	})
	s.must("stop")
	testkit.Equal(t, "changes to the server", first.count("POST /load")+first.count("POST /unload")+first.count("POST /internal/shutdown"), 0)
}
