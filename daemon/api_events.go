package daemon

import (
	"cmp"
	"fmt"
	"math"
	"net/http"
	"slices"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/internal/httpserver"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/sse"
	"gaiad/relay"
)

const (
	eventsKeepalive = 15 * time.Second
	// eventsPace gathers a burst into one write, which bounds what a subscriber costs a busy daemon.
	eventsPace = 20 * time.Millisecond
)

var eventLevels = []events.Level{events.Routine, events.Info, events.Warning}

// subscription is a reader's place in the journal. The journal does not know of it, and so never waits for it.
type subscription struct {
	after  uint64
	levels []events.Level
	last   int
	follow bool
}

func parseSubscription(c *gin.Context) (s subscription, err error) {
	invalid := func(name, wanted string) error {
		return fault.New(http.StatusUnprocessableEntity, "%s must be %s", name, wanted)
	}
	s.after, err = strconv.ParseUint(cmp.Or(c.GetHeader("Last-Event-ID"), "0"), 10, 64)
	if err != nil {
		return s, invalid("Last-Event-ID", "the id of an event")
	}
	s.follow, err = strconv.ParseBool(c.DefaultQuery("follow", "true"))
	if err != nil {
		return s, invalid("follow", "true or false")
	}
	s.last, err = strconv.Atoi(c.DefaultQuery("last", strconv.Itoa(math.MaxInt)))
	if err != nil || s.last < 0 {
		return s, invalid("last", "a whole number from 0")
	}
	least := slices.Index(eventLevels, events.Level(c.DefaultQuery("level", string(events.Routine))))
	if least < 0 {
		return s, invalid("level", "routine, info or warning")
	}
	s.levels = eventLevels[least:]
	return s, nil
}

// next returns the wanted events since the last call, and a channel that closes when there may be more.
func (s *subscription) next(journal *events.Journal) ([]client.Event, <-chan struct{}) {
	found, added := journal.After(s.after)
	wanted := []client.Event{}
	for _, e := range found {
		s.after = e.ID
		if slices.Contains(s.levels, e.Level) {
			wanted = append(wanted, client.Event{
				ID: e.ID, Time: e.Time, Level: string(e.Level), Kind: e.Kind, Subject: e.Subject, Message: e.Message,
			})
		}
	}
	wanted, s.last = wanted[max(0, len(wanted)-s.last):], math.MaxInt
	return wanted, added
}

type eventAPI struct {
	events *events.Journal
	relay  *relay.Relay
}

func (a eventAPI) routes() []route {
	return []route{{http.MethodGet, "/events", hostOnly, daemonToken, stream(a.streamEvents)}}
}

func (a eventAPI) streamEvents(c *gin.Context) error {
	reader, err := parseSubscription(c)
	if err != nil {
		return err
	}
	if err := httpserver.CheckRoom(c.Writer, a.relay.Streams()); err != nil {
		return err
	}
	ctx := c.Request.Context()
	sse.SetHeaders(c.Writer.Header())
	out := connection(c)
	for keepalives, idle := time.Tick(eventsKeepalive), false; ; {
		ending := !reader.follow || ctx.Err() != nil // read first, so that the reason for a stop is in the last batch
		batch, added := reader.next(a.events)
		_ = out.SetWriteDeadline(time.Now().Add(lineLimit))
		for _, event := range batch {
			fmt.Fprintf(c.Writer, "id: %d\n%s", event.ID, sse.Frame(event)) // a failure shows in the flush
		}
		if idle {
			_, _ = c.Writer.WriteString(sse.Keepalive)
		}
		if err := out.Flush(); err != nil || ending {
			return err
		}
		select {
		case <-added:
			idle = false
			time.Sleep(eventsPace)
		case <-keepalives:
			idle = true
		case <-ctx.Done():
		}
	}
}
