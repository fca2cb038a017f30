package daemon

// openHub builds d.hub, before any agent starts.
func (d *daemon) openHub() {}

func (d *daemon) closeHub() {}

func (d *daemon) hubRoutes() []route { return nil }
