package daemon

import (
	"context"

	"gaiad/internal/home"
)

// openLemonade builds d.lemonade and d.leases. It does no slow work: the record is not yet published.
func (d *daemon) openLemonade() {}

// startLemonade begins their background work, once the record is published.
func (d *daemon) startLemonade() {}

// closeLemonade ends that work, and stops the server unless the next daemon is to take it over.
func (d *daemon) closeLemonade(keepRunning bool) {}

func (d *daemon) lemonadeRoutes() []route { return nil }

// hasClients reports whether any client lease counts.
func (d *daemon) hasClients() bool { return false }

// idleAgain is called each time busy turns false. It must not block.
func (d *daemon) idleAgain() {}

// stopLemonade stops the home's embedded server when no daemon is running.
func stopLemonade(ctx context.Context, paths home.Paths) (stopped bool, err error) { return false, nil }
