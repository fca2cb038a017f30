package daemon

import "regexp"

// Route is a row of the control plane, as the OpenAPI document needs it.
type Route struct {
	Method   string
	Path     string   // below each prefix, with a parameter written as :name
	Prefixes []string // gaiad's own comes first
	Schemes  []string // the OpenAPI security schemes, of which the route takes any one
}

// Routes lists the control plane.
func Routes() (rows []Route) {
	schemes := map[credential][]string{
		daemonToken: {"daemonToken"}, slotToken: {"daemonToken", "launchToken"}, custodySecret: {"custodySecret"},
		dashboardLink: {"dashboardLink"}, dashboardSession: {"dashboardSession"},
	}
	for _, row := range routeTable() {
		rows = append(rows, Route{row.method, row.path, row.prefixes, schemes[row.credential]})
	}
	return rows
}

// routeTable is for reading only: its handlers have no parts behind them.
func routeTable() []route { return (&daemon{}).routes() }

// PathTemplate writes a path's parameters as OpenAPI does.
func PathTemplate(path string) string { return pathParameter.ReplaceAllString(path, "{$1}") }

var pathParameter = regexp.MustCompile(`:(\w+)`)
