package models

import (
	"cmp"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/clock"
	"gaiad/internal/secret"
	"gaiad/internal/testkit"
)

const greeting = `"messages":[{"role":"user","content":"hi"}]`

// withCluster is a home that has added one as lab.
func withCluster(t *testing.T, flags ...string) (*harness.Scratch, *harness.Lemond, harness.OpenAIApp, *harness.Cluster) {
	s, lemond, app := harness.OpenAIHome(t)
	lab := harness.NewCluster(t)
	added := s.Must(append([]string{"servers", "add", "lab", strings.TrimPrefix(lab.URL, "http://")}, flags...)...)
	testkit.Contains(t, added, lab.URL+"/v1", "lab/MODEL")
	return s, lemond, app, lab
}

func TestAnAddedServersModelsAreNamedEverywhere(t *testing.T) {
	s, _, app, lab := withCluster(t)
	testkit.Contains(t, s.Must("models", "list"), "tiny-a", "lab/big", "on lab")
	testkit.Contains(t, s.Must("models", "show", "lab/big"), "131072 tokens")
	app.Get("/v1/models").Want(200, `"tiny-a"`, `"lab/big"`, `"context_length":131072`)
	app.Get("/v1/models/lab/big").Want(200, `"lab/big"`)
	app.Get("/api/tags").Want(200, `"lab/big:latest"`)
	s.Must("lemonade", "stop")

	for _, stream := range []string{"true", "false"} {
		for path, fields := range map[string]string{
			"/v1/chat/completions": greeting, "/v1/messages": greeting + `,"max_tokens":9`, "/api/chat": greeting, "/v1/responses": `"input":"hi"`,
		} {
			app.Post(path, `{"model":"lab/big","stream":`+stream+`,`+fields+`}`).Want(200, "Far", `"model":"lab/big"`)
		}
	}
	app.Post("/v1/embeddings", `{"model":"lab/big","input":"hi"}`).Want(200, `"model":"lab/big"`)
	testkit.Contains(t, s.Must("ask", "--json", "-m", "lab/big", "hi"), "Far", `"model": "lab/big"`)
	s.Must(harness.ScheduleArgs("far", "--model", "lab/big")...)
	testkit.Contains(t, s.Must("schedule", "run", "far"), "Far")
	testkit.Equal(t, "Lemonade's pid", s.LemonadeStatus().Embedded.PID, 0)
	testkit.Contains(t, s.Must("openai", "key", "list"), "lab/big")
	testkit.Equal(t, "the key that lab was sent", lab.Seen("/chat/completions")[0].Header.Get("Authorization"), "")

	s.Fails(1, []string{"models", "rm", "lab/big", "--yes"}, "changes nothing")
	s.Fails(1, []string{"models", "default", "lab/big"}, "cannot reach lab")
	s.Fails(1, []string{"servers", "add", "lab", lab.URL}, "already")
	s.Fails(1, []string{"servers", "add", "gone", "127.0.0.1:1"}, "was not added")
	s.Fails(1, []string{"servers", "add", "a/b", lab.URL}, "name")
}

func TestAHomeNeedsNoServerOfItsOwn(t *testing.T) {
	t.Parallel()
	s, lab := harness.NewScratch(t), harness.NewCluster(t)
	s.Must("servers", "add", "lab", lab.URL)
	s.Must("models", "alias", "best", "lab/big")
	testkit.Contains(t, s.Must("ask", "-m", "best", "hi"), "Far")
	app := s.EnableOpenAI()
	app.Get("/v1/models").Want(200, `"lab/big"`, `"best"`)
	s.Must("openai", "default", "best")
	harness.Send(t, app.ChatRequest("gpt-4o", false)).Want(200, "Far")
}

func TestNoServerWaitsForAnother(t *testing.T) {
	s, _, app, lab := withCluster(t)
	app.Get("/v1/models").Want(200, "lab/big")
	letGo := lab.Hold()
	var answers []<-chan harness.Reply
	for range 40 {
		answer, _ := app.BeginChat("lab/big")
		answers = append(answers, answer)
	}
	testkit.Eventually(t, "the cluster has all 40 at once", func() bool { return lab.Open.Load() == 40 })
	app.Chat().Want(200, "Hello")
	app.Get("/v1/models").Want(200, "tiny-a", "lab/big")
	testkit.Contains(t, s.Must("ps"), "lab")
	letGo()
	for _, answer := range answers {
		(<-answer).Want(200, "Far")
	}

	defer s.TakeSlot(`{"model":"tiny-b"}`)()
	harness.Send(t, app.ChatRequest("lab/big", false)).Want(200, "Far")
}

