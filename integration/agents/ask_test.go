package agents

import (
	"context"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestAskFromAColdHomeThenStopLeavesNoProcess(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	got := s.RunWithInput("\xef\xbb\xbfpiped\r\ntext", "ask", "two", "words")
	testkit.Equal(t, "the result", got, harness.Result{Stdout: harness.StandinAnswer})
	testkit.Contains(t, server.LastChat(), `"content":"two words\n\npiped\ntext"`, `"model":"tiny-a"`)
	testkit.Contains(t, s.Must("status"), "Lemonade, running, version 2026.44.1", "assistant")
	s.Must("stop")
	testkit.Equal(t, "processes", len(s.Processes()), 0)
}

func TestTheModelIsTheRequestsThenTheSettingThenGAIAsDefault(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	asked := func(want string, flags ...string) {
		t.Helper()
		s.Must(append([]string{"ask", "q"}, flags...)...)
		testkit.Contains(t, server.LastChat(), `"model":"`+want+`"`)
	}
	models := []script.Model{{ID: "vectors", Labels: []string{"embeddings"}, Downloaded: true}, {ID: "one", Downloaded: true}, {ID: "two", Downloaded: true}}
	server.Set(script.Behaviour{Models: models})
	asked("one")
	server.Set(script.Behaviour{Models: append(models, script.Model{ID: "Gemma-4-E4B-it-GGUF", Downloaded: true})})
	asked("Gemma-4-E4B-it-GGUF")
	s.Must("config", "set", "default_model", "two")
	asked("two")
	asked("one", "--model", "one")
	s.Fails(1, []string{"ask", "q", "--model", "nope"}, "nope")
}

func TestAskWithNoModelServerNamesBothWaysToGetOne(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.Equal(t, "stdout", s.Fails(1, []string{"ask", "q"}, "gaiad init", "LEMONADE_BASE_URL").Stdout, "")
	s.Setenv("LEMONADE_BASE_URL=http://127.0.0.1:1/v1")
	s.Fails(1, []string{"ask", "q"}, "gaiad restart")
	s.Must("restart")
	s.Fails(1, []string{"ask", "q"}, "127.0.0.1:1", "gaiad init", "LEMONADE_BASE_URL")
}

func TestTheAssistantQueuesHoldsTheSlotAndLetsGoOnCtrlC(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Hold(script.Answer)
	s.Start()
	release := s.TakeSlot(`{"model":"other","name":"indexer"}`)
	ask := s.Begin(s.Command("ask", "--stream", "q"))
	testkit.Eventually(t, "its place is shown", func() bool { return ask.Stderr.Has("position 1 of 1; indexer") })
	testkit.Equal(t, "chats while it waits", server.Count(harness.ChatRequest), 0)
	release()
	testkit.Eventually(t, "the first token is shown", func() bool { return ask.Stdout.Has("Hello") })
	testkit.Equal(t, "the holder", s.SlotQueue().Active.SlotUser, client.SlotUser{
		Model: "tiny-a", Holder: "assistant", Name: fmt.Sprintf("gaiad ask (pid %d)", ask.Process.PID), Priority: client.Interactive,
	})

	harness.PressCtrlC(t, ask.Process)
	testkit.Equal(t, "exit code", ask.Wait().Code, 130)
	server.Await(script.Abandoned, 1)
	testkit.Eventually(t, "the slot is free", func() bool { return s.SlotQueue().Active == nil })
}

func TestTheAssistantServesTheAgentContract(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	s.Setenv("GAIA_MODEL_LEASE_WAIT_S=0.2")
	s.Must("lemonade", "start")
	assistant := s.Agent("assistant")
	base := *assistant.Ensure().BaseURL
	direct := func(path, header, value string) harness.Reply {
		request := harness.NewRequest(t, http.MethodGet, base+path, "", "")
		request.Header.Set(header, value)
		if header == "Host" {
			request.Host = value
		}
		return harness.Send(t, request)
	}
	direct("/v1/assistant/version", "Accept", "*/*").Want(200).WantFields("apiVersion", `"2.6"`, "agent", `"assistant"`)
	direct("/v1/assistant/init", "Authorization", "Bearer wrong").Want(401)
	direct("/health", "Host", "example.com").Want(400)
	direct("/health", "Origin", "https://example.com").Want(403)
	assistant.Call(http.MethodGet, "/health", "").Want(404) // which the TUI takes as alive
	ready := assistant.Call(http.MethodGet, "/init", "").Want(200).WantFields("ready", "true", "hint", "null")
	testkit.Equal(t, "the gate", ready.Field("lemonade", "reachable")+ready.Field("lemonade", "compatible")+ready.Field("model", "present"), "truetruetrue")

	server.Hold(script.Answer)
	query := client.Query{Query: "and now?", Context: []client.Message{{Role: "user", Content: "earlier"}}, Priority: client.Background}
	for event, err := range s.Client().Query(context.Background(), "assistant", query) {
		testkit.Check(t, err)
		if event.Delta == "Hello" {
			testkit.Equal(t, "its priority", s.SlotQueue().Active.Priority, client.Background)
			server.LetGo()
		}
	}
	testkit.Contains(t, server.LastChat(), `[{"role":"user","content":"earlier"},{"role":"user","content":"and now?"}]`)

	release := s.TakeSlot(`{"model":"other"}`)
	waiting := assistant.Query("q")
	queued := harness.Reply{T: t, Body: strings.TrimPrefix(waiting.Until("model_queue"), "data:")}
	testkit.Equal(t, "its queue report", queued.Field("queue", "scope")+queued.Field("queue", "position")+queued.Field("queue", "holder_model"), `"daemon"1"other"`)
	testkit.Contains(t, waiting.Last().Detail, "gave up waiting")
	release()

	s.Must("lemonade", "stop")
	testkit.Equal(t, "reachable", assistant.Call(http.MethodGet, "/init", "").Want(503, `"model"`).Field("lemonade", "reachable"), "false")
	testkit.Equal(t, "an answer that wakes it", assistant.Query("q").Last().Answer+"\n", harness.StandinAnswer)
}

func TestTheAssistantCopesWithLemonadesFaults(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Fault: script.SwapRace, FaultTimes: 1})
	testkit.Equal(t, "after a lost swap", s.Must("ask", "q"), harness.StandinAnswer)
	server.Set(script.Behaviour{Fault: script.Overflow})
	s.Fails(1, []string{"ask", "q"}, "context size")
	server.Set(script.Behaviour{Fault: script.ChildDies})
	testkit.Equal(t, "a begun answer", s.Fails(1, []string{"ask", "q"}, "watchdog").Stdout, "Hello\n")

	before := server.Set(script.Behaviour{Fault: script.Crash}).Count(harness.ChatRequest)
	s.Fails(1, []string{"ask", "q"}, "model server")
	testkit.Equal(t, "requests to a server that keeps dying", server.Count(harness.ChatRequest)-before, 2)
}

