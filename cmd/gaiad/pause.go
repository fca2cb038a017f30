package main

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/plain"
)

func (a *app) pauseCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "pause [DURATION]",
		Short: "Free the models' memory, and hold background work",
		Long: "Unload every model once its answer is done, and hold background work and schedules, for DURATION or until `gaiad resume`. " +
			"Your own questions are still answered. A pause outlasts a restart.",
		Example:           "  gaiad pause\n  gaiad pause 1h30m",
		Args:              cobra.MaximumNArgs(1),
		ValidArgsFunction: cobra.NoFileCompletions,
	}
	return reports(a, cmd, a.pause, func(paused client.Paused) {
		a.say("Paused %s.", pauseText(paused.Pause))
		if len(paused.Unloaded) > 0 {
			a.say("Unloaded %s.", strings.Join(paused.Unloaded, ", "))
		}
		if len(paused.InUse) > 0 {
			a.say("In use, and unloaded when that ends: %s.", strings.Join(paused.InUse, ", "))
		}
	})
}

func (a *app) pause(ctx context.Context, args []string) (none client.Paused, err error) {
	var request client.PauseRequest
	if len(args) == 1 {
		length, err := time.ParseDuration(args[0])
		if err != nil || length <= 0 {
			return none, usageError("%q is no duration; write one like 45m or 2h", plain.Cut(args[0], 40))
		}
		request.Seconds = new(length.Seconds())
	}
	daemon, err := a.connect(ctx)
	if err != nil {
		return none, err
	}
	return daemon.Pause(ctx, request)
}

func (a *app) resumeCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "resume",
		Short: "End a pause",
		Long:  "End a pause. The work and the schedules that it held then run, and kept models are loaded again.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			daemon, err := a.connect(cmd.Context())
			if err != nil {
				return err
			}
			resumed, err := daemon.Resume(cmd.Context())
			if err != nil {
				return err
			}
			if resumed.WasPaused {
				a.say("Resumed.")
			} else {
				a.say("gaiad was not paused.")
			}
			if resumed.LowBattery != nil {
				a.say("The battery is at %s.", resumed.LowBattery)
			}
			return nil
		},
	}
}

func pauseText(pause client.Pause) string {
	const effect = "background work and schedules wait"
	if pause.Until == nil {
		return "until `gaiad resume`; " + effect
	}
	until := clock.Time(*pause.Until)
	return fmt.Sprintf("until %s, in %s; %s", dayAndTime(until), plain.Duration(time.Until(until).Round(time.Second)), effect)
}

// deferralRows say why background work waits, if it does. suffix ends each label.
func deferralRows(status client.Status, suffix string) (rows table) {
	if status.Pause != nil {
		rows.row("Paused"+suffix, pauseText(*status.Pause))
	}
	if status.LowBattery != nil {
		rows.row("Battery"+suffix, status.LowBattery.String())
	}
	return rows
}