func TestAServersOwnQueueGoesByPriority(t *testing.T) {
	s, _, app, lab := withCluster(t, "--parallel", "1")
	harness.Send(t, app.ChatRequest("lab/big", false)).Want(200)
	letGo := lab.Hold()
	batch := s.NewOpenAIApp("batch", "--priority", "background")
	var answers []<-chan harness.Reply
	for i, caller := range []harness.OpenAIApp{app, batch, app} {
		answer, _ := caller.BeginChat("lab/big")
		answers = append(answers, answer)
		testkit.Eventually(t, "it is in its place", func() bool {
			view, _ := s.Client().Overview(t.Context())
			return lab.Open.Load() == 1 && view.Servers[0].Waiting == i
		})
	}
	letGo()
	for _, answer := range answers {
		(<-answer).Want(200)
	}
	var order []string
	for _, request := range lab.Seen("/chat/completions")[1:] {
		order = append(order, request.Header.Get(client.PriorityHeader))
	}
	testkit.Equal(t, "the order", strings.Join(order, " "), "interactive interactive background")
}

func TestAnAliasHasTheFirstModelThatIsUp(t *testing.T) {
	s, lemond, app, lab := withCluster(t)
	testkit.Contains(t, s.Must("models", "alias", "best", "lab/big", "tiny-a"), "lab/big, or else tiny-a")
	say := func(turns ...string) harness.Reply {
		var messages []string
		for i, text := range turns {
			messages = append(messages, fmt.Sprintf(`{"role":%q,"content":%q}`, []string{"user", "assistant"}[i%2], text))
		}
		return app.Post("/v1/chat/completions", `{"model":"best","messages":[`+strings.Join(messages, ",")+`]}`)
	}
	say("first").Want(200, `"model":"lab/big"`)
	lab.Fail.Store(400)
	say("bad").Want(400, "the service says no")
	testkit.Equal(t, "the chats that Lemonade had", lemond.Count("POST /chat/completions"), 0)

	lab.Fail.Store(503)
	say("second").Want(200, `"model":"tiny-a"`)
	lab.Fail.Store(0)
	say("second", "Hello", "and then?").Want(200, `"model":"tiny-a"`)
	say("first", "Far", "and then?").Want(200, `"model":"lab/big"`)
	say("second").Want(200, `"model":"lab/big"`)

	lab.Stop()
	say("first", "Far", "and then?", "Far", "more").Want(200, `"model":"tiny-a"`)
	testkit.Contains(t, s.Must("ask", "--json", "-m", "best", "hi"), `"model": "tiny-a"`)
	s.Must("openai", "default", "tiny-a")
	harness.Send(t, app.ChatRequest("lab/big", false)).Want(502)
	testkit.Eventually(t, "it shows as down", func() bool { return strings.Contains(s.Must("servers", "list"), "down") })
	testkit.Contains(t, s.Must("ps"), "the server lab is down")
	testkit.Contains(t, s.Run("doctor").Stdout, "the server lab is down")
	testkit.Equal(t, "its model is listed", strings.Contains(app.Get("/v1/models").Want(200, `"best"`).Body, "lab/big"), false)

	s.Must("servers", "rm", "lab")
	testkit.Equal(t, "the alias still names it", strings.Contains(s.Must("models", "alias"), "lab"), false)
	say("third").Want(200, "Hello")
}

func TestTextStaysHereUnlessAModelElsewhereIsNamed(t *testing.T) {
	s, lemond, app, lab := withCluster(t)
	lemond.Set(script.Behaviour{Models: append(script.DefaultModels(), script.Model{ID: "lab/big", Labels: []string{"chat"}, Downloaded: true})})
	s.Must("lemonade", "stop")
	s.Must("lemonade", "start")
	app.Get("/v1/models").Want(200)
	harness.Send(t, app.ChatRequest("lab/big", false)).Want(200, "Hello")
	harness.Send(t, app.ChatRequest("big", false)).Want(404)
	s.Must("ask", "hi")
	testkit.Equal(t, "the chats that left", len(lab.Seen("/chat/completions")), 0)
}

