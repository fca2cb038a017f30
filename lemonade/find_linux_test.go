package lemonade

import (
	"os"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestAServerThatCannotBeLookedFor(t *testing.T) {
	paths := home.Paths{Lemonade: t.TempDir()}
	s := Standalone(paths)
	record := testkit.WriteFile(t, StatePath(paths), gaiaRecord)
	testkit.WriteFile(t, ReleaseProgram(ReleaseFolder(paths, "2026.40.0"), "lemond"), "")
	testkit.Check(t, os.Mkdir(s.inRoot("cache"), 0o700))
	t.Run("keeps its record, and is not doubled", func(t *testing.T) {
		var err error
		testkit.WithoutDescriptors(t, func() { _, err = s.searchAndCleanUp(t.Context()) })
		testkit.ErrorContains(t, err, "cannot tell whether Lemonade is running")
		testkit.Equal(t, "the record remains", testkit.Exists(record), true)
	})
	t.Run("still counts as installed", func(t *testing.T) {
		testkit.WithoutDescriptors(t, func() { testkit.Equal(t, "none is installed", s.noneInstalled(), false) })
	})
}