func TestAskPrefersTheFlagshipAndReportsHowItsRunEnded(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	gaia := s.InstallAgent("gaia")
	got := s.Run("ask", "café \x1b[2J")
	testkit.Equal(t, "the result", got, harness.Result{Stdout: "you said: café [2J\n", Stderr: "thinking\n"})
	testkit.Contains(t, gaia.Self().Seen[0].Body, `"can_answer_questions":false`, `"surface":"cli"`, `"context":[]`)

	s.Fails(3, []string{"ask", agentscript.Confirm}, "held back", "Delete notes.txt")
	s.Fails(1, []string{"ask", agentscript.Input}, "Which tea?")
	s.Fails(1, []string{"ask", agentscript.ToolFail}, "search")
	s.Fails(1, []string{"ask", agentscript.Fail}, "the stand-in failed")
	s.Fails(1, []string{"ask", agentscript.Quit}, "went away")
	s.Fails(1, []string{"ask", agentscript.Hold, "--timeout", "300ms"}, "--timeout")
	s.Fails(1, []string{"ask", "q", "--agent", "nobody"}, "no agent")
	testkit.Equal(t, "a run was cancelled", gaia.Saw("/cancel"), true)
}

func TestAskWithAConfirmationThatCannotBeDelivered(t *testing.T) {
	t.Parallel()
	ask := func(t *testing.T, id string, behaviour agentscript.Behaviour, offered bool) *harness.Agent {
		s := harness.NewScratch(t)
		agent := s.InstallAgent(id).Set(behaviour)
		got := s.RunAtTerminal("Allow it?", "y", "ask", "--agent", id, agentscript.Confirm)
		testkit.Contains(t, got.Stdout, "decision: deny", "held back")
		testkit.Equal(t, "it was offered", strings.Contains(got.Stdout, "Allow it?"), offered)
		testkit.Equal(t, "exit code", got.Code, 3)
		return agent
	}
	t.Run("email's numbers are its own", func(t *testing.T) {
		email := ask(t, "email", agentscript.Behaviour{APIVersion: "2.24", NoDecisions: true}, false)
		testkit.Equal(t, "it got a field of the flagship's", strings.Contains(email.Self().Seen[0].Body, "surface"), false)
	})
	t.Run("any agent may lack the route", func(t *testing.T) {
		ask(t, "echo", agentscript.Behaviour{APIVersion: "2.14", NoDecisions: true}, false)
	})
	t.Run("a decision may come too late", func(t *testing.T) {
		ask(t, "echo", agentscript.Behaviour{Impatient: true}, true)
	})
}

func TestAskPutsTheAgentsQuestionsToAPerson(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallAgent("echo")
	for _, c := range []struct {
		question, prompt, typed, want string
		code                          int
	}{
		{agentscript.Confirm, "Allow it?", "y", "decision: allow", 0},
		{agentscript.Confirm, "Allow it?", "n", "decision: deny", 3},
		{agentscript.Input, "2. Black", "coffee\n2", "choice: b", 0},
	} {
		got := s.RunAtTerminal(c.prompt, c.typed, "ask", "--agent", "echo", c.question)
		testkit.Contains(t, got.Stdout, c.want)
		testkit.Equal(t, "exit code", got.Code, c.code)
	}
	declined := s.RunAtTerminal("Run `gaiad init` now?", "n", "ask", "q")
	testkit.Equal(t, "exit code with init declined", declined.Code, 1)
}
