package overview

import (
	"testing"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/testkit"
)

func TestWhenAHolderIsNamedAsStuck(t *testing.T) {
	for _, c := range []struct {
		name, holder     string
		held, waited     float64
		working, loading bool
		fix              string
	}{
		{name: "a short wait", holder: "email", held: 900, waited: 9.9},
		{name: "a new holder before an old waiter", holder: "email", held: 9.9, waited: 900},
		{name: "an idle agent", holder: "email", held: 10, waited: 10, fix: "free the slot with `gaiad stop-agent email`"},
		{name: "a long answer", holder: "email", held: 299, waited: 299, working: true},
		{name: "a slow load", holder: "email", held: 299, waited: 299, loading: true},
		{name: "an endless answer", holder: "email", held: 300, waited: 300, working: true, fix: "free the slot with `gaiad stop-agent email`"},
		{name: "a key of the port", holder: "openai:app", held: 10, waited: 10, fix: "free the slot with `gaiad cancel 2b`"},
		{name: "a client with no pid", holder: models.HostHolder, held: 10, waited: 10, fix: "free the slot with `gaiad restart --now`"},
	} {
		view := client.Overview{Slot: client.Queue{
			Active:  &client.SlotHolder{SlotUser: client.SlotUser{Holder: c.holder, Model: "m"}, HeldForSeconds: c.held},
			Waiting: []client.SlotWaiter{{WaitedSeconds: c.waited}},
		}}
		view.Runs = []client.Run{{ID: "1a", Agent: "openai:app", Model: "m", Waiting: true}, {ID: "2b", Agent: "openai:app", Model: "m"}}
		view.Lemonade.Embedded.State = client.LemonadeRunning
		if !c.loading {
			view.Lemonade.Embedded.Models = []client.LoadedModel{{Name: "m", Busy: c.working}}
		}
		testkit.Equal(t, c.name, slotProblem(view).Fix, c.fix)
	}
}
