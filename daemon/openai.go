package daemon

// openAIPort is the steady, OpenAI-compatible listener.
type openAIPort struct{}

// openOpenAI builds d.openAI, and does no slow work.
func (d *daemon) openOpenAI() {}

// startOpenAI listens if the port is enabled, and preloads a model if one is set.
func (d *daemon) startOpenAI() {}

// closeOpenAI gives every open request a proper ending.
func (d *daemon) closeOpenAI() {}

// openAIEnabled reports whether apps count on the port, which keeps a scratch home from exiting when idle.
func (d *daemon) openAIEnabled() bool { return false }

// openAIBusy reports whether a request is open on the port. It never waits.
func (d *daemon) openAIBusy() bool { return false }

// drainOpenAI refuses new requests, for a restart.
func (d *daemon) drainOpenAI() {}

func (d *daemon) openAIRoutes() []route { return nil }

func (d *daemon) modelRoutes() []route { return nil }
