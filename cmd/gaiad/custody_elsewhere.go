package main

import (
	"os"
	"path/filepath"
	"slices"

	"github.com/spf13/cobra"

	"gaiad/internal/home"
)

// gaiaStore is a file or folder in which GAIA keeps a person's data by itself.
type gaiaStore struct{ path, holds string }

// findGAIAStores also looks in ~/.gaia, which GAIA 0.23 uses whatever GAIA_HOME says.
func findGAIAStores(paths home.Paths) (found []gaiaStore) {
	candidates := []gaiaStore{{os.Getenv("GAIA_MEMORY_DB"), "agents' memories and turns"}}
	for _, root := range []string{paths.Root, filepath.Join(paths.User, ".gaia")} {
		for _, store := range []gaiaStore{
			{"memory.db", "agents' memories and turns"}, {"chat", "the Agent UI's chats and uploads"}, {"documents", "uploaded documents"},
			{"sessions", "saved chat sessions"}, {"goals.db", "goals"}, {"scratchpad.db", "tables that agents made"},
			{"file_index.db", "the index of your files"}, {"tavily_cache.db", "web searches"},
		} {
			candidates = append(candidates, gaiaStore{filepath.Join(root, store.path), store.holds})
		}
	}
	candidates = append(candidates, gaiaStore{paths.InHost("custody"), "copies that GAIA's daemon made of memories and chats"})
	for _, store := range candidates {
		if _, err := os.Stat(store.path); err == nil && filepath.IsAbs(store.path) && !slices.Contains(found, store) {
			found = append(found, store)
		}
	}
	return found
}

// namingGAIAStores has a command that seems to cover everything end by saying what it does not.
func (a *app) namingGAIAStores(cmd *cobra.Command) *cobra.Command {
	cmd.PostRun = func(*cobra.Command, []string) {
		stores := findGAIAStores(a.paths)
		if len(stores) == 0 {
			return
		}
		a.note("This does not cover what GAIA stores by itself:")
		for _, store := range stores {
			a.note("  %s (%s)", store.path, store.holds)
		}
		a.note("To erase one, close GAIA's apps, run `gaiad stop`, and delete it with any -wal and -shm file beside it.")
	}
	return cmd
}
