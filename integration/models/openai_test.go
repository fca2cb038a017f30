package models

import (
	"sync"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestOpenAITwelveClientsShareTwoModelsWithFewLoads(t *testing.T) {
	const clients, rounds = 12, 8
	_, server, app := harness.OpenAIHome(t)
	var all sync.WaitGroup
	answers := make(chan harness.Reply, clients*rounds)
	for i := range clients {
		all.Go(func() {
			for round := range rounds {
				answers <- app.Attempt(app.ChatRequest([]string{"tiny-a", "tiny-b"}[(i+round)%2], i%3 == 0))
			}
		})
	}
	all.Wait()
	close(answers)
	for answer := range answers {
		answer.Want(200, "Hello", `"stop"`)
	}
	testkit.Equal(t, "requests that Lemonade got", server.Count("POST /chat/completions"), clients*rounds)
	testkit.Equal(t, "answers that ran to their end", server.Count(script.Answered), clients*rounds)
	loads := server.Count(script.Loaded)
	t.Logf("%d loads for %d requests", loads, clients*rounds)
	if loads > clients*rounds/4 {
		t.Error("want at most a quarter as many")
	}
}

func TestOpenAIInteractiveRequestPassesFiftyQueued(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	batch := s.NewOpenAIApp("batch", "--priority", "background", "--no-interrupt")
	server.Hold(script.Answer)
	var answers []<-chan harness.Reply
	for range 51 {
		answer, _ := batch.BeginChat("tiny-a")
		answers = append(answers, answer)
	}
	s.AwaitSlotQueue("batch", 50)
	urgent, _ := app.BeginChat("tiny-b")
	next := s.AwaitSlotQueue("batch", 51).Waiting[0].SlotUser
	testkit.Equal(t, "the next in line", next, client.SlotUser{Model: "tiny-b", Holder: "openai:app", Name: "app", Priority: client.Interactive})

	server.LetGo()
	for _, answer := range append(answers, urgent) {
		(<-answer).Want(200, "Hello")
	}
	testkit.Equal(t, "the second answer's model", server.Seen(script.Answered)[1].Body, "tiny-b")
}

func TestOpenAICallersThatLeave(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	server.Hold(script.Answer)
	stream := app.FirstToken() // which arrives while the rest is held
	_, leaveQueue := app.BeginChat("tiny-b")
	s.AwaitSlotQueue("app", 1)
	leaveQueue()
	s.AwaitSlotQueue("app", 0)
	testkit.Check(t, stream.Body.Close())
	server.Await(script.Abandoned, 1)
	s.AwaitSlotQueue("", 0)

	left, leave := app.BeginChat("tiny-a")
	server.Await("POST /chat/completions", 2)
	leave()
	<-left
	next, _ := s.NewOpenAIApp("next").BeginChat("tiny-b")
	server.Await(script.Abandoned, 2) // a plain request is stopped too
	s.AwaitSlotQueue("next", 0)
	server.LetGo()
	(<-next).Want(200, "Hello")
}

func TestOpenAIWakesLemonadeAndOutlivesIt(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	app.Chat().Want(200, "Hello")
	s.Must("lemonade", "stop")
	app.Chat().Want(200, "Hello")
	testkit.Equal(t, "starts", server.Count(script.Started), 2)

	server.Hold(script.Answer)
	answer, _ := app.BeginChat("tiny-a")
	server.Await("POST /chat/completions", 3)
	testkit.Contains(t, s.Call("GET", "/host/v1/lemonade/status", "").Field("use", "held_by"), "a request through gaiad")
	s.Kill(server.State().PID)
	server.Await("POST /chat/completions", 4)
	server.LetGo()
	(<-answer).Want(200, "Hello")

	server.Hold(script.Answer)
	stream := app.FirstToken()
	s.Kill(server.State().PID)
	testkit.Contains(t, harness.RestOf(t, stream), `data: {"error":{"message":"`)
	s.AwaitSlotQueue("", 0)
	testkit.Equal(t, "requests, with the stream sent once", server.Count("POST /chat/completions"), 5)
}

func TestOpenAIRequestsEndProperlyOnRevokeDisableAndStop(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	server.Hold(script.Answer)
	stream := app.FirstToken()
	other := s.NewOpenAIApp("other")
	revoked, _ := other.BeginChat("tiny-a")
	disabled, _ := app.BeginChat("tiny-a")
	s.AwaitSlotQueue("app", 2)
	s.Must("openai", "key", "revoke", "other")
	(<-revoked).Want(401, "revoked")
	other.Get("/v1/models").Want(401, "invalid_api_key")
	s.Must("openai", "disable")
	(<-disabled).Want(503, "gaiad openai enable")
	server.LetGo()
	testkit.Contains(t, harness.RestOf(t, stream), "[DONE]")

	s.Must("openai", "enable")
	server.Hold(script.Answer)
	stream = app.FirstToken()
	queued, _ := app.BeginChat("tiny-a")
	s.AwaitSlotQueue("app", 1)
	s.Must("stop")
	(<-queued).Want(503, `"server_error"`, "stopping")
	testkit.Contains(t, harness.RestOf(t, stream), `data: {"error":{"message":"gaiad is stopping`)
}

func TestOpenAILeavesAnExternalServerAsItIs(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	first, second := s.ExternalLemonade("their-key"), s.ExternalLemonade("their-key")
	s.Setenv("LEMONADE_API_KEY=their-key")
	s.Must("config", "set", "preload_model", "tiny-b")
	app := s.EnableOpenAI()
	app.Chat().Want(503, `"server_error"`, "gaiad init")

	s.Must("config", "set", "lemonade_base_url", first.Endpoint().BaseURL)
	s.Must("config", "set", "lemonade_mode", "external")
	s.Must("restart")
	app.Chat().Want(200, "Hello")
	testkit.Equal(t, "the key that it got", first.Seen("POST /chat/completions")[0].Key, "their-key")
	testkit.Contains(t, s.Must("models", "list"), "tiny-a  loaded")
	s.Fails(1, []string{"models", "unload", "tiny-a"}, "leaves alone")

	s.Must("config", "set", "lemonade_base_url", second.Endpoint().BaseURL)
	testkit.Eventually(t, "requests go to the new server", func() bool {
		app.Chat().Want(200)
		return second.Count("POST /chat/completions") > 0
	})
	s.Must("stop")
	testkit.Equal(t, "changes to the server", first.Count("POST /load")+first.Count("POST /unload")+first.Count("POST /internal/shutdown"), 0)
}
