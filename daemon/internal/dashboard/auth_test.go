package dashboard

import (
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/testkit"
)

func TestALinkIsGoodOnceWithinItsLife(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		links := &passes{life: LinkLife}
		prompt, late := links.issue(), links.issue()
		time.Sleep(5*time.Minute - time.Nanosecond)
		testkit.Equal(t, "no link", links.admit("", false), false)
		testkit.Equal(t, "its first use", links.admit(prompt, false), true)
		testkit.Equal(t, "its second use", links.admit(prompt, false), false)
		time.Sleep(time.Nanosecond)
		testkit.Equal(t, "a use after five minutes", links.admit(late, false), false)
	})
}

func TestASessionLastsADayFromItsLastUse(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sessions := &passes{life: sessionLife}
		session := sessions.issue()
		for range 7 {
			time.Sleep(24*time.Hour - time.Nanosecond)
			testkit.Equal(t, "a daily use", sessions.admit(session, true), true)
		}
		time.Sleep(24 * time.Hour)
		testkit.Equal(t, "a use after a whole day", sessions.admit(session, true), false)
	})
}

func TestOnePassTooManyEndsTheLeastRecentlyUsed(t *testing.T) {
	sessions := &passes{life: sessionLife}
	var issued []string
	for range maxPasses {
		issued = append(issued, sessions.issue())
	}
	sessions.admit(issued[0], true)
	for i, session := range append(issued, sessions.issue()) {
		testkit.Equal(t, "it is good", sessions.admit(session, true), i != 1)
	}
}
