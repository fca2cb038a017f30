package harness

import (
	"os"
	"path/filepath"

	"gaiad/internal/testkit"
)

// MovesOnlyNewModels sets and unsets models_folder, with the stand-in or the real Lemonade. store is where that keeps models at first.
func (s *Scratch) MovesOnlyNewModels(file, store string) {
	t, drive := s.T, filepath.Join(s.Dir, "drive")
	t.Helper()
	want := func(folder, model string, there bool) {
		t.Helper()
		testkit.Equal(t, model+" is in "+folder, testkit.Exists(filepath.Join(folder, "models--"+model)), there)
	}
	s.Must("models", "import", file, "--name", "old")
	s.Must("models", "import", file, "--name", "unwanted")
	s.Must("config", "set", "models_folder", drive)
	s.Fails(1, []string{"models", "pull", "owner/repo:Q4_K_M"}, drive+" is missing")
	testkit.Check(t, os.Mkdir(drive, 0o700))
	s.Must("models", "import", file, "--name", "new")
	want(drive, "new", true)
	s.Must("ask", "-m", "old", "q")
	s.Must("models", "rm", "--yes", "unwanted")
	want(store, "unwanted", false)

	testkit.Check(t, os.Rename(drive, drive+"-out"))
	s.Fails(1, []string{"ask", "-m", "new", "q"}, "new needs "+drive)
	s.Must("lemonade", "stop")
	s.Fails(1, []string{"ask", "-m", "new", "q"}, drive, "plug its drive in")
	testkit.Check(t, os.Rename(drive+"-out", drive))
	s.Must("ask", "-m", "new", "q")

	s.Must("config", "unset", "models_folder")
	s.Must("lemonade", "stop")
	s.Must("models", "import", file, "--name", "last")
	want(store, "last", true)
	testkit.Contains(t, s.Must("models", "show", "old"), " models--old/old.gguf")
	for folder, model := range map[string]string{store: "old", drive: "new"} {
		s.Must("ask", "-m", model, "q")
		s.Must("models", "rm", "--yes", model)
		want(folder, model, false)
	}
}
