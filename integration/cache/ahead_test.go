//go:build unix

package cache

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// inBothModes runs a test where a saved prompt can be restored, and where it has to be read again.
func inBothModes(t *testing.T, test func(s *harness.Scratch, app harness.OpenAIApp)) {
	t.Parallel()
	for _, mode := range []client.SaveMode{client.SaveWhole, client.SaveOff} {
		t.Run(string(mode), func(t *testing.T) {
			s, app := newHome(t)
			app.NewTalk(harness.ShortModel, system(9)).Say("hello")
			s.AwaitProbe()
			s.Must("stop")
			index := filepath.Join(s.Paths.InHost("gaiad-prompts"), "index.json")
			testkit.WriteFile(t, index, strings.ReplaceAll(testkit.ReadFile(t, index), `"whole"`, `"`+string(mode)+`"`))
			s.Start()
			test(s, app)
			testkit.Equal(t, "a prompt was restored", strings.Contains(s.Log(), "cache.restored"), mode != client.SaveOff)
		})
	}
}

func awaitSeatOf(s *harness.Scratch, owner string) {
	s.T.Helper()
	testkit.Eventually(s.T, owner+" has its prompt in a seat", func() bool {
		return slices.ContainsFunc(s.Cache().Models, func(model client.CachedModel) bool {
			return slices.ContainsFunc(model.Seats, func(seat client.Seat) bool { return seat.Owner == owner && seat.Tokens >= systemSize })
		})
	})
}

func TestALaunchReadsItsAppsPromptAhead(t *testing.T) {
	inBothModes(t, func(s *harness.Scratch, app harness.OpenAIApp) {
		launch := []string{"launch", "-m", harness.ShortModel, "--"}
		app.Key = strings.TrimSpace(s.Must(append(launch, "printenv", "OPENAI_API_KEY")...))
		app.NewTalk(harness.ShortModel, system(0)).Say("hello")
		s.Must("models", "unload")

		terminal := s.OpenTerminal(append(launch, "cat")...)
		awaitSeatOf(s, "openai:launch")
		wantWarm(s.T.(*testing.T), "a new conversation", app.NewTalk(harness.ShortModel, system(0)).Say("another question"))
		testkit.Equal(s.T, "the exit code", terminal.Type("\x04").ExitCode(), 0)
	})
}

func TestAChatReadsItsAgentsPromptAhead(t *testing.T) {
	inBothModes(t, func(s *harness.Scratch, _ harness.OpenAIApp) {
		s.Must("ask", "-m", harness.ShortModel, "--system", system(0), "hello")
		s.Must("models", "unload")
		terminal := s.OpenTerminal("chat", "-m", harness.ShortModel)
		terminal.Until(">>>")
		awaitSeatOf(s, "agent:assistant")
		testkit.Equal(s.T, "the exit code", terminal.Type("/bye\r").ExitCode(), 0)
	})
}

func TestAnAppsLeaseReadsTheFlagshipsPromptAhead(t *testing.T) {
	inBothModes(t, func(s *harness.Scratch, _ harness.OpenAIApp) {
		s.InstallAgent("gaia").WriteSentinel("0.1.1")
		flagship, during := actAs(s, "gaia")
		during("on", flagship.NewTalk(harness.ShortModel, system(0)))
		s.Must("stop")
		s.Start()
		s.TakeLease(client.KindApp, os.Getpid())
		awaitSeatOf(s, "agent:gaia")
	})
}
