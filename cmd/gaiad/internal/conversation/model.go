package conversation

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/plain"
)

// SetModel has another model take the following turns, once it is downloaded.
func (c *Conversation) SetModel(ctx context.Context, name string) error {
	model, err := c.prepareModel(ctx, name)
	if c.options.Agent != BuiltIn && (c.noServer != nil || client.StatusOf(err) == http.StatusNotFound) {
		model, err = name, nil // it may have a provider of its own
	}
	if err == nil {
		c.options.Model = model
	}
	return err
}

func (c *Conversation) prepareModel(ctx context.Context, name string) (string, error) {
	if prefs, _ := models.LoadPrefs(c.paths); len(prefs.Expand(name)) > 1 { // each request chooses among them
		return name, nil
	}
	model, _ := c.daemon.ShowModel(ctx, name) // PrepareModel reports any failure
	if model.Downloaded {
		return model.ID, nil
	}
	if model.OnDemand {
		if err := c.agreeToDownload(ctx, model); err != nil {
			return "", err
		}
		defer c.user.Break()
		stop := c.showProgress(ctx, model.ID)
		defer stop()
	}
	return c.daemon.PrepareModel(ctx, client.PrepareRequest{Model: name, For: c.options.Name})
}

func (c *Conversation) agreeToDownload(ctx context.Context, model client.ModelDetails) error {
	size := "size unknown"
	if model.SizeBytes > 0 {
		size = plain.Bytes(model.SizeBytes)
	}
	if c.user.Present() && !c.user.Confirm(ctx, fmt.Sprintf("%s is not downloaded (%s). Download it?", model.ID, size)) {
		return fault.Errorf("%s was not downloaded", model.ID).Fix("see `gaiad models list` for those that are")
	}
	c.user.Note(fmt.Sprintf("Downloading %s (%s)", model.ID, size))
	return nil
}

func (c *Conversation) showProgress(ctx context.Context, model string) (stop func()) {
	return clock.Repeat(ctx, 500*time.Millisecond, func(ctx context.Context) {
		view, _ := c.daemon.Overview(ctx)
		for _, download := range view.Downloads {
			if download.Model == model {
				c.user.Progress(download.DoneBytes, download.TotalBytes)
			}
		}
	})
}
