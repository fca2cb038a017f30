package models

import (
	"os"
	"path/filepath"
	"testing"

	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

func modelAt(id, checkpoint string) modelserver.Model {
	return modelserver.Model{ID: id, Checkpoint: checkpoint, Checkpoints: map[string]string{"main": checkpoint}}
}

func TestARemovalSparesTheOtherFilesOfItsRepository(t *testing.T) {
	for _, other := range []string{"a sibling", "a link through a symlink"} {
		t.Run(other, func(t *testing.T) {
			folder := t.TempDir()
			snapshot := filepath.Join(folder, "hub", "models--o--r", "snapshots", "1")
			q4, q8 := testkit.WriteFile(t, filepath.Join(snapshot, "q4.gguf"), ""), testkit.WriteFile(t, filepath.Join(snapshot, "q8.gguf"), "")
			catalog := []modelserver.Model{modelAt("q4", "o/r:Q4"), modelAt("q8", "o/r:Q8")}
			if other != "a sibling" {
				catalog[1] = modelAt("q8", filepath.Join(folder, "mine.gguf"))
				if err := os.Symlink(q8, catalog[1].Checkpoint); err != nil || !testkit.Exists(catalog[1].Checkpoint) {
					t.Skip("this system makes no symlink:", err)
				}
				testkit.Equal(t, "it is kept from Lemonade's delete", sharesWithLink(catalog[0], catalog), true)
			}
			testkit.Check(t, deleteUnused([]string{q4}, "q4", catalog))
			testkit.Equal(t, "which of its file and the other are left", [2]bool{testkit.Exists(q4), testkit.Exists(q8)}, [2]bool{false, true})
		})
	}
}
