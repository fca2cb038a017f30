package daemon

// openObservation builds d.observation, before any other part.
func (d *daemon) openObservation() {}

type observation struct{}

func (d *daemon) observeRoutes() []route { return nil }
