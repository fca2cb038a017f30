package models

import (
	"os"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestStateFilesLostWhileRunningAreWrittenBack(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	s.Must("models", "load", "tiny-a", "--keep")
	keys, kept := s.Paths.InHost("gaiad-openai-keys.json"), s.Paths.InHost("gaiad-openai-kept.json")
	keptText := testkit.ReadFile(t, kept)
	t.Run("by the next check", func(t *testing.T) {
		testkit.Check(t, os.Remove(kept))
		s.AwaitLog("gaiad-openai-kept.json was deleted while in use")
		testkit.Equal(t, "the kept models", testkit.ReadFile(t, kept), keptText)
	})
	t.Run("before a restart, and the other file is kept", func(t *testing.T) {
		const other = `{"format": 1, "keys": [`
		testkit.WriteFile(t, keys, other)
		s.Must("restart")
		app.Chat().Want(200)
		testkit.Equal(t, "the other file", testkit.ReadFile(t, keys+".damaged"), other)
	})
}
