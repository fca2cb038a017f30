package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

// BenchmarkLink times the command that links 500 models, with Lemonade running.
func BenchmarkLink(b *testing.B) {
	for range b.N {
		b.StopTimer()
		s := harness.NewScratch(b)
		s.InstallLemonadeWithLlamaServer()
		s.Must("lemonade", "start")
		file, folder := filepath.Join(s.Dir, "model"), filepath.Join(s.Dir, "models")
		testkit.Check(b, gguf.Model{Reply: []string{"a"}}.Write(file))
		testkit.Check(b, os.Mkdir(folder, 0o700))
		for i := range 500 {
			testkit.Check(b, os.Link(file, filepath.Join(folder, fmt.Sprintf("model-%d.gguf", i))))
		}
		b.StartTimer()
		testkit.Contains(b, s.Must("models", "link", folder), "Linked 500 models")
		b.StopTimer()
	}
}
