package lifecycle

import (
	"context"
	"errors"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/lemonade"
)

// StartLemonade starts the daemon and Lemonade. It calls install first, unless that is nil or another server is in use.
func (h Home) StartLemonade(
	ctx context.Context, request client.LaunchRequest, install func(context.Context) error,
) (none client.Lemonade, err error) {
	// A daemon that we start starts Lemonade too, before it has heard of our port.
	_, wasRunning := lemonade.Running(h.Paths)
	request.Move = request.Port != 0 && !wasRunning
	daemon, err := h.Connect(ctx)
	if err != nil {
		return none, err
	}
	if target, err := daemon.LemonadeTarget(ctx); install != nil && err == nil && target.Mode == "gaia" {
		if err := install(ctx); err != nil {
			return none, err
		}
	}
	server, err := launchLemonade(ctx, daemon, request)
	server.Started = server.Started || !wasRunning
	return server, err
}

func launchLemonade(ctx context.Context, daemon *client.Client, request client.LaunchRequest) (client.Lemonade, error) {
	if request == (client.LaunchRequest{}) {
		return daemon.EnsureLemonade(ctx) // which GAIA's own daemon serves too
	}
	if request.TimeoutSeconds == 0 {
		return daemon.LaunchLemonade(ctx, request)
	}
	const replyGrace = 5 * time.Second // for the daemon to end a start of ours, and say why it failed
	limited, cancel := context.WithTimeout(ctx, time.Duration(request.TimeoutSeconds*float64(time.Second))+replyGrace)
	defer cancel()
	server, err := daemon.LaunchLemonade(limited, request)
	if errors.Is(err, context.DeadlineExceeded) {
		err = fault.Errorf("Lemonade was not healthy after %gs", request.TimeoutSeconds).Fix("`gaiad lemonade status` shows how it goes on")
	}
	return server, err
}
