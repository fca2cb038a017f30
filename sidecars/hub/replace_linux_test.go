package hub

import (
	"testing"

	"gaiad/internal/testkit"
)

func TestAFolderIsNotTakenForUnusedWhenDescriptorsRunOut(t *testing.T) {
	site := installSite{dir: t.TempDir()}
	testkit.WithoutDescriptors(t, func() { testkit.ErrorContains(t, checkUnused(site), "cannot tell") })
	testkit.Check(t, checkUnused(site))
}
