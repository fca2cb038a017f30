package models

import (
	"context"
	"time"

	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/slot"
)

// surveyLimit outlasts the stop of a few models, during which Lemonade answers nothing.
const surveyLimit = 15 * time.Second

// survey tells the broker what the server can run at once, and starts nothing. A server that does not say gets one request at a time.
func (m *Manager) survey(ctx context.Context) slot.Survey {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	saved, err := settings.Load(m.Paths.Settings())
	if err != nil {
		saved = settings.Defaults() // the fault is reported as a problem of its own
	}
	seats := saved.ServerParallel
	if seats == 0 {
		seats = slot.Unlimited
	}
	var survey slot.Survey
	_ = modelserver.Retry(ctx, func(previous error) error {
		server := m.woken.Load()
		if server == nil || previous != nil { // it may have moved, and those who hold leases never wake it through us
			located, err := modelserver.Locate(m.Paths)
			if err != nil {
				return err
			}
			m.woken.CompareAndSwap(server, &located)
			server = &located
		}
		if m.surveyor.Server != *server {
			m.surveyor = modelserver.Surveyor{Server: *server}
		}
		survey, err = m.surveyor.Survey(ctx, seats)
		if err != nil {
			return modelserver.Transient(err)
		}
		return nil
	})
	return survey
}
