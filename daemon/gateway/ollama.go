package gateway

// This file holds Ollama's ways to load and unload a model.

import (
	"context"
	"errors"
	"strconv"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/daemon/gateway/dialect"
	"gaiad/daemon/models"
)

// wantsUnload reports a keep_alive of 0, as a number or as a duration.
func (u *upload) wantsUnload() bool {
	if u.unloads {
		return true
	}
	text := strings.Trim(u.raw("keep_alive"), `"`)
	if seconds, err := strconv.ParseFloat(text, 64); err == nil {
		return seconds == 0
	}
	length, err := time.ParseDuration(text)
	return err == nil && length == 0
}

// loadOrUnload answers a request with no question.
func (x *exchange) loadOrUnload() (err error) {
	reason := "load"
	if x.upload.wantsUnload() {
		reason, err = "unload", x.unloadNamed()
	} else {
		err = x.answer(x.loadNamed)
	}
	if err == nil {
		x.reply.sendWhole(dialect.OllamaDone(x.modelName(), reason, x.target.path == generatePath))
	}
	return err
}

func (x *exchange) unloadNamed() error {
	wanted := x.wanted()
	wanted.Name, wanted.NoWake = strings.TrimSuffix(wanted.Name, latestTag), true
	names, err := x.gateway.Models.Candidates(x.waiting, wanted)
	if err != nil {
		return x.explainChoice(err)
	}
	x.model = names[0]
	for _, name := range names {
		if !models.IsElsewhere(x.gateway.Paths, name) {
			err = errors.Join(err, x.gateway.unload(x.waiting, x.caller.Name, name))
		}
	}
	return err
}

func (x *exchange) loadNamed() error {
	if x.recipe == "" && x.remote == nil { // a server that loads by itself, and so is not asked
		return x.checkListed()
	}
	return x.load()
}

func (x *exchange) checkListed() error {
	entries, err := x.entries()
	if _, listed := findEntry(entries, x.model); err == nil && !listed {
		return errNoSuchModel(x.model)
	}
	return err
}

// load has nothing to do for a provider's model, or on a server that loads its models by itself.
func (x *exchange) load() error {
	if x.recipe == "" || x.recipe == cloudRecipe {
		return nil
	}
	_, err := x.gateway.Models.Load(x.waiting, client.LoadRequest{Model: x.model}, x.caller.Priority, x.caller.Name+" asked for that")
	return err
}

func (g *Gateway) unload(ctx context.Context, who, model string) error {
	return g.Models.UnloadUnlessKept(ctx, model, "a request of "+who+" had keep_alive 0")
}

// unloadSoon follows an answer, whose caller is not to wait for it. It is called while that request still counts as open.
func (g *Gateway) unloadSoon(key, model string) {
	if _, queued := g.unloading.LoadOrStore(model, nil); queued {
		return
	}
	g.requests.Begin()
	go func() {
		defer g.requests.End()
		defer g.unloading.Delete(model)
		if err := g.unload(g.life, key, model); err != nil && g.life.Err() == nil {
			g.Events.Warn("model.failed", model, "%v", err)
		}
	}()
}
