package main

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"gaiad/internal/plain"
	"gaiad/lemonade/setup"
)

// setupConsole is the terminal, as package setup sees it.
type setupConsole struct {
	*meter
	events bool // print them
	ask    bool // before a download; otherwise running the command was the consent

	lastProgress time.Time
}

func (c *setupConsole) Event(event setup.Event) {
	name := setup.NameOf(event)
	if !c.events || (name == "progress" && time.Since(c.lastProgress) < 500*time.Millisecond) {
		return
	}
	if name == "progress" {
		c.lastProgress = time.Now()
	}
	c.clearLine()
	object, _ := json.Marshal(event) // a struct of plain values
	fmt.Fprintf(c.stdout, "{\"event\":%q,%s\n", name, plain.JSON(string(object[1:])))
}

func (c *setupConsole) Confirm(ctx context.Context, question string) bool {
	return !c.ask || c.confirm(ctx, question)
}

func (a *app) setupDaemon(ctx context.Context) (setup.Daemon, error) { return a.connect(ctx) }
