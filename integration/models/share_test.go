package models

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const chats = "POST /chat/completions"

// sharingHome has a Lemonade whose answers are held after their first token.
func sharingHome(t *testing.T, behaviour script.Behaviour) (s *harness.Scratch, server *harness.Lemond, person, batch harness.OpenAIApp) {
	t.Parallel()
	s = harness.NewScratch(t)
	behaviour.Hold = []script.Step{script.Answer}
	behaviour.Models = append(script.DefaultModels(),
		script.Model{ID: "tiny-c", Labels: []string{"chat"}, Downloaded: true}, script.Model{ID: "embed", Labels: []string{"embeddings"}, Downloaded: true})
	server = s.InstallLemonade(harness.PinnedLemonade).Set(behaviour)
	return s, server, s.EnableOpenAI(), s.NewOpenAIApp("batch", "--priority", "background")
}

func begin(app harness.OpenAIApp, path, body string) <-chan harness.Reply {
	request := harness.NewRequest(app.S.T, http.MethodPost, app.URL+"/v1"+path, app.Key, body)
	done := make(chan harness.Reply, 1)
	go func() { done <- app.Attempt(request) }()
	return done
}

func say(app harness.OpenAIApp, model, prompt string) <-chan harness.Reply {
	return begin(app, "/chat/completions", fmt.Sprintf(`{"model":%q,"messages":[{"role":"user","content":%q}]}`, model, prompt))
}

// awaitSlot waits for the holders' models, and then what each waiter waits for, as in "tiny-a tiny-a | seats".
func awaitSlot(s *harness.Scratch, want string) {
	s.T.Helper()
	testkit.Eventually(s.T, "the slot shows "+want, func() bool {
		queue := s.SlotQueue()
		var words []string
		for _, holder := range queue.Holders {
			words = append(words, holder.Model)
		}
		words = append(words, "|")
		for _, waiter := range queue.Waiting {
			words = append(words, string(waiter.WaitsFor))
		}
		return strings.Join(words, " ") == want
	})
}

func wantHello(answers ...<-chan harness.Reply) {
	for _, answer := range answers {
		(<-answer).Want(200, `"content":"Hello from model A."`)
	}
}

func TestSharingALoadedModel(t *testing.T) {
	s, server, person, batch := sharingHome(t, script.Behaviour{Slots: 3})
	s.Must("lemonade", "start")
	server.Load("tiny-a")
	answers := []<-chan harness.Reply{say(batch, "tiny-a", "1"), say(batch, "tiny-a", "2"), say(batch, "tiny-a", "3")}
	t.Run("background work leaves a seat", func(*testing.T) { awaitSlot(s, "tiny-a tiny-a | reserved") })
	t.Run("which a person takes", func(t *testing.T) {
		server.Await(chats, 2) // a holder's request may not have arrived yet
		answers = append(answers, say(person, "tiny-a", "4"))
		server.Await(chats, 3)
		testkit.Contains(t, s.Must("ps"), "held by batch and 2 more, 1 waiting", "shared", "answering all the requests it can")
	})
	t.Run("an embedding waits for no chat", func(*testing.T) {
		(<-begin(person, "/embeddings", `{"model":"embed","input":"x"}`)).Want(200, "embedding")
	})
	t.Run("background work stays out of the conversation's slot", func(t *testing.T) {
		testkit.Contains(t, server.Seen(chats)[0].Body+server.Seen(chats)[1].Body, `"id_slot":1`, `"id_slot":2`)
		testkit.Contains(t, server.Seen(chats)[2].Body, `"id_slot":0`)
	})
	server.LetGo()
	wantHello(answers...)
	testkit.Equal(t, "requests", server.Count(chats), 4)
}

func TestSharingTwoChatModels(t *testing.T) {
	s, server, person, _ := sharingHome(t, script.Behaviour{Slots: 2, MaxLoaded: 2})
	first := person.FirstToken()
	second := say(person, "tiny-b", "")
	awaitSlot(s, "tiny-a tiny-b |")
	third := say(person, "tiny-c", "")
	awaitSlot(s, "tiny-a tiny-b | eviction")
	fourth := say(person, "tiny-b", "")
	awaitSlot(s, "tiny-a tiny-b tiny-b | eviction")
	testkit.Check(t, first.Body.Close())
	server.Await(script.Evicted, 1)
	testkit.Equal(t, "the evicted model", server.Seen(script.Evicted)[0].Body, "tiny-a")
	server.LetGo()
	wantHello(second, third, fourth)
}

func TestSharingAContext(t *testing.T) {
	s, server, person, _ := sharingHome(t, script.Behaviour{Slots: 4})
	t.Run("prompts that may not fit take turns", func(t *testing.T) {
		long := strings.Repeat("x", 40000)
		first, second := say(person, "tiny-a", long), say(person, "tiny-a", long)
		awaitSlot(s, "tiny-a | context")
		server.LetGo()
		wantHello(first, second)
		testkit.Equal(t, "overflows", server.Count(script.Overflowed), 0)
	})
	t.Run("those that overflow all the same run again alone", func(t *testing.T) {
		server.Hold(script.Answer)
		first, second := say(person, "tiny-a", script.Expand), say(person, "tiny-a", script.Expand)
		server.Await(script.Seated, 4)
		server.LetGo()
		wantHello(first, second)
		testkit.Equal(t, "overflows", server.Count(script.Overflowed), 2)
		s.AwaitLog("slot.overflowed")
	})
}

