package agents

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestAnswersKeepReasoningApartAndSayWhenTheyAreCut(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	sink := filepath.Join(s.Dir, "sink.txt")
	s.Must("schedule", "add", "--name", "tea", "--cron", "0 0 1 1 *", "--prompt", "q", "--sink", "file:"+sink)
	scheduled := func() client.ScheduleRun {
		s.Run("schedule", "run", "tea")
		return harness.Parse[client.ScheduleHistory](t, s.Must("schedule", "history", "--json")).Runs[0]
	}
	asked := func() harness.Reply { return harness.Reply{T: t, Body: s.Run("ask", "--json", "q").Stdout} }

	for name, behaviour := range map[string]script.Behaviour{
		"a field": {Reasoning: []string{"h", "m"}, Reply: []string{"42"}},
		"tags":    {Reply: []string{"<think>hm</", "think>42"}},
	} {
		t.Run("reasoning in "+name, func(t *testing.T) {
			server.Set(behaviour)
			testkit.Equal(t, "ask", s.Run("ask", "q"), harness.Result{Stdout: "42\n", Stderr: "hm\n"})
			run := scheduled()
			testkit.Equal(t, "the history", run.Reasoning+"|"+run.Output, "hm|42")
		})
	}
	t.Run("reasoning with only its closing tag", func(t *testing.T) {
		server.Set(script.Behaviour{Reply: []string{"hm", "</think>42"}})
		asked().WantFields("answer", `"42"`, "reasoning", `"hm"`, "cut", "false", "model", `"tiny-a"`)
		testkit.Contains(t, s.Run("ask", "--stream", "q").Stderr, "was the model's reasoning")
		testkit.Equal(t, "the history", scheduled().Output, "42")
		testkit.Equal(t, "the sink has reasoning", strings.Contains(testkit.ReadFile(t, sink), "hm"), false)
	})
	t.Run("only reasoning", func(t *testing.T) {
		server.Set(script.Behaviour{Reasoning: []string{"hm"}, Reply: []string{}, Length: true})
		testkit.Equal(t, "stdout", s.Fails(1, []string{"ask", "q"}, "length limit while still reasoning").Stdout, "")
		testkit.Contains(t, asked().Field("error"), "length limit")
		testkit.Contains(t, scheduled().Error, "length limit")
	})
	t.Run("a cut answer", func(t *testing.T) {
		server.Set(script.Behaviour{Length: true})
		testkit.Equal(t, "stdout", s.Fails(0, []string{"ask", "q"}, "was cut").Stdout, harness.StandinAnswer)
		asked().WantFields("cut", "true")
		testkit.Equal(t, "cut in the history", scheduled().Cut, true)
		testkit.Contains(t, testkit.ReadFile(t, sink), "[cut at the model's length limit]")
	})
}

func TestAskOptions(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade)
	t.Run("a system prompt, an image and stats", func(t *testing.T) {
		image := testkit.WriteFile(t, filepath.Join(s.Dir, "a.gif"), "GIF89a")
		s.Fails(0, []string{"ask", "-m", "tiny-b", "--system", "Be brief", "--image", image, "--stats", "q"}, "tiny-b, 25 prompt tokens, 5 answer tokens")
		testkit.Contains(t, server.LastChat(), `[{"role":"system","content":"Be brief"},`, `{"url":"data:image/gif;base64,R0lGODlh"}`)
		s.Fails(1, []string{"ask", "--image", s.Paths.Log(), "q"}, "is not an image")
		s.Fails(1, []string{"ask", "--agent", "email", "--image", image, "q"}, "--agent assistant")
	})
	t.Run("piped text of any kind", func(t *testing.T) {
		for piped, want := range map[string]string{"./a\x00./b\x00": `./a\u0000./b`, "+caf\xe9 au lait\n": "+caf\ufffd au lait"} {
			testkit.Equal(t, "exit code", s.RunWithInput(piped, "ask", "q").Code, 0)
			testkit.Contains(t, server.LastChat(), want)
		}
	})
	t.Run("the time limit covers stdin", func(t *testing.T) {
		silent, open, err := os.Pipe()
		testkit.Check(t, err)
		defer silent.Close()
		defer open.Close()
		cmd := s.Command("ask", "--timeout", "100ms", "q")
		cmd.Stdin = silent
		got := s.Begin(cmd).Wait()
		testkit.Equal(t, "exit code", got.Code, 1)
		testkit.Contains(t, got.Stderr, "timed out")
	})
}
