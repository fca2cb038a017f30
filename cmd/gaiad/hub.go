package main

import (
	"cmp"
	"context"
	"strings"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/plain"
)

func (a *app) hubCommand() *cobra.Command {
	return parent("hub", "Install, upgrade and remove agents",
		a.hubListCommand(), a.hubInstallCommand(), a.hubUninstallCommand(), a.hubRollbackCommand())
}

func (a *app) hubListCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "list", Short: "List the hub's agents, and which are installed", Args: cobra.NoArgs}
	var request client.CatalogRequest
	cmd.Flags().BoolVar(&request.InstalledOnly, "installed", false, "list only what is installed, without the network")
	cmd.Flags().BoolVar(&request.Refresh, "refresh", false, "ask the hub even if it was asked in the last five minutes")
	cmd.Flags().BoolVar(&request.IncludeUnsupervised, "all", false, "also list the packages that the daemon cannot run")
	return reports(a, cmd, fromDaemon(a, func(ctx context.Context, daemon *client.Client, _ []string) (client.Catalog, error) {
		return daemon.Catalog(ctx, request)
	}), a.printCatalog)
}

func (a *app) printCatalog(catalog client.Catalog) {
	rows := table{{"AGENT", "LATEST", "INSTALLED", "SIZE", "NAME", "NOTE"}}
	for _, entry := range catalog.Agents {
		latest, name := cmp.Or(entry.LatestVersion, "-"), plain.Cut(entry.Name, 40)
		rows.row(entry.ID, latest, orDash(entry.InstalledVersion), sizeOrDash(entry.Size), name, noteOnPackage(entry))
	}
	switch {
	case len(catalog.Agents) > 0:
		rows.print(a)
	case catalog.Source == "local":
		a.say("No agent is installed. `gaiad hub list` shows what there is.")
	default:
		a.say("The hub at %s has no agent that gaiad can run.", catalog.HubURL)
	}
	for _, entry := range catalog.Agents {
		if entry.Damaged != "" {
			a.note("%s will not be run: %s. `gaiad hub install %s` replaces it.", entry.ID, entry.Damaged, entry.ID)
		}
	}
	if catalog.Offline {
		a.note("The hub at %s is unreachable, so this is the cached catalog of %s.", catalog.HubURL, orDash(catalog.GeneratedAt))
	}
	if len(catalog.Unsupervised) > 0 {
		a.note("Hidden, as the daemon cannot run them (see --all): %s", plain.Line(strings.Join(catalog.Unsupervised, ", ")))
	}
}

func noteOnPackage(entry client.CatalogEntry) string {
	var notes []string
	add := func(applies bool, text string) {
		if applies {
			notes = append(notes, text)
		}
	}
	add(entry.Damaged != "", "damaged")
	add(entry.UpdateAvailable, "update available")
	add(entry.RequiresGAIA != nil, "the latest needs GAIA "+orDash(entry.RequiresGAIA))
	add(entry.CoreGateError != "", entry.CoreGateError)
	add(entry.PreviousVersion != "", "previous: "+entry.PreviousVersion)
	add(entry.Deprecated, "deprecated")
	add(entry.LatestVersion != "" && entry.SecurityTier != "verified", "not verified")
	return strings.Join(notes, ", ")
}

func (a *app) hubUninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "uninstall ID", Short: "Stop an agent and remove its files and logs",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeAgent,
	}
	purge := cmd.Flags().Bool("purge", false, "also delete its settings, in its config.json")
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		remove := daemon.Uninstall
		if *purge {
			remove = daemon.Purge
		}
		_, err := remove(ctx, args[0])
		return a.sayIfDone(err, "Uninstalled %s", args[0])
	})
}

func (a *app) hubRollbackCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use: "rollback ID", Short: "Return an agent to its previous version",
		Long: "Return an agent to its previous version. The version that it leaves is kept, so a second rollback undoes the first.",
		Args: cobra.ExactArgs(1), ValidArgsFunction: a.completeAgent,
	}
	return a.withDaemon(cmd, func(ctx context.Context, daemon *client.Client, args []string) error {
		change, err := daemon.Rollback(ctx, args[0])
		return a.sayIfDone(err, "Rolled %s back to %s", change.ID, orDash(change.Version))
	})
}
