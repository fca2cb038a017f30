package main

import (
	"html"
	"os/exec"

	"github.com/spf13/cobra"

	"gaiad/client"
	"gaiad/internal/proc"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
)

func (a *app) dashboardCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dashboard",
		Short: "Open a live page of what the daemon is doing",
		Long:  "Print a link that signs a browser in to the dashboard, and at a terminal open it. The page does not count as use.",
		Args:  cobra.NoArgs,
	}
	noOpen := cmd.Flags().Bool("no-open", false, "only print the link")
	return reports(a, cmd, fromRunning((*client.Client).DashboardLink), func(link client.DashboardLink) {
		a.say("%s", link.URL)
		if *noOpen || !isTerminal(a.stdout) || !a.openBrowser(link.URL) {
			a.note("Open this link in a browser on this machine. It works once, within %.0f minutes.", link.ExpiresInSeconds/60)
		} else {
			a.note("Opening it in your browser. If no dashboard appears, open the link yourself; it works once.")
		}
	})
}

// openBrowser goes by way of a private file, as every user of the machine can read a command line.
func (a *app) openBrowser(link string) (started bool) {
	redirectPage := a.paths.InHost("dashboard.html")
	args := browserCommand(redirectPage)
	if args == nil {
		return false
	}
	page := `<!doctype html><title>gaiad</title><meta http-equiv="refresh" content="0;url=` + html.EscapeString(link) + `">`
	opener := exec.Command(args[0], args[1:]...) //nolint:noctx // the browser outlives us
	opener.Env = secret.ForeignEnv()
	return safefile.Write(redirectPage, []byte(page)) == nil && proc.StartDetached(opener) == nil
}
