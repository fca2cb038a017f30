//go:build real

package real

import (
	"encoding/json"
	"os"
	"path/filepath"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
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
	installLemonade(s)
	s.Must("models", "import", filepath.Join(cache, "chat", "model.gguf"), "--name", chatModel)
	s.Must("models", "import", filepath.Join(cache, "embedder", "model.gguf"), "--name", embedder, "--embedding")
	s.Must("init", "--profile", "chat", "--yes")
}

// installLemonade gives the home the version that it wants: the lemond that GAIAD_TEST_LEMOND names, or else the stand-in.
// Either runs the real llama-server, and has no chatModel of its own.
func installLemonade(s *harness.Scratch) {
	s.T.Helper()
	llamaServer := harness.NeedTool(s.T, "llama-server", "install llama.cpp, for instance from conda-forge")
	// Tests run side by side, where threads would spin for each other; and an answer must not depend on luck.
	s.Setenv("LLAMA_ARG_THREADS=1", "LLAMA_ARG_TOP_K=1")
	version := harness.Parse[client.LemonadeStatus](s.T, s.Run("lemonade", "status", "--json").Stdout).Embedded.WantedVersion
	lemond := os.Getenv("GAIAD_TEST_LEMOND")
	if lemond == "" {
		s.InstallLemonade(version).Set(script.Behaviour{LlamaServer: llamaServer, Models: []script.Model{}})
		return
	}
	dist := filepath.Join(s.Paths.Lemonade, "dist", version)
	s.Install(lemond, filepath.Join(dist, "lemond"))
	testkit.Check(s.T, os.CopyFS(filepath.Join(dist, "resources"), os.DirFS(filepath.Join(filepath.Dir(lemond), "resources"))))
	catalog := filepath.Join(dist, "resources", "server_models.json")
	models := harness.Parse[map[string]json.RawMessage](s.T, testkit.ReadFile(s.T, catalog))
	delete(models, chatModel)
	testkit.Check(s.T, safefile.WriteJSON(catalog, models))
}
