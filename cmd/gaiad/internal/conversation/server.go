package conversation

import (
	"context"
	"errors"
	"net/http"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/remedy"
	"gaiad/lemonade"
	"gaiad/packaging/service"
)

var errOtherServer = errors.New("the running daemon was started without this LEMONADE_BASE_URL")

// prepare readies the model server. An agent of the user's own may need none, so only the built-in one is refused without it.
func (c *Conversation) prepare(ctx context.Context) error {
	c.noServer = c.readyServer(ctx)
	switch {
	case c.noServer == nil && c.options.Model != "":
		return c.SetModel(ctx, c.options.Model)
	case c.options.Agent == BuiltIn, c.options.Agent == Flagship && errors.Is(c.noServer, errOtherServer):
		return c.noServer
	}
	return nil
}

// readyServer starts GAIA's Lemonade if that is the server in use, and may offer to install it.
func (c *Conversation) readyServer(ctx context.Context) error {
	target, err := c.daemon.LemonadeTarget(ctx)
	if err != nil {
		return err
	}
	if err := c.checkSameServer(target.BaseURL); err != nil || target.BaseURL != nil {
		return err
	}
	_, err = c.daemon.EnsureLemonade(ctx)
	c.ownServer = err == nil
	refusal, refused := errors.AsType[*client.Error](err)
	switch {
	case refused && refusal.Temporary:
		return nil // it is only busy, and the agent waits for it
	case !refused || refusal.Status != http.StatusConflict:
		return err
	}
	if status, _ := c.daemon.LemonadeStatus(ctx); status.ExternalURL != "" {
		return nil // the machine's Lemonade serves a home that has none
	}
	needsModel := c.options.Agent == BuiltIn || c.options.Agent == Flagship
	if needsModel && c.user.Present() &&
		c.user.Confirm(ctx, "There is no model server yet. Run `gaiad init` now? It downloads several gigabytes.") {
		c.earlyStart = nil // init may replace the agent
		return c.user.Init(ctx)
	}
	return err
}

// checkSameServer keeps a question from going to another server than the one that this shell names.
func (c *Conversation) checkSameServer(daemons *string) error {
	ours, err := lemonade.Choose(c.paths)
	if err == nil && ours.Source == client.SourceEnv && (daemons == nil || *daemons != ours.BaseURL) {
		installed, _ := service.Find(c.paths)
		return fault.Errorf("%w", errOtherServer).Fix("%s", remedy.UseServer(ours.BaseURL, installed != nil))
	}
	return err
}
