package custody

import (
	"path/filepath"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

func TestCustodyNamesTheStoresThatItDoesNotCover(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.Equal(t, "with none", s.Run("custody", "list").Stderr, "")
	memory := testkit.WriteFile(t, filepath.Join(s.Paths.Root, "memory.db"), "tea")
	testkit.WriteFile(t, filepath.Join(s.Paths.Root, "chat", "gaia_chat.db"), "tea")
	for _, command := range [][]string{{"list"}, {"search", "tea"}, {"backup"}, {"export"}, {"forget", "--all", "--yes"}, {"forget", "tea", "-y", "--json"}} {
		s.Fails(0, append([]string{"custody"}, command...), memory, filepath.Join(s.Paths.Root, "chat"), "To erase")
	}
	testkit.Equal(t, "GAIA's file", testkit.ReadFile(t, memory), "tea")
}