func TestAKeyOpensOnlyItsModels(t *testing.T) {
	s, _, _, _ := withCluster(t)
	s.Must("models", "alias", "best", "lab/big", "tiny-b")
	s.Must("openai", "default", "tiny-b")
	for i, row := range []struct{ only, listed, refused string }{
		{"TINY-A", "tiny-a", "tiny-b lab/big best unknown"},
		{"lab/*", "lab/big best", "tiny-a tiny-b"},
		{"best", "best", "lab/big tiny-b"},
	} {
		key := s.NewOpenAIApp(fmt.Sprint("key", i), "--models", row.only)
		var listed []string
		for _, model := range harness.Parse[[]struct{ ID string }](t, key.Get("/v1/models").Want(200).Field("data")) {
			listed = append(listed, model.ID)
			harness.Send(t, key.ChatRequest(model.ID, false)).Want(200)
		}
		testkit.Equal(t, "the listing of "+row.only, strings.Join(listed, " "), row.listed)
		for model := range strings.FieldsSeq(row.refused) {
			harness.Send(t, key.ChatRequest(model, false)).Want(403, "does not open")
			key.Post("/api/generate", `{"model":"`+model+`","keep_alive":0}`).Want(403)
			key.Post("/api/show", `{"model":"`+model+`"}`).Want(404)
		}
	}
	s.Fails(1, []string{"openai", "key", "allow", "key0", "nowhere"}, "servers list")
	s.Must("openai", "key", "allow", "key0", "lab")
	s.Must("servers", "rm", "lab")
	testkit.Equal(t, "the leave outlives its server", strings.Contains(s.Must("openai", "key", "list", "--json"), `"servers"`), false)
}

func TestAServersKeyGoesToNoOtherHost(t *testing.T) {
	t.Parallel()
	const key = "sk-of-the-lab"
	s, lab, other := harness.NewScratch(t), harness.NewCluster(t), harness.NewCluster(t)
	s.PrivateKeyring()
	var redirects atomic.Bool
	front := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch {
		case redirects.Load():
			http.Redirect(w, r, other.URL+r.URL.Path, http.StatusTemporaryRedirect)
		case secret.Bearer(r) != key:
			http.Error(w, "no key", http.StatusUnauthorized)
		default:
			lab.ServeHTTP(w, r)
		}
	}))
	defer front.Close()
	s.Fails(1, []string{"servers", "add", "lab", front.URL}, "--key-stdin")
	testkit.Equal(t, "the exit code", s.RunWithInput(key+"\n", "servers", "add", "lab", front.URL, "--key-stdin").Code, 0)
	s.Must("restart")
	testkit.Contains(t, s.Must("ask", "-m", "lab/big", "hi"), "Far")

	redirects.Store(true)
	s.Fails(1, []string{"ask", "-m", "lab/big", "hi"}, "Temporary Redirect")
	s.Must("servers", "list")
	file := s.Paths.InHost("gaiad-servers.json")
	saved := testkit.ReadFile(t, file)
	testkit.WriteFile(t, file, strings.Replace(saved, front.URL, other.URL, 1))
	testkit.Eventually(t, "the edit is followed", func() bool {
		return strings.Contains(s.Run("ask", "-m", "lab/big", "hi").Stderr, "cannot read the key of lab")
	})
	for _, request := range other.Seen("") {
		testkit.Equal(t, "the key at the other host", request.Header.Get("Authorization"), "")
	}
	testkit.Equal(t, "the key is in a file", strings.Contains(saved+s.Log(), key), false)
}

