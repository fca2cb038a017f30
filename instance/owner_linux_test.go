package instance

import (
	"os"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestALockThatCannotBeTakenAgainEvictsNobody(t *testing.T) {
	paths := home.Paths{Host: t.TempDir()}
	owner, err := Claim(t.Context(), paths)
	testkit.Check(t, err)
	defer owner.Release()
	testkit.Check(t, owner.Publish(NewRecord(1)))
	testkit.Check(t, os.Remove(paths.InHost(lifetimeLock)))
	testkit.WithoutDescriptors(t, func() { _, err = owner.Check(t.Context()) })
	testkit.ErrorContains(t, err, "too many open files")
	_, err = owner.Check(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, "the lock is held again", owner.lock.Intact(), true)
}
