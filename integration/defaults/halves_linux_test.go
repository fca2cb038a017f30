package defaults

import (
	"os"
	"path/filepath"
	"testing"

	"golang.org/x/sys/unix"

	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestAnImportThatIsKilledLeavesNothing(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	file := testkit.WriteFile(t, filepath.Join(s.Dir, "mine.gguf"), harness.EmptyGGUF)
	testkit.Check(t, os.Truncate(file, 8<<30)) // a hole, which takes seconds to copy
	folder := filepath.Join(s.Paths.Lemonade, "cache", "models", "models--mine")
	daemon := s.Record().PID
	importing := s.Begin(s.Command("models", "import", file))
	testkit.Eventually(t, "the copy begins", func() bool {
		parts, _ := os.ReadDir(folder)
		return len(parts) > 0
	})
	s.Kill(daemon)
	importing.Wait()
	s.Must("lemonade", "start")
	testkit.Eventually(t, "the part is cleared", func() bool { return !testkit.Exists(folder) })
	testkit.Check(t, os.Truncate(file, 1<<10))
	s.Must("models", "import", file)
}

func TestARemovalThatCannotBeRecordedIsNotBegun(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	s.Must("models", "alias", "small", "tiny-a")
	limitFiles := func(size uint64) {
		testkit.Check(t, unix.Prlimit(s.Record().PID, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: size, Max: unix.RLIM_INFINITY}, nil))
	}
	limitFiles(0)
	s.Call("POST", "/host/v1/models/remove", `{"model":"tiny-a"}`).Want(507, "nothing was removed")
	testkit.Equal(t, "deletions", server.Count("POST /delete"), 0)
	limitFiles(unix.RLIM_INFINITY)
	s.Call("POST", "/host/v1/models/remove", `{"model":"tiny-a"}`).Want(200)
	testkit.Equal(t, "the aliases", s.Run("models", "alias").Stdout, "")
}
