package models

import (
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	agentscript "gaiad/integration/standin/agent/script"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

const (
	chatPrompt = ">>> "
	ctrlC      = "\x03"
)

// send types a message, and returns the screen up to the next prompt.
func send(chat *harness.Terminal, message string) string {
	return chat.Type(message + "\r").Until(chatPrompt)
}

func TestChatWithARealModel(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("LEMONADE_BASE_URL=" + runLlamaServer(s, writeModel(s, "tiny", gguf.Model{Reply: realReply}), "--ctx-size", "1024"))
	answer := strings.Join(realReply, "")
	chat := s.OpenTerminal("chat", "--session", "tea")
	chat.Until(chatPrompt)

	testkit.Contains(t, send(chat, "one"), answer)
	testkit.Contains(t, send(chat, "\x1b[200~two\rlines\x1b[201~"), answer)

	thaw := func() {}
	for process, command := range s.Processes() {
		if strings.Contains(command, "llama-server") {
			thaw = harness.Freeze(t, process)
		}
	}
	chat.Type("never answered\r")
	testkit.Eventually(t, "the question is being answered", func() bool { return len(runsOf(s)) > 0 })
	testkit.Contains(t, chat.Type(ctrlC).Until(chatPrompt), "Stopped.")
	thaw()

	var long strings.Builder // a character is a token, so these five are twice the context
	for range 5 {
		screen := send(chat, strings.Repeat("x", 400))
		testkit.Contains(t, screen, answer)
		long.WriteString(screen)
	}
	testkit.Contains(t, long.String(), "longer than the model's context")
	testkit.Equal(t, "exit code", chat.Type("/bye\r").ExitCode(), 0)

	kept, err := s.Client().Conversation(t.Context(), "tea")
	testkit.Check(t, err)
	testkit.Equal(t, "messages kept", len(kept.Messages), 14)
	testkit.Equal(t, "the pasted one", kept.Messages[2].Content, "two\nlines")
	testkit.Equal(t, "the session's next answer", s.Fails(0, []string{"ask", "--session", "tea", "q"}, "left out").Stdout, answer+"\n")
}

func runsOf(s *harness.Scratch) []client.Run {
	view, err := s.Client().Overview(s.T.Context())
	testkit.Check(s.T, err)
	return view.Runs
}

func TestChat(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallAgent("echo")
	server := s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{Reasoning: []string{"hm"}})
	s.Fails(2, []string{"chat"}, "needs a terminal")
	chat := s.OpenTerminal("chat")
	chat.Until(chatPrompt)

	t.Run("reasoning is dimmed", func(t *testing.T) {
		testkit.Contains(t, send(chat, "first"), "\x1b[2mhm\x1b[22m\r\nHello from model A.")
	})
	t.Run("commands change the next request", func(t *testing.T) {
		testkit.Contains(t, send(chat, "/model tiny-c"), "try tiny-a, tiny-b")
		testkit.Contains(t, send(chat, "/nope"), "no command /nope")
		send(chat, "/model tiny-b")
		send(chat, "/system Be brief")
		send(chat, "/etc/hosts is?")
		testkit.Contains(t, server.LastChat(), `"model":"tiny-b"`, `"Be brief"},{"role":"user","content":"first"}`, "/etc/hosts")
		send(chat, "/clear")
		send(chat, "\x1b[A\x1b[A")
		testkit.Contains(t, server.LastChat(), `"Be brief"},{"role":"user","content":"/etc/hosts is?"}]`)
	})
	t.Run("Ctrl+C stops an answer in the middle", func(t *testing.T) {
		server.Hold(script.Answer)
		chat.Type("q\r").Until("Hello")
		chat.Type(ctrlC).Until(chatPrompt)
		server.Await(script.Abandoned, 1)
		server.LetGo()
		testkit.Contains(t, chat.Type("typo"+ctrlC).Until(chatPrompt), "Not sent")
	})
	t.Run("it shows its place in the queue", func(t *testing.T) {
		release := s.TakeSlot(`{"model":"other","name":"indexer"}`)
		chat.Type("q\r").Until("position 1 of 1")
		release()
		testkit.Contains(t, chat.Until(chatPrompt), "Hello from model A.")
	})
	t.Run("leaving frees the memory", func(t *testing.T) {
		testkit.Equal(t, "models before", len(server.Loaded()), 1)
		testkit.Equal(t, "exit code", chat.Type("\x04").ExitCode(), 0)
		testkit.Eventually(t, "no model is loaded", func() bool { return len(server.Loaded()) == 0 })
	})
	t.Run("another agent asks for a confirmation", func(t *testing.T) {
		chat := s.OpenTerminal("chat", "--agent", "echo")
		chat.Until(chatPrompt)
		testkit.Contains(t, send(chat, "/system x"), "--agent assistant")
		chat.Type(agentscript.Confirm + "\r").Until("Allow it?")
		testkit.Contains(t, send(chat, "y"), "decision: allow")
		chat.Type(agentscript.Confirm + "\r").Until("Allow it?")
		testkit.Contains(t, chat.Type(ctrlC).Until(chatPrompt), "Stopped.")
		testkit.Equal(t, "exit code", chat.Type("/bye\r").ExitCode(), 0)
	})
}
