package leases

import (
	"time"

	"gaiad/client"
)

// List returns every lease, oldest first.
func (r *Registry) List() client.Registrants {
	r.refresh()
	list := client.Registrants{Clients: []client.Registrant{}}
	r.with(func(state *rules) {
		for _, l := range state.leases {
			list.Clients = append(list.Clients, l.Registrant)
		}
		list.IdleSeconds = seconds(state.now.Sub(state.emptySince), state.counted() == 0)
		list.SecondsSinceRequest = seconds(state.now.Sub(state.lastActivity), !state.lastActivity.IsZero())
		if r.timeoutError != nil {
			list.IdleTimeoutError = new(r.timeoutError.Error())
		}
	})
	return list
}

// Use says what keeps the server and its models, or when they will go. Asking never counts as use.
func (r *Registry) Use() client.LemonadeUse {
	r.refresh()
	use := client.LemonadeUse{HeldBy: []string{}}
	r.with(func(state *rules) {
		for _, l := range state.leases {
			if !l.Agent {
				use.HeldBy = append(use.HeldBy, l.Name)
			}
		}
		if state.busy {
			use.HeldBy = append(use.HeldBy, "a request through gaiad")
		}
		if !state.held() && state.reading.InFlight != "" {
			use.HeldBy = append(use.HeldBy, state.reading.InFlight)
		}
		until := func(at time.Time, planned bool) *float64 { return seconds(at.Sub(state.now), planned) }
		use.UnloadDue, use.UnloadInSeconds, use.StopInSeconds = state.unloadDue(), until(state.unloadAt()), until(state.stopAt())
	})
	return use
}

func seconds(d time.Duration, known bool) *float64 {
	if !known {
		return nil
	}
	return new(max(d, 0).Seconds())
}
