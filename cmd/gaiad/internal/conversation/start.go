package conversation

import (
	"cmp"
	"context"
	"time"

	"gaiad/client"
	"gaiad/lemonade"
	"gaiad/sidecars"
)

// startEarly has the flagship start beside the model server. The daemon finishes a start whether or not anyone waits.
func (c *Conversation) startEarly(ctx context.Context) {
	if c.options.Agent != Flagship || sidecars.ModelsOfFlagship(c.paths).Chat == "" {
		return
	}
	c.earlyStart = make(chan error, 1)
	go func(done chan<- error) {
		_, err := c.daemon.EnsureAgent(ctx, Flagship, client.EnsureRequest{})
		done <- err
	}(c.earlyStart)
}

// readyAgent returns once the agent runs and its model is loaded.
func (c *Conversation) readyAgent(ctx context.Context) (client.RunningAgent, error) {
	c.loadModel(ctx)
	if started := c.earlyStart; started != nil {
		c.earlyStart = nil
		select {
		case err := <-started:
			if err != nil {
				return client.RunningAgent{}, err
			}
		case <-ctx.Done():
			return client.RunningAgent{}, context.Cause(ctx)
		}
	}
	return c.daemon.EnsureAgent(ctx, c.options.Agent, client.EnsureRequest{})
}

// loadModel must end before the query is sent: a flagship that finds no model loads it at one size, and then at another.
func (c *Conversation) loadModel(ctx context.Context) {
	if c.options.Agent != Flagship || !c.ownServer {
		return
	}
	model := cmp.Or(c.options.Model, sidecars.ModelsOfFlagship(c.paths).Chat)
	if model == "" || c.isLoaded(ctx, model) {
		return
	}
	loaded := make(chan struct{})
	go func() {
		defer close(loaded)
		_, _ = c.daemon.LoadModel(ctx, client.LoadRequest{Model: model}) // the agent meets the same failure, or needs no such model
	}()
	select {
	case <-loaded:
	case <-time.After(time.Second):
		c.user.Note("Waiting for " + model + " to load")
		<-loaded
	}
}

// isLoaded spares a warm turn the reading of the whole catalog, with which a load begins.
func (c *Conversation) isLoaded(ctx context.Context, model string) bool {
	server, err := lemonade.Own(c.paths)
	if err != nil {
		return false
	}
	health, _ := server.Health(ctx)
	return health.Has(model)
}
