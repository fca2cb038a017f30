package daemon

import "regexp"

// routeTable is the rows of the control plane, for reading only: their handlers have no parts behind them.
func routeTable() []route { return (&daemon{}).routes() }

// schemes names the OpenAPI security schemes of which a credential takes any one.
func (c credential) schemes() []string {
	return map[credential][]string{
		daemonToken: {"daemonToken"}, slotToken: {"daemonToken", "launchToken"}, custodySecret: {"custodySecret"},
		dashboardLink: {"dashboardLink"}, dashboardSession: {"dashboardSession"},
	}[c]
}

// templateOf writes a path's parameters as OpenAPI does.
func templateOf(ginPath string) string { return ginParameter.ReplaceAllString(ginPath, "{$1}") }

var ginParameter = regexp.MustCompile(`:(\w+)`)
