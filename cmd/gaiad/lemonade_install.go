package main

import (
	"context"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/lemonade"
	"gaiad/lemonade/setup"
)

// releaseFlags adds the flags that choose a release of Lemonade.
func releaseFlags(cmd *cobra.Command, release *lemonade.Release) {
	cmd.Flags().StringVar(&release.Version, "version", "",
		"the `VERSION` of Lemonade to install and run from now on, in place of the pinned one")
	cmd.Flags().StringVar(&release.SHA256, "sha256", "", "the `DIGEST` of that version's archive, if gaiad does not know it")
	cmd.Flags().StringVar(&release.From, "from", "", "install Lemonade from this `ARCHIVE`, without downloading it")
}

func (a *app) lemonadeInstallCommand() *cobra.Command {
	var release lemonade.Release
	cmd := &cobra.Command{
		Use:   "install",
		Short: "Download, check and unpack Lemonade",
		Long: "Download Lemonade, check its SHA-256 and unpack it beside any other version. An interrupted download resumes.\n" +
			"GAIA_LEMONADE_RELEASE_URL names a mirror, and the proxy variables apply.",
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if err := release.Validate(); err != nil {
				return usageError("%w", err)
			}
			return a.installRelease(cmd.Context(), release)
		},
	}
	releaseFlags(cmd, &release)
	cmd.Flags().BoolVar(&release.Force, "force", false, "replace the version if it is installed")
	return cmd
}

func (a *app) installRelease(ctx context.Context, release lemonade.Release) error {
	progress := a.newMeter()
	version, changed, err := lemonade.Install(ctx, a.paths, release, progress)
	progress.endBar()
	switch {
	case err != nil:
		return err
	case changed:
		a.say("Installed Lemonade %s in %s", version, a.paths.Lemonade)
	default:
		a.say("Lemonade %s is already installed; --force replaces it", version)
	}
	if release.Version != "" {
		a.note("lemonade_version is now %s. To follow GAIA's pin again, run `gaiad config unset lemonade_version`.", version)
	}
	if status := lemonade.Standalone(a.paths).Status(ctx).Embedded; status.VersionNote != "" {
		a.note("%s", versionNote(status))
	}
	return nil
}

// installLemonade installs the default release, unless the home has any.
func (a *app) installLemonade(ctx context.Context) error {
	if len(lemonade.Installed(a.paths)) > 0 {
		return nil
	}
	return a.installRelease(ctx, lemonade.Release{})
}

func (a *app) lemonadeBackendCommand() *cobra.Command {
	return &cobra.Command{
		Use:       "install-backend RECIPE:BACKEND",
		Short:     "Install an inference backend, such as llamacpp:vulkan",
		Args:      cobra.ExactArgs(1),
		ValidArgs: []string{"llamacpp:cpu", "llamacpp:vulkan", "llamacpp:rocm", "llamacpp:cuda", "llamacpp:metal", "flm:npu"},
		RunE: func(cmd *cobra.Command, args []string) error {
			if recipe, backend, _ := strings.Cut(args[0], ":"); recipe == "" || backend == "" {
				return usageError("name the backend as RECIPE:BACKEND, such as %s", strings.Join(cmd.ValidArgs, ", "))
			}
			console := &setupConsole{meter: a.newMeter()}
			err := setup.InstallBackend(cmd.Context(), a.paths, args[0], a.setupDaemon, console)
			console.endBar()
			return a.sayIfDone(err, "The backend %s is installed", args[0])
		},
	}
}

func (a *app) lemonadeUninstallCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "uninstall",
		Short: "Remove Lemonade and its backends; downloaded models stay",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			removed, err := lemonade.Uninstall(cmd.Context(), a.paths, a.newMeter())
			if removed {
				return a.sayIfDone(err, "Removed %s. Downloaded models stay in the Hugging Face cache.", a.paths.Lemonade)
			}
			return a.sayIfDone(err, "Lemonade is not installed")
		},
	}
}
