package daemon

import (
	"cmp"
	"embed"
	"net/http"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/internal/epoch"
	"gaiad/internal/fault"
	"gaiad/internal/logfile"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/internal/secret"
	"gaiad/internal/textfile"
	"gaiad/sidecars"
)

//go:embed dashboard
var dashboardFiles embed.FS

const (
	dashboardPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
	dashboardEvents = 60       // of those that matter, and as many again of any level
	dashboardLog    = 16 << 10 // bytes
	fromDashboard   = "someone asked for that on the dashboard"
)

func (d *daemon) dashboardRoutes() []route {
	const script = "text/javascript; charset=utf-8"
	return []route{
		{http.MethodPost, "/dashboard/links", hostOnly, daemonToken, private(d.issueLink)},
		{http.MethodGet, "/dashboard", hostOnly, pageFile, serveFile("index.html", "text/html; charset=utf-8")},
		{http.MethodGet, "/dashboard/style.css", hostOnly, pageFile, serveFile("style.css", "text/css; charset=utf-8")},
		{http.MethodGet, "/dashboard/icon.svg", hostOnly, pageFile, serveFile("icon.svg", "image/svg+xml")},
		{http.MethodGet, "/dashboard/app.js", hostOnly, pageFile, serveFile("app.js", script)},
		{http.MethodGet, "/dashboard/view.js", hostOnly, pageFile, serveFile("view.js", script)},
		{http.MethodPost, "/dashboard/session", hostOnly, dashboardLink, private(d.beginSession)},
		{http.MethodGet, "/dashboard/state", hostOnly, dashboardSession, private(d.dashboardState)},
		{http.MethodGet, "/dashboard/log", hostOnly, dashboardSession, private(d.dashboardLog)},
		{http.MethodPost, "/dashboard/unload", hostOnly, dashboardSession, private(d.dashboardUnload)},
		{http.MethodPost, "/dashboard/agents/:id/stop", hostOnly, dashboardSession, private(d.dashboardStop)},
		{http.MethodPost, "/dashboard/agents/:id/restart", hostOnly, dashboardSession, private(d.dashboardRestart)},
		{http.MethodPost, "/dashboard/runs/:id/cancel", hostOnly, dashboardSession, private(d.cancelRun)},
	}
}

// fence keeps a response from caches and from other pages.
func fence(c *gin.Context) {
	c.Header("Content-Security-Policy", dashboardPolicy)
	c.Header("Cross-Origin-Opener-Policy", "same-origin")
	c.Header("Cross-Origin-Resource-Policy", "same-origin")
	c.Header("Referrer-Policy", "same-origin")
	c.Header("X-Content-Type-Options", "nosniff")
	c.Header("Cache-Control", "no-store")
}

// private is reply behind the fence.
func private[T any](handle func(*gin.Context) (T, error)) gin.HandlerFunc {
	return reply(func(c *gin.Context) (T, error) {
		fence(c)
		return handle(c)
	})
}

func serveFile(name, contentType string) gin.HandlerFunc {
	return stream(func(c *gin.Context) error {
		content, err := dashboardFiles.ReadFile("dashboard/" + name)
		if fence(c); err == nil {
			c.Data(http.StatusOK, contentType, content)
		}
		return err
	})
}

// issueLink puts the secret in the fragment, which a browser sends to no server.
func (d *daemon) issueLink(*gin.Context) (client.DashboardLink, error) {
	return client.DashboardLink{URL: d.record.URL() + "/host/v1/dashboard#" + d.observation.links.issue(), ExpiresInSeconds: linkLife.Seconds()}, nil
}

type pageSession struct {
	Session string `json:"session"`
}

func (d *daemon) beginSession(*gin.Context) (pageSession, error) {
	d.events.Info("dashboard.opened", "", "a browser signed in to the dashboard with a link")
	return pageSession{d.observation.sessions.issue()}, nil
}

type pageState struct {
	client.Overview
	Now    float64           `json:"now"`
	Turns  []client.SlotTurn `json:"turns"`
	Events []client.Event    `json:"events"` // newest first
}

func (d *daemon) dashboardState(c *gin.Context) (pageState, error) {
	view, err := d.overview(c)
	latest, _ := (&subscription{levels: eventLevels, last: dashboardEvents}).next(d.events)
	notable, _ := (&subscription{levels: eventLevels[1:], last: dashboardEvents}).next(d.events)
	latest = append(latest, notable...)
	slices.SortFunc(latest, func(a, b client.Event) int { return cmp.Compare(b.ID, a.ID) })
	return pageState{view, epoch.Seconds(time.Now()), d.broker.Turns(), slices.Compact(latest)}, err
}

type pageLog struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

func (d *daemon) dashboardLog(c *gin.Context) (log pageLog, err error) {
	source := c.DefaultQuery("of", "daemon")
	switch agent, isAgent := strings.CutPrefix(source, "agent:"); {
	case isAgent:
		log.Path, err = sidecars.NewestLog(d.paths, agent)
	case source == "daemon":
		log.Path = d.paths.Log()
	case source == "lemonade":
		log.Path = d.lemonade.Status(c.Request.Context()).Embedded.LogPath
	default:
		err = fault.New(http.StatusUnprocessableEntity, "of must be daemon, lemonade or agent:ID")
	}
	if err != nil {
		return log, err
	}
	// A cut can fall inside a secret, which would then go unrecognised, so the line that it falls in is dropped.
	text := logfile.Tail(log.Path, dashboardLog)
	if len(text) > dashboardLog-2*utf8.UTFMax {
		_, text, _ = strings.Cut(text, "\n")
	}
	log.Text = d.withoutSecrets(plain.Text(text))
	return log, nil
}

// withoutSecrets masks text that a child wrote. The tokens of the daemon and its sidecars are known by their shape.
func (d *daemon) withoutSecrets(text string) string {
	var server modelserver.State
	_ = textfile.ReadJSON(modelserver.StatePath(d.paths), &server) // there is none unless Lemonade runs
	return secret.Mask(text, server.APIKey)
}

func (d *daemon) dashboardUnload(c *gin.Context) (client.LemonadeUnload, error) {
	ctx, done := d.untilStop(c)
	defer done()
	unloaded, err := d.lemonade.Unload(ctx, fromDashboard)
	return client.LemonadeUnload{Unloaded: unloaded}, err
}

func (d *daemon) dashboardStop(c *gin.Context) (client.StoppedAgent, error) {
	id := param(c, "id")
	return client.StoppedAgent{ID: id, State: "stopped"}, d.agents.Stop(id, fromDashboard)
}

// dashboardRestart keeps the agent's mode. Its answer leaves out the token that an ensure gives.
func (d *daemon) dashboardRestart(c *gin.Context) (client.Agent, error) {
	id := param(c, "id")
	request := client.EnsureRequest{Mode: d.agents.Wanted()[id]}
	if err := d.agents.Stop(id, "someone restarted it on the dashboard"); err != nil {
		return client.Agent{}, err
	}
	running, err := d.agents.Ensure(c.Request.Context(), id, request)
	if err != nil {
		return client.Agent{}, fault.New(fault.Status(err), "%s", d.withoutSecrets(err.Error())) // it may quote the log
	}
	return running.Agent, nil
}
