package integration

import (
	"context"
	"net/http"
	"strings"
	"testing"

	"gaiad/client"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const (
	standinAnswer = "Hello from model A.\n"
	chatRequest   = "POST /chat/completions"
)

func (l *lemond) lastChat() string {
	chats := l.seen(chatRequest)
	return chats[len(chats)-1].Body
}

func TestAskFromAColdHomeThenStopLeavesNoProcess(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	got := s.runWithInput("\xef\xbb\xbfpiped\r\ntext", "ask", "two", "words")
	testkit.Equal(t, "the result", got, result{stdout: standinAnswer})
	testkit.Contains(t, server.lastChat(), `"content":"two words\n\npiped\ntext"`, `"model":"tiny-a"`)
	testkit.Contains(t, s.must("status"), "Lemonade, running, version 2026.44.1", "assistant")
	s.must("stop")
	testkit.Equal(t, "processes", len(s.processes()), 0)
}

func TestTheModelIsTheRequestsThenTheSettingThenGAIAsDefault(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	asked := func(want string, flags ...string) {
		t.Helper()
		s.must(append([]string{"ask", "q"}, flags...)...)
		testkit.Contains(t, server.lastChat(), `"model":"`+want+`"`)
	}
	models := []script.Model{{ID: "vectors", Labels: []string{"embeddings"}, Downloaded: true}, {ID: "one", Downloaded: true}, {ID: "two", Downloaded: true}}
	server.set(script.Behaviour{Models: models})
	asked("one")
	server.set(script.Behaviour{Models: append(models, script.Model{ID: "Gemma-4-E4B-it-GGUF", Downloaded: true})})
	asked("Gemma-4-E4B-it-GGUF")
	s.must("config", "set", "default_model", "two")
	asked("two")
	asked("one", "--model", "one")
	s.fails(1, []string{"ask", "q", "--model", "nope"}, "nope")
}

func TestAskWithNoModelServerNamesBothWaysToGetOne(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	testkit.Equal(t, "stdout", s.fails(1, []string{"ask", "q"}, "gaiad init", "LEMONADE_BASE_URL").stdout, "")
	s.setenv("LEMONADE_BASE_URL=http://127.0.0.1:1/v1")
	s.fails(1, []string{"ask", "q"}, "gaiad restart")
	s.must("restart")
	s.fails(1, []string{"ask", "q"}, "127.0.0.1:1", "gaiad init", "LEMONADE_BASE_URL")
}

func TestTheAssistantQueuesHoldsTheSlotAndLetsGoOnCtrlC(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade).hold(script.Answer)
	s.start()
	release := s.takeSlot(`{"model":"other","name":"indexer"}`)
	ask := s.begin(s.command("ask", "q"))
	testkit.Eventually(t, "its place is shown", func() bool { return ask.stderr.Has("position 1 of 1; indexer") })
	testkit.Equal(t, "chats while it waits", server.count(chatRequest), 0)
	release()
	testkit.Eventually(t, "the first token is shown", func() bool { return ask.stdout.Has("Hello") })
	testkit.Equal(t, "the holder", s.slotQueue().Active.SlotUser, client.SlotUser{Model: "tiny-a", Holder: "assistant", Priority: client.Interactive})

	pressCtrlC(t, ask.process)
	testkit.Equal(t, "exit code", ask.wait().code, 130)
	server.await(script.Abandoned, 1)
	testkit.Eventually(t, "the slot is free", func() bool { return s.slotQueue().Active == nil })
}

func TestTheAssistantServesTheAgentContract(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade)
	s.setenv("GAIA_MODEL_LEASE_WAIT_S=0.2")
	s.must("lemonade", "start")
	assistant := s.agent("assistant")
	base := *assistant.ensure().BaseURL
	direct := func(path, header, value string) reply {
		request := newRequest(t, http.MethodGet, base+path, "", "")
		if request.Header.Set(header, value); header == "Host" {
			request.Host = value
		}
		return send(t, request)
	}
	direct("/v1/assistant/version", "Accept", "*/*").want(200).wantFields("apiVersion", `"2.6"`, "agent", `"assistant"`)
	direct("/v1/assistant/init", "Authorization", "Bearer wrong").want(401)
	direct("/health", "Host", "example.com").want(400)
	direct("/health", "Origin", "https://example.com").want(403)
	assistant.call(http.MethodGet, "/health", "").want(404) // which the TUI takes as alive
	ready := assistant.call(http.MethodGet, "/init", "").want(200).wantFields("ready", "true", "hint", "null")
	testkit.Equal(t, "the gate", ready.field("lemonade", "reachable")+ready.field("lemonade", "compatible")+ready.field("model", "present"), "truetruetrue")

	server.hold(script.Answer)
	query := client.Query{Query: "and now?", Context: []client.Message{{Role: "user", Content: "earlier"}}, Priority: client.Background}
	for event, err := range s.client().Query(context.Background(), "assistant", query) {
		testkit.Check(t, err)
		if event.Delta == "Hello" {
			testkit.Equal(t, "its priority", s.slotQueue().Active.Priority, client.Background)
			server.letGo()
		}
	}
	testkit.Contains(t, server.lastChat(), `[{"role":"user","content":"earlier"},{"role":"user","content":"and now?"}]`)

	release := s.takeSlot(`{"model":"other"}`)
	waiting := assistant.query("q")
	queued := reply{t: t, body: strings.TrimPrefix(waiting.until("model_queue"), "data:")}
	testkit.Equal(t, "its queue report", queued.field("queue", "scope")+queued.field("queue", "position")+queued.field("queue", "holder_model"), `"daemon"1"other"`)
	testkit.Contains(t, waiting.last().Detail, "gave up waiting")
	release()

	s.must("lemonade", "stop")
	testkit.Equal(t, "reachable", assistant.call(http.MethodGet, "/init", "").want(503, `"model"`).field("lemonade", "reachable"), "false")
	testkit.Equal(t, "an answer that wakes it", assistant.query("q").last().Answer+"\n", standinAnswer)
}

