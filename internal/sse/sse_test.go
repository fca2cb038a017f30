package sse

import (
	"fmt"
	"strings"
	"testing"

	"gaiad/internal/testkit"
)

func eventsIn(stream string) (events []string) {
	for event, err := range Read(strings.NewReader(stream)) {
		events = append(events, fmt.Sprintf("%s|%s|%s|%v", event.Name, event.ID, event.Data, err))
	}
	return events
}

func TestOnlyCompleteEventsWithDataAreRead(t *testing.T) {
	got := eventsIn(": ping\n\nevent: progress\r\nid: 7\r\ndata: a\r\ndata:b\r\n\r\nevent: empty\n\ndata: c\n\ndata: cut")
	testkit.Equal(t, "events", strings.Join(got, " "), "progress|7|a\nb|<nil> ||c|<nil>")
	testkit.Contains(t, eventsIn("data: " + strings.Repeat("x", maxEvent))[0], "16 MiB")
}

func FuzzRead(f *testing.F) {
	f.Add("data: x\r\n\r\n: ping\n\nid: 1", "any\n\ntext")
	f.Fuzz(func(t *testing.T, before, text string) {
		frame := Frame(text)
		events := eventsIn(before + "\n\n" + string(frame))
		testkit.Equal(t, "the last event", events[len(events)-1], "||"+string(frame[len("data: "):len(frame)-2])+"|<nil>")
	})
}
