package daemon

import (
	"context"

	"gaiad/internal/home"
)

// StopLemonade stops the home's embedded Lemonade without a daemon's help.
func StopLemonade(ctx context.Context, paths home.Paths) (stopped bool, err error) {
	return stopLemonade(ctx, paths)
}