func TestInterruptingBackgroundWork(t *testing.T) {
	const lease = `{"model":"tiny-a","priority":"interactive","name":"gaia"}`
	t.Run("a plain request, at most twice, and its caller sees one answer", func(t *testing.T) {
		s, server, _, batch := sharingHome(t, script.Behaviour{})
		answer := say(batch, "tiny-a", "")
		for i := range 2 {
			server.Await(chats, i+1)
			release := s.TakeSlot(lease)
			server.Await(script.Abandoned, i+1)
			testkit.Contains(t, s.Must("ps"), fmt.Sprintf("(interruptions: %d)", i+1))
			release()
		}
		server.Await(chats, 3)
		third := s.QueueFor(`{"model":"tiny-a","priority":"interactive","stream":true}`)
		third.Until(`"waits_for":"lease"`)
		server.LetGo()
		(<-answer).Want(200, `"content":"Hello from model A."`, `"model":"tiny-a"`, `"completion_tokens":5`)
		third.Until(`"granted"`)
		testkit.Equal(t, "requests", server.Count(chats), 3)
		s.AwaitLog("batch gave up tiny-a for gaia")
		s.Call("GET", "/host/v1/metrics", "").Want(200, `gaiad_slot_reruns_total{cause="interrupted"} 2`)
	})
	t.Run("a schedule, for a person who needs another model", func(t *testing.T) {
		s, server, person, _ := sharingHome(t, script.Behaviour{})
		s.Must(harness.ScheduleArgs("tea", "--model", "tiny-a")...)
		run := s.Begin(s.Command("schedule", "run", "tea"))
		server.Await(chats, 1)
		answer := say(person, "tiny-b", "")
		awaitSlot(s, "tiny-b | eviction")
		server.LetGo()
		wantHello(answer)
		testkit.Equal(t, "the schedule's answer", run.Wait().Stdout, harness.ScheduledAnswer)
	})
	t.Run("not what has begun, opts out or cannot be assembled", func(t *testing.T) {
		s, server, _, batch := sharingHome(t, script.Behaviour{})
		steady := s.NewOpenAIApp("steady", "--priority", "background", "--no-interrupt")
		s.Must(harness.ScheduleArgs("tea", "--model", "tiny-a", "--no-interrupt")...)
		for i, start := range []func(){
			func() { batch.FirstToken() },
			func() { say(steady, "tiny-a", "") },
			func() { begin(batch, "/chat/completions", `{"model":"tiny-a","messages":[],"logprobs":true}`) },
			func() { s.Begin(s.Command("schedule", "run", "tea")) },
		} {
			server.Hold(script.Answer)
			start()
			server.Await(chats, i+1)
			s.Call("POST", harness.LeasePath, `{"model":"tiny-b","priority":"interactive","timeout":0.2}`).Want(504)
			server.LetGo()
			server.Await(script.Answered, i+1)
			awaitSlot(s, "|")
		}
		testkit.Equal(t, "abandoned answers", server.Count(script.Abandoned), 0)
	})
}

func TestSharingWithLeases(t *testing.T) {
	s, server, person, _ := sharingHome(t, script.Behaviour{Slots: 3})
	t.Run("a plain lease keeps its pool, and only that", func(*testing.T) {
		release := s.TakeSlot(`{"model":"tiny-a"}`)
		answer, leave := person.BeginChat("tiny-a")
		awaitSlot(s, "tiny-a | lease")
		(<-begin(person, "/embeddings", `{"model":"embed","input":"x"}`)).Want(200)
		s.Call("POST", harness.LeasePath, `{"model":"embed","timeout":0}`).Want(504)
		leave()
		<-answer
		awaitSlot(s, "tiny-a |")
		release()
	})
	t.Run("a lease may share, as the assistant's does", func(t *testing.T) {
		answer := say(person, "tiny-a", "")
		server.Await(chats, 1)
		defer s.TakeSlot(`{"model":"tiny-a","share":true,"context_tokens":100}`)()
		ask := s.Begin(s.Command("ask", "--model", "tiny-a", "hi"))
		awaitSlot(s, "tiny-a tiny-a tiny-a |")
		server.LetGo()
		wantHello(answer)
		testkit.Equal(t, "the assistant's answer", ask.Wait().Stdout, harness.ScheduledAnswer)
		awaitSlot(s, "tiny-a |")
		testkit.Equal(t, "the lease", s.SlotQueue().Holders[0].SlotUser, client.SlotUser{Model: "tiny-a", Holder: "host", Priority: client.Background})
	})
}
