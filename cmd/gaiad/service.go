package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/remedy"
	"gaiad/packaging/service"
	"gaiad/packaging/shim"
)

func serviceCommand() *cobra.Command {
	return parent("service", "Start the daemon at login, and again after a crash",
		serviceInstallCommand(), serviceUninstallCommand(), serviceStatusCommand(), serviceRunCommand())
}

func serviceInstallCommand() *cobra.Command {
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
		paths, err := home.Resolve()
		if err != nil {
			return err
		}
		planned, err := service.Plan(paths)
		if err != nil {
			return err
		}
		if withheld := planned.Withheld(); len(withheld) > 0 {
			note("Left out as secrets, so the service runs without them: %s", strings.Join(withheld, ", "))
		}
		if target, _ := modelserver.Choose(paths); target.Source == modelserver.SourceEnv {
			note("The service does not get LEMONADE_BASE_URL. To have it use that server, %s.", remedy.UseServer(target.BaseURL, true))
		}
		if !*dryRun {
			return installService(cmd.Context(), paths, planned, *linger)
		}
		if err := planned.Check(); err != nil {
			note("An install would be refused: %v", err)
		}
		fmt.Print(planned.Definition())
		return nil
	}
	return cmd
}

func installService(ctx context.Context, paths home.Paths, planned *service.Service, linger bool) error {
	if err := planned.Check(); err != nil {
		return err
	}
	if linger {
		if err := service.Linger(ctx); err != nil {
			return err
		}
	}
	changed, err := planned.Install(ctx)
	if err != nil {
		return err
	}
	say("Installed %s", planned.Location())
	if changed || service.Inspect(ctx, paths).State != service.Running {
		err = restart(ctx, defaultDrain)
	} else {
		err = start(ctx)
	}
	if err != nil {
		return err
	}
	if status := service.Inspect(ctx, paths); len(status.Problems) > 0 {
		return fmt.Errorf("the service is installed, but %s", status.Problems[0])
	}
	return offerShim(ctx, paths, planned.Program())
}

// offerShim matters because a GAIA app may shut the daemon down, and without the shim starts GAIA's own.
func offerShim(ctx context.Context, paths home.Paths, program string) error {
	gaia, _ := shim.Inspect(ctx, paths, "") // an error means that there is no GAIA
	if gaia.Package == "" || gaia.State == shim.Active {
		return nil
	}
	note("GAIA in %s starts its own daemon whenever it replaces this one.", gaia.Python)
	if !personPresent() || !confirm(ctx, "Have it start gaiad instead?") {
		note("To have it start gaiad, run `gaiad shim install`.")
		return nil
	}
	installed, err := shim.Install(ctx, paths, gaia.Python, program)
	if err == nil {
		say("Installed %s", installed.File)
	}
	return err
}

func serviceUninstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "uninstall",
		Short: "Stop the login service and remove it",
		Long:  "Stop the login service and remove it. A daemon that runs outside the service is left running.",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			ctx := cmd.Context()
			paths, err := home.Resolve()
			if err != nil {
				return err
			}
			status := service.Inspect(ctx, paths)
			if status.State == service.Running || status.State == service.Restarting {
				if err := stop(ctx); err != nil {
					return err
				}
			}
			removed, err := service.Uninstall(ctx, paths, false)
			sayRemoved("Removed", removed, err)
			noteLinger(status)
			return err
		},
	}
}

func noteLinger(status service.Status) {
	if status.Linger {
		note("Lingering stays on, since other services may need it. `loginctl disable-linger` turns it off.")
	}
}

// serviceRunCommand is what the login entry on Windows runs, in a copy of gaiad that lies in the host dir.
func serviceRunCommand() *cobra.Command {
	return &cobra.Command{
		Use: "run", Short: "Run the daemon, and again after a crash", Hidden: true, Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			program, err := os.Executable()
			if err != nil {
				return err
			}
			return service.RunParent(cmd.Context(), filepath.Dir(program))
		},
	}
}
