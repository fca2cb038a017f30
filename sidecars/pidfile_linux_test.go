package sidecars

import (
	"testing"

	"gaiad/internal/testkit"
)

func TestAPidFileThatCannotBeReadIsNotTakenForEmpty(t *testing.T) {
	file := ledgerOf(t, testkit.ReadFile(t, "testdata/sidecars-1.json"))
	testkit.WithoutDescriptors(t, func() {
		file.change(func([]pidEntry) []pidEntry {
			t.Error("a list that was never read is being changed")
			return nil
		})
	})
}
