package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/home"
	"gaiad/internal/remedy"
	"gaiad/lemonade"
	"gaiad/packaging/service"
	"gaiad/packaging/shim"
)

func (a *app) serviceCommand() *cobra.Command {
	return parent("service", "Start the daemon at login, and again after a crash",
		a.serviceInstallCommand(), a.serviceUninstallCommand(), a.serviceStatusCommand(), a.serviceRunCommand())
}

func (a *app) serviceInstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Install the login service, and hand the daemon over to it",
		Long: "Install the login service for this user and this home, and hand the daemon over to it. It needs no\n" +
			"administrator. The service runs this binary with this shell's GAIA and proxy settings, secrets\n" +
			"excepted. Run it again to change either.",
		Args: cobra.NoArgs,
	}
	linger := cmd.Flags().Bool("linger", false, "also run from boot and after logout (systemd only)")
	dryRun := cmd.Flags().Bool("dry-run", false, "print the definition and change nothing")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if *linger && runtime.GOOS != "linux" {
			return usageError("--linger needs systemd; here the service runs only while you are logged in")
		}
		planned, err := service.Plan(a.paths)
		if err != nil {
			return err
		}
		if withheld := planned.Withheld(); len(withheld) > 0 {
			a.note("Left out as secrets, so the service runs without them: %s", strings.Join(withheld, ", "))
		}
		if target, _ := lemonade.Choose(a.paths); target.Source == client.SourceEnv {
			a.note("The service does not get LEMONADE_BASE_URL. To have it use that server, %s.", remedy.UseServer(target.BaseURL, true))
		}
		if !*dryRun {
			return a.installService(cmd.Context(), planned, *linger)
		}
		if err := planned.Check(); err != nil {
			a.note("An install would be refused: %v", err)
		}
		fmt.Fprint(a.stdout, planned.Definition())
		return nil
	}
	return cmd
}

func (a *app) installService(ctx context.Context, planned *service.Service, linger bool) error {
	started, err := a.lifecycle().InstallService(ctx, planned, linger, func() { a.say("Installed %s", planned.Location()) })
	if err := a.sayStarted(started, err); err != nil {
		return err
	}
	return a.offerShim(ctx, a.paths, planned.Program())
}

// offerShim matters because a GAIA app may shut the daemon down, and without the shim starts GAIA's own.
func (a *app) offerShim(ctx context.Context, paths home.Paths, program string) error {
	gaia, _ := shim.Inspect(ctx, paths, "") // an error means that there is no GAIA
	if gaia.Package == "" || gaia.State == shim.Active {
		return nil
	}
	a.note("GAIA in %s starts its own daemon whenever it replaces this one.", gaia.Python)
	if !a.isInteractive() || !a.confirm(ctx, "Have it start gaiad instead?") {
		a.note("To have it start gaiad, run `gaiad shim install`.")
		return nil
	}
	installed, err := shim.Install(ctx, paths, gaia.Python, program)
	return a.sayIfDone(err, "Installed %s", installed.File)
}

func (a *app) serviceUninstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "uninstall",
		Short: "Stop the login service and remove it",
		Long:  "Stop the login service and remove it. A daemon that runs outside the service is left running.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return a.sayUninstalled(a.lifecycle().UninstallService(cmd.Context()))
		},
	}
}

// serviceRunCommand is what the login entry on Windows runs, in a copy of gaiad that lies in the host dir.
func (a *app) serviceRunCommand() *cobra.Command {
	return &cobra.Command{
		Use: "run", Short: "Run the daemon, and again after a crash", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return service.RunParent(cmd.Context(), filepath.Dir(a.program))
		},
	}
}
