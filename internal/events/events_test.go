package events

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"gaiad/internal/fault"
	"gaiad/internal/testkit"
)

func TestRoutineEventsCannotPushOutACrash(t *testing.T) {
	var log testkit.Buffer
	journal := NewJournal(&log)
	journal.Warn("agent.crashed", "email", "it crashed")
	for range 3*routineHistory + 7 {
		journal.Routine("slot.granted", "", "again")
	}
	kept, _ := journal.After(0)
	testkit.Equal(t, "events kept", len(kept), 1+routineHistory)
	testkit.Equal(t, "the oldest", kept[0].Kind, "agent.crashed")
	testkit.Equal(t, "lines logged", strings.Count(log.String(), "\n"), 1)
	for i, event := range kept {
		later, _ := journal.After(event.ID)
		testkit.Equal(t, "events after one", len(later), routineHistory-i)
	}
}

func TestTheNextEventWakesEveryReader(t *testing.T) {
	journal := NewJournal(io.Discard)
	_, first := journal.After(0)
	_, second := journal.After(0)
	journal.Routine("slot.granted", "", "now")
	_, late := journal.After(0)
	for i, added := range []<-chan struct{}{first, second, late} {
		woken := true
		select {
		case <-added:
		default:
			woken = false
		}
		testkit.Equal(t, "the reader is woken", woken, i < 2)
	}
}

func TestAMessageIsOneBoundedLineWithoutAChildsLog(t *testing.T) {
	journal := NewJournal(io.Discard)
	journal.Warn("agent.failed", "", "%v", fmt.Errorf("%w", fault.Errorf("it exited").WithLog("/logs/email.log", "the user's question")))
	journal.Info("client.joined", "", "a\nb\x1b%s", strings.Repeat("é", 2*maxMessage))
	kept, _ := journal.After(0)
	testkit.Equal(t, "the message", kept[0].Message, "it exited; see /logs/email.log")
	if long := kept[1].Message; len([]rune(long)) > maxMessage+10 || strings.ContainsAny(long, "\n\x1b") {
		t.Errorf("the message is %q", long)
	}
}
