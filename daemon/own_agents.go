package daemon

// startOwnAgents starts the user's own agents that ask for it.
func (d *daemon) startOwnAgents() { d.agents.Autostart() }
