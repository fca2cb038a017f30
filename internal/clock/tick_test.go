package clock

import (
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/testkit"
)

func TestChecksThatBeganApartWakeTogether(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		start := time.Now()
		early := Tick(4 * time.Second)
		time.Sleep(2300 * time.Millisecond)
		late := Tick(2 * time.Second)
		testkit.Equal(t, "the early one", (<-early).Sub(start), 4*time.Second)
		testkit.Equal(t, "the late one", (<-late).Sub(start), 4*time.Second)
		testkit.Equal(t, "one that begins on the beat", (<-Tick(2 * time.Second)).Sub(start), 6*time.Second)
	})
}
