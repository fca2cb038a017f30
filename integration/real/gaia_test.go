//go:build real

package real

import (
	"os"
	"path/filepath"
	"testing"
	"time"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// `gaia chat` is missing here, as it needs the flagship, which is in no released package. `gaia prompt` is the nearest.
func TestGAIAsProgramsAnswerAlsoAfterAnIdleStopAndARestart(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		eachAnswers := func(ui agentUI) {
			t.Helper()
			testkit.Contains(t, ui.ask(), answer)
			testkit.Contains(t, gaia(s, "prompt", "--max-tokens", "10", question), answer)
			testkit.Contains(t, s.Must("ask", question), answer)
		}
		initWithGAIA(s)
		testkit.Contains(t, gaia(s, gaiaLLM...), answer)
		ui := openAgentUI(s)
		eachAnswers(ui)
		ui.quit()

		s.Must("config", "set", "lemonade_idle_timeout_minutes", "1")
		s.AwaitIdleStop()
		testkit.Equal(s.T, "models in memory", modelsInMemory(s), 0)
		testkit.Contains(t, gaia(s, gaiaLLM...), answer)
		ui = openAgentUI(s)
		eachAnswers(ui)

		s.Must("restart") // under the open app, which has the old daemon's address and token
		testkit.Contains(t, gaia(s, gaiaLLM...), answer)
		eachAnswers(ui)
	})
}

func TestGAIAsAppsFreeMemoryAsTheManualSays(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		awaitModels := func(when string, count int) {
			t.Helper()
			// The app also sends requests of its own accord. If one is in flight at its end, the unload waits for a quiet minute.
			testkit.EventuallyAfter(t, time.Minute, when, func() bool { return modelsInMemory(s) == count })
		}
		initWithGAIA(s)
		release := s.TakeSlot(`{"model":"another"}`)
		killed, patient := beginGAIA(s, gaiaLLM...), beginGAIA(s, gaiaLLM...)
		testkit.Eventually(t, "both commands wait their turn", func() bool { return len(s.SlotQueue().Waiting) == 2 })
		testkit.Equal(t, "a command holds a lease", holdsLease(s, killed.Process), true)
		s.Kill(killed.Process.PID)
		testkit.Eventually(t, "the killed one has left", func() bool { return !holdsLease(s, killed.Process) && len(s.SlotQueue().Waiting) == 1 })
		release()
		testkit.Contains(t, patient.Wait().Stdout, answer)

		first, second := openAgentUI(s), openAgentUI(s)
		testkit.Equal(t, "models after two commands", modelsInMemory(s), 2)
		first.quit()
		testkit.Equal(t, "the closed app holds a lease", holdsLease(s, first.Process), false)
		testkit.Equal(t, "models while an app is left", modelsInMemory(s), 2)
		second.quit()
		awaitModels("the last app's close frees every model", 0)

		s.Must("models", "load", embedder, "--keep")
		ui := openAgentUI(s)
		testkit.Contains(t, ui.ask(), answer)
		testkit.Eventually(t, "the app has finished", func() bool { return s.SlotQueue().Active == nil })
		testkit.Equal(t, "models while it is open", modelsInMemory(s), 2)
		s.Kill(ui.Process.PID)
		awaitModels("its death frees all but the kept model", 1)
		testkit.Contains(t, s.Must("ps"), embedder)
	})
}

func TestGAIAsCommandsStartAndManageGaiad(t *testing.T) {
	isolated(t, func(s *harness.Scratch) {
		initWithGAIA(s)
		// The shim goes into a Python of the home's own, which sees the cached packages.
		venv := s.HomeVenv()
		testkit.Check(t, os.RemoveAll(filepath.Join(venv.Site, "gaia")))
		packages, _ := filepath.Glob(filepath.Join(cache, "python", "lib", "*", "site-packages"))
		testkit.WriteFile(t, filepath.Join(venv.Site, "gaia.pth"), packages[0]+"\n")
		command := func(args ...string) string { return venv.Must(append([]string{"-m", "gaia.cli"}, args...)...) }
		s.Must("shim", "install")
		testkit.Contains(t, command("init", "--check"), "READY")

		command("daemon", "stop")
		testkit.Equal(t, "models after the stop", modelsInMemory(s), 0)
		testkit.Contains(t, command(gaiaLLM...), answer)
		testkit.Contains(t, s.WantHealthy().StateOf("daemon"), "gaiad")

		command("daemon", "start-agent", "assistant")
		testkit.Contains(t, command("daemon", "status"), "assistant: running")

		command("lemonade", "embedded", "stop")
		testkit.Equal(t, "models after GAIA has stopped Lemonade", modelsInMemory(s), 0)
		s.Setenv("XDG_RUNTIME_DIR=" + s.Getenv("TMPDIR")) // which Lemonade needs, and only gaiad supplies
		command("lemonade", "embedded", "start")
		testkit.Contains(t, s.Must("ask", question), answer)
		s.Must("stop")
		testkit.Equal(t, "models of the Lemonade that GAIA started", modelsInMemory(s), 0)
	})
}
