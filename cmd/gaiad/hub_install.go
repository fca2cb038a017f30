package main

import (
	"os"
	"path/filepath"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/lemonade/setup"
)

func (a *app) hubInstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "install ID", Short: "Install or upgrade an agent",
		Long: "Install or upgrade an agent. One that is running serves until the download is verified, and is then restarted;\n" +
			"if the new version does not start, the old one comes back.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeAgent,
	}
	var request client.InstallRequest
	cmd.Flags().StringVar(&request.Version, "version", "", "install this `VERSION` rather than the newest")
	cmd.Flags().BoolVar(&request.Trusted, "trust", false, "accept a package that the hub has not verified")
	lock := cmd.Flags().String("lock", "", "install the binary that this binaries.lock.json `FILE` pins")
	cmd.MarkFlagsMutuallyExclusive("version", "lock")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		ctx, id := cmd.Context(), args[0]
		if cmd.Flags().Changed("lock") && *lock == "" {
			return usageError("--lock needs the path of a binaries.lock.json")
		}
		daemon, err := a.connect(ctx)
		if err != nil {
			return err
		}
		if *lock == "" {
			_, err = daemon.Install(ctx, id, request)
		} else {
			path, _ := filepath.Abs(*lock) // the daemon refuses one that stays relative
			_, err = daemon.InstallFromLock(ctx, id, client.LockInstallRequest{Path: path, BaseURL: os.Getenv("ASSETS_BASE_URL")})
		}
		if err != nil {
			return err
		}
		meter := a.newMeter()
		status, err := setup.FollowInstall(ctx, daemon, id, meter)
		meter.endBar()
		if status.Restarted {
			return a.sayIfDone(err, "Installed %s %s and restarted it", id, orDash(status.Version))
		}
		return a.sayIfDone(err, "Installed %s %s", id, orDash(status.Version))
	}
	return cmd
}
