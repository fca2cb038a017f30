package proc

import (
	"testing"

	"gaiad/internal/testkit"
)

func TestAProcessIsNotTakenForDeadWhenDescriptorsRunOut(t *testing.T) {
	child, _ := startChild(t)
	testkit.WithoutDescriptors(t, func() {
		_, err := Find(child.PID)
		testkit.ErrorContains(t, err, "too many open files")
		testkit.Equal(t, "alive", child.Alive(), true)
	})
}