func TestAGaiadPassesOnPriorityAndRefusesALoop(t *testing.T) {
	desk, deskLemond, deskApp := harness.OpenAIHome(t)
	laptop := harness.NewScratch(t)
	laptopApp := laptop.EnableOpenAI()
	add := func(s *harness.Scratch, name string, other harness.OpenAIApp) harness.Result {
		return s.RunWithInput(other.Key, "servers", "add", name, other.URL, "--key-stdin")
	}
	desk.PrivateKeyring()
	laptop.PrivateKeyring()
	desk.Must("restart")
	laptop.Must("restart")
	testkit.Contains(t, add(laptop, "self", laptopApp).Stderr, "has come back")
	testkit.Equal(t, "the errors", add(laptop, "desk", deskApp).Stderr+add(desk, "laptop", laptopApp).Stderr, "")
	testkit.Contains(t, laptop.Must("servers", "list"), "gaiad")
	testkit.Equal(t, "the listing goes round", strings.Contains(desk.Must("models", "list"), "laptop/desk"), false)

	deskLemond.Hold(script.Answer)
	answer, _ := laptop.NewOpenAIApp("batch", "--priority", "background").BeginChat("desk/tiny-a")
	testkit.Equal(t, "the priority there", desk.AwaitSlotQueue("app", 0).Active.Priority, client.Background)
	deskLemond.LetGo()
	(<-answer).Want(200, "Hello", `"model":"desk/tiny-a"`)

	desk.Must("models", "alias", "there", "tiny-a")
	testkit.Eventually(t, "the alias is listed", func() bool { return laptop.Run("models", "alias", "back", "desk/there").Code == 0 })
	testkit.Eventually(t, "and so is this", func() bool { return desk.Run("models", "alias", "there", "laptop/back").Code == 0 })
	harness.Send(t, laptopApp.ChatRequest("back", false)).Want(508, "has come back")
}

func TestAnAliasOfAnAliasKeepsItsModelsAndNoDefaultOutlivesOne(t *testing.T) {
	s, _, app, _ := withCluster(t)
	s.Must("models", "alias", "best", "lab/big", "tiny-a")
	testkit.Contains(t, s.Must("models", "alias", "gpt-4", "best", "tiny-a", "tiny-b"), "lab/big, or else tiny-a, or else tiny-b")
	s.Must("models", "pull", "best")
	s.Must("openai", "default", "best")
	s.Must("models", "alias", "--rm", "best")
	app.Post("/v1/chat/completions", `{`+greeting+`}`).Want(400, "gaiad openai default")
}

func TestOllamasCloudModelsNeedLeave(t *testing.T) {
	s, _, app, lab := withCluster(t)
	harness.Send(t, app.ChatRequest("lab/gpt-oss:120b-cloud", false)).Want(403, "gaiad openai key allow app cloud")
	s.Must("config", "set", "network_policy", "local_ai_only")
	s.Fails(1, []string{"ask", "-m", "lab/glm:cloud", "hi"}, "local_ai_only")
	testkit.Equal(t, "the chats that left", len(lab.Seen("/chat/completions")), 0)
}

func TestAnAddedServersWorkIsNoUseOfLemonade(t *testing.T) {
	s, _, app, _ := withCluster(t)
	idleSince := func() time.Time {
		list := harness.Parse[client.Registrants](t, s.Call("GET", harness.ClientsRoute, "").Want(200).Body)
		return time.Now().Add(-clock.Duration(*cmp.Or(list.IdleSeconds, new(0.0))))
	}
	testkit.Eventually(t, "it has been idle for a second", func() bool { return time.Since(idleSince()) > time.Second })
	began := time.Now()
	harness.Send(t, app.ChatRequest("lab/big", false)).Want(200)
	s.AwaitNoRuns()
	testkit.Equal(t, "its idle time ran on", idleSince().Before(began), true)
}

func TestAPauseHoldsBackgroundWorkForAServerOnThisMachine(t *testing.T) {
	s, _, app, lab := withCluster(t)
	batch := s.NewOpenAIApp("batch", "--priority", "background")
	s.Must("pause")
	held, _ := batch.BeginChat("lab/big")
	testkit.Eventually(t, "it has arrived", func() bool { return strings.Contains(s.Must("runs"), "batch") })
	harness.Send(t, app.ChatRequest("lab/big", false)).Want(200)
	testkit.Equal(t, "the chats that were sent", len(lab.Seen("/chat/completions")), 1)
	s.Must("resume")
	(<-held).Want(200, "Far")
}

func TestAnAliasPassesOverAFrozenServer(t *testing.T) {
	testkit.Slow(t)
	s, _, app, lab := withCluster(t)
	s.Must("models", "alias", "best", "lab/big", "tiny-a")
	letGo := lab.Hold()
	defer letGo()
	harness.Send(t, app.ChatRequest("best", false)).Want(200, `"model":"tiny-a"`)
}
