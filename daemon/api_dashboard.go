package daemon

import (
	"cmp"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/internal/dashboard"
	"gaiad/daemon/internal/overview"
	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/lemonade"
	"gaiad/relay"
	"gaiad/sidecars"
)

const (
	dashboardEvents = 60 // of those that matter, and as many again of any level
	fromDashboard   = "someone asked for that on the dashboard"
)

type dashboardAPI struct {
	paths    home.Paths
	url      string
	events   *events.Journal
	access   *dashboard.Access
	overview *overview.Reporter
	agents   *sidecars.Supervisor
	relay    *relay.Relay
	broker   *broker.Broker
	lemonade *lemonade.Server
}

func (a dashboardAPI) routes() []route {
	return []route{
		{http.MethodPost, "/dashboard/links", hostOnly, daemonToken, private(a.issueLink)},
		{http.MethodGet, "/dashboard", hostOnly, anyone, serveFile("index.html")},
		{http.MethodGet, "/dashboard/style.css", hostOnly, anyone, serveFile("style.css")},
		{http.MethodGet, "/dashboard/icon.svg", hostOnly, anyone, serveFile("icon.svg")},
		{http.MethodGet, "/dashboard/app.js", hostOnly, anyone, serveFile("app.js")},
		{http.MethodGet, "/dashboard/view.js", hostOnly, anyone, serveFile("view.js")},
		{http.MethodPost, "/dashboard/session", hostOnly, dashboardLink, private(a.beginSession)},
		{http.MethodGet, "/dashboard/state", hostOnly, dashboardSession, private(a.dashboardState)},
		{http.MethodGet, "/dashboard/log", hostOnly, dashboardSession, private(a.dashboardLog)},
		{http.MethodPost, "/dashboard/unload", hostOnly, dashboardSession, private(a.dashboardUnload)},
		{http.MethodPost, "/dashboard/agents/:id/stop", hostOnly, dashboardSession, private(a.dashboardStop)},
		{http.MethodPost, "/dashboard/agents/:id/restart", hostOnly, dashboardSession, private(a.dashboardRestart)},
		{http.MethodPost, "/dashboard/runs/:id/cancel", hostOnly, dashboardSession, private(runAPI{a.overview}.cancel)},
	}
}

// private is reply with the security headers of the page.
func private[T any](handle func(*gin.Context) (T, error)) gin.HandlerFunc {
	return reply(func(c *gin.Context) (T, error) {
		dashboard.SetSecurityHeaders(c.Writer.Header())
		return handle(c)
	})
}

func serveFile(name string) gin.HandlerFunc {
	return stream(func(c *gin.Context) error {
		dashboard.SetSecurityHeaders(c.Writer.Header())
		content, contentType, err := dashboard.File(name)
		if err == nil {
			c.Data(http.StatusOK, contentType, content)
		}
		return err
	})
}

// issueLink puts the secret in the fragment, which a browser sends to no server.
func (a dashboardAPI) issueLink(*gin.Context) (client.DashboardLink, error) {
	return client.DashboardLink{URL: a.url + "/host/v1/dashboard#" + a.access.NewLink(), ExpiresInSeconds: dashboard.LinkLife.Seconds()}, nil
}

type pageSession struct {
	Session string `json:"session"`
}

func (a dashboardAPI) beginSession(*gin.Context) (pageSession, error) {
	a.events.Info("dashboard.opened", "", "a browser signed in to the dashboard with a link")
	return pageSession{a.access.NewSession()}, nil
}

type pageState struct {
	client.Overview
	Now    float64           `json:"now"`
	Turns  []client.SlotTurn `json:"turns"`
	Events []client.Event    `json:"events"` // newest first
}

func (a dashboardAPI) dashboardState(c *gin.Context) (pageState, error) {
	view := a.overview.Overview(c.Request.Context())
	latest, _ := (&subscription{levels: eventLevels, last: dashboardEvents}).next(a.events)
	notable, _ := (&subscription{levels: eventLevels[1:], last: dashboardEvents}).next(a.events)
	latest = append(latest, notable...)
	slices.SortFunc(latest, func(a, b client.Event) int { return cmp.Compare(b.ID, a.ID) })
	return pageState{view, clock.Seconds(time.Now()), a.broker.Turns(), slices.Compact(latest)}, nil
}

type pageLog struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

func (a dashboardAPI) dashboardLog(c *gin.Context) (log pageLog, err error) {
	source := c.DefaultQuery("of", "daemon")
	switch agent, isAgent := strings.CutPrefix(source, "agent:"); {
	case isAgent:
		log.Path, err = sidecars.NewestLog(a.paths, agent)
	case source == "daemon":
		log.Path = a.paths.Log()
	case source == "lemonade":
		log.Path = a.lemonade.Status(c.Request.Context()).Embedded.LogPath
	default:
		err = fault.New(http.StatusUnprocessableEntity, "of must be daemon, lemonade or agent:ID")
	}
	if err != nil {
		return log, err
	}
	log.Text = a.overview.WithoutSecrets(dashboard.LogTail(log.Path))
	return log, nil
}

func (a dashboardAPI) dashboardUnload(c *gin.Context) (client.LemonadeUnload, error) {
	unloaded, err := a.lemonade.Unload(c.Request.Context(), fromDashboard)
	return client.LemonadeUnload{Unloaded: unloaded}, err
}

func (a dashboardAPI) dashboardStop(c *gin.Context) (client.StoppedAgent, error) {
	id := param(c, "id")
	return client.StoppedAgent{ID: id, State: "stopped"}, a.agents.Stop(id, fromDashboard)
}

// dashboardRestart keeps the agent's mode. Its answer leaves out the token that an ensure gives.
func (a dashboardAPI) dashboardRestart(c *gin.Context) (client.Agent, error) {
	id := param(c, "id")
	request := client.EnsureRequest{Mode: a.agents.Wanted()[id]}
	if err := a.agents.Stop(id, "someone restarted it on the dashboard"); err != nil {
		return client.Agent{}, err
	}
	running, err := a.agents.Ensure(c.Request.Context(), id, request)
	if err != nil {
		return client.Agent{}, fault.New(fault.Status(err), "%s", a.overview.WithoutSecrets(err.Error())) // it may quote the log
	}
	return running.Agent, nil
}
