//go:build real

package real

import (
	"path/filepath"

	"gaiad/integration/internal/harness"
)

// The trained models take the names of GAIA's, which its programs ask for.
const (
	chatModel = "Gemma-4-E4B-it-GGUF"      // SmolLM2-135M-Instruct
	embedder  = "embeddinggemma-300m-GGUF" // all-MiniLM-L6-v2
)

// initTrained takes a home through `gaiad init`, and leaves the daemon running with both trained models loaded.
// A test that wants GAIA in the home puts it there first, since GAIA chooses Lemonade's version.
func initTrained(s *harness.Scratch) {
	s.T.Helper()
	s.InstallLemonadeWithLlamaServer(chatModel)
	s.Must("models", "import", filepath.Join(cache, "chat", "model.gguf"), "--name", chatModel)
	s.Must("models", "import", filepath.Join(cache, "embedder", "model.gguf"), "--name", embedder, "--embedding")
	s.Must("init", "--profile", "chat", "--yes")
}
