package defaults

import (
	"encoding/binary"
	"path/filepath"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestImportRefusesWhatIsNoWholeModel(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	whole := filepath.Join(s.Dir, "whole.gguf")
	testkit.Check(t, gguf.Model{Reply: []string{"a"}}.Write(whole))
	content := testkit.ReadFile(t, whole)
	t.Run("a cut inside the last tensor", func(t *testing.T) {
		cut := testkit.WriteFile(t, filepath.Join(s.Dir, "cut.gguf"), content[:len(content)-1])
		testkit.Contains(t, s.Run("models", "import", cut).Stderr, "is incomplete")
	})
	t.Run("a projector", func(t *testing.T) {
		header := withTexts("general.architecture", "clip", "clip.projector_type", "mlp")
		projector := testkit.WriteFile(t, filepath.Join(s.Dir, "mmproj.gguf"), header)
		testkit.Contains(t, s.Run("models", "import", projector, "--name", "eyes").Stderr, "is an image projector")
	})
}

// withTexts is a GGUF file with no tensors, and these keys and values.
func withTexts(pairs ...string) string {
	const textType = 8
	file := binary.LittleEndian.AppendUint64([]byte(harness.EmptyGGUF[:16]), uint64(len(pairs)/2))
	for i, text := range pairs {
		if i%2 == 1 {
			file = binary.LittleEndian.AppendUint32(file, textType)
		}
		file = append(binary.LittleEndian.AppendUint64(file, uint64(len(text))), text...)
	}
	return string(file)
}

func TestReasoningWithOnlyItsClosingTagStaysOutOfAPipe(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{Reply: []string{"h", "m", "</think>4", "2"}})
	testkit.Equal(t, "ask", s.Run("ask", "q"), harness.Result{Stdout: "42\n", Stderr: "hm\n"})
}

func TestAnUntrustedAuthorityIsNamed(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{PullError: "CURL error: SSL peer certificate or SSH remote key was not OK"})
	s.Fails(1, []string{"models", "pull", missingModel}, "certificate authorit", "gaiad models import")
	testkit.Equal(t, "tries", server.Count("POST /pull"), 1)
}