func TestTheAssistantCopesWithLemonadesFaults(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	server := s.installLemonade(pinnedLemonade).set(script.Behaviour{Fault: script.SwapRace, FaultTimes: 1})
	testkit.Equal(t, "after a lost swap", s.must("ask", "q"), standinAnswer)
	server.set(script.Behaviour{Fault: script.Overflow})
	s.fails(1, []string{"ask", "q"}, "context size")
	server.set(script.Behaviour{Fault: script.ChildDies})
	testkit.Equal(t, "a begun answer", s.fails(1, []string{"ask", "q"}, "watchdog").stdout, "Hello\n")

	before := server.set(script.Behaviour{Fault: script.Crash}).count(chatRequest)
	s.fails(1, []string{"ask", "q"}, "model server")
	testkit.Equal(t, "requests to a server that keeps dying", server.count(chatRequest)-before, 2)
}

func TestAskPrefersTheFlagshipAndReportsHowItsRunEnded(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	gaia := s.installAgent("gaia")
	got := s.run("ask", "café \x1b[2J")
	testkit.Equal(t, "the result", got, result{stdout: "you said: café [2J\n", stderr: "thinking\n"})
	testkit.Contains(t, gaia.self().Seen[0].Body, `"can_answer_questions":false`, `"surface":"cli"`, `"context":[]`)

	s.fails(3, []string{"ask", agentscript.Confirm}, "held back", "Delete notes.txt")
	s.fails(1, []string{"ask", agentscript.Input}, "Which tea?")
	s.fails(1, []string{"ask", agentscript.ToolFail}, "search")
	s.fails(1, []string{"ask", agentscript.Fail}, "the stand-in failed")
	s.fails(1, []string{"ask", agentscript.Quit}, "went away")
	s.fails(1, []string{"ask", agentscript.Hold, "--timeout", "300ms"}, "--timeout")
	s.fails(1, []string{"ask", "q", "--agent", "nobody"}, "no agent")
	testkit.Equal(t, "a run was cancelled", gaia.saw("/cancel"), true)
}

// atTerminal runs a command on a pseudo-terminal, and types each answer once its prompt has appeared.
const atTerminal = `
import os, pty, sys
prompt, answer, *command = sys.argv[1:]
pid, terminal = pty.fork()
if pid == 0: os.execv(command[0], command)
shown = b""
try:
    while chunk := os.read(terminal, 4096):
        shown += chunk
        if answer and prompt.encode() in shown: os.write(terminal, answer.encode() + b"\n"); answer = ""
except OSError: pass
sys.stdout.buffer.write(shown)
sys.exit(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
`

func (s *scratch) runAtTerminal(prompt, answer string, args ...string) result {
	s.t.Helper()
	onlyOn(s.t, "there is no pty module", "linux", "darwin")
	return s.begin(s.commandOf(realPython(s.t), append([]string{"-c", atTerminal, prompt, answer, s.program}, args...)...)).wait()
}

func TestAskWithAConfirmationThatCannotBeDelivered(t *testing.T) {
	t.Parallel()
	ask := func(t *testing.T, id string, behaviour agentscript.Behaviour, offered bool) *agent {
		s := newScratch(t)
		agent := s.installAgent(id).set(behaviour)
		got := s.runAtTerminal("Allow it?", "y", "ask", "--agent", id, agentscript.Confirm)
		testkit.Contains(t, got.stdout, "decision: deny", "held back")
		testkit.Equal(t, "it was offered", strings.Contains(got.stdout, "Allow it?"), offered)
		testkit.Equal(t, "exit code", got.code, 3)
		return agent
	}
	t.Run("email's numbers are its own", func(t *testing.T) {
		email := ask(t, "email", agentscript.Behaviour{APIVersion: "2.24", NoDecisions: true}, false)
		testkit.Equal(t, "it got a field of the flagship's", strings.Contains(email.self().Seen[0].Body, "surface"), false)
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
	s := newScratch(t)
	s.installAgent("echo")
	for _, c := range []struct {
		question, prompt, typed, want string
		code                          int
	}{
		{agentscript.Confirm, "Allow it?", "y", "decision: allow", 0},
		{agentscript.Confirm, "Allow it?", "n", "decision: deny", 3},
		{agentscript.Input, "2. Black", "coffee\n2", "choice: b", 0},
	} {
		got := s.runAtTerminal(c.prompt, c.typed, "ask", "--agent", "echo", c.question)
		testkit.Contains(t, got.stdout, c.want)
		testkit.Equal(t, "exit code", got.code, c.code)
	}
	declined := s.runAtTerminal("Run `gaiad init` now?", "n", "ask", "q")
	testkit.Equal(t, "exit code with init declined", declined.code, 1)
}
