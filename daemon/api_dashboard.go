package daemon

import (
	"cmp"
	"math"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/broker"
	"gaiad/client"
	"gaiad/daemon/internal/dashboard"
	"gaiad/daemon/internal/overview"
	"gaiad/daemon/models"
	"gaiad/internal/clock"
	"gaiad/internal/events"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/lemonade"
	"gaiad/scheduler"
	"gaiad/sidecars"
)

const (
	dashboardEvents = 60              // of those that matter, and as many again of any level
	listingAge      = 3 * time.Second // so that an open page is no burden to an external server
	fromDashboard   = "someone asked for that on the dashboard"
)

type dashboardAPI struct {
	runs      runAPI
	paths     home.Paths
	url       string
	events    *events.Journal
	access    *dashboard.Access
	presses   *presses
	overview  *overview.Reporter
	agents    *sidecars.Supervisor
	broker    *broker.Broker
	lemonade  *lemonade.Server
	models    *models.Manager
	scheduler *scheduler.Scheduler
}

func (a dashboardAPI) routes() []route {
	return []route{
		{http.MethodPost, "/dashboard/links", hostOnly, daemonToken, private(a.issueLink)},
		{http.MethodGet, "/dashboard", hostOnly, anyone, serveFile("index.html")},
		{http.MethodGet, "/dashboard/style.css", hostOnly, anyone, serveFile("style.css")},
		{http.MethodGet, "/dashboard/icon.svg", hostOnly, anyone, serveFile("icon.svg")},
		{http.MethodGet, "/dashboard/app.js", hostOnly, anyone, serveFile("app.js")},
		{http.MethodGet, "/dashboard/view.js", hostOnly, anyone, serveFile("view.js")},
		{http.MethodGet, "/dashboard/modules/:name", hostOnly, anyone, serveModule},
		{http.MethodPost, "/dashboard/session", hostOnly, dashboardLink, private(a.beginSession)},
		{http.MethodGet, "/dashboard/state", hostOnly, dashboardSession, private(a.dashboardState)},
		{http.MethodGet, "/dashboard/log", hostOnly, dashboardSession, private(a.dashboardLog)},
		{http.MethodPost, "/dashboard/unload", hostOnly, dashboardSession, private(a.dashboardUnload)},
		{http.MethodPost, "/dashboard/agents/:id/stop", hostOnly, dashboardSession, private(a.dashboardStop)},
		{http.MethodPost, "/dashboard/agents/:id/restart", hostOnly, dashboardSession, private(a.dashboardRestart)},
		{http.MethodPost, "/dashboard/runs/:id/cancel", hostOnly, dashboardSession, private(a.runs.cancel)},
		{http.MethodPost, "/dashboard/models/load", hostOnly, dashboardSession, a.onNamed(a.loadModel(false))},
		{http.MethodPost, "/dashboard/models/keep", hostOnly, dashboardSession, a.onNamed(a.loadModel(true))},
		{http.MethodPost, "/dashboard/models/unload", hostOnly, dashboardSession, a.onNamed(withoutResult(a.unloadModel))},
		{http.MethodPost, "/dashboard/schedules/run", hostOnly, dashboardSession, a.onNamed(a.runSchedule)},
		{http.MethodPost, "/dashboard/schedules/pause", hostOnly, dashboardSession, a.onNamed(withoutResult(a.scheduler.Pause))},
		{http.MethodPost, "/dashboard/schedules/resume", hostOnly, dashboardSession, a.onNamed(withoutResult(a.scheduler.Resume))},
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
		if err != nil {
			return fault.New(http.StatusNotFound, "the dashboard has no such file")
		}
		c.Data(http.StatusOK, contentType, content)
		return nil
	})
}

func serveModule(c *gin.Context) { serveFile("modules/" + param(c, "name"))(c) }

// issueLink puts the secret in the fragment, which a browser sends to no server.
func (a dashboardAPI) issueLink(*gin.Context) (client.DashboardLink, error) {
	return client.DashboardLink{URL: a.url + "/host/v1/dashboard#" + a.access.NewLink(), ExpiresInSeconds: dashboard.LinkLife.Seconds()}, nil
}

// PageSession is the credential of a signed-in page.
type PageSession struct {
	Session string `json:"session"`
}

func (a dashboardAPI) beginSession(*gin.Context) (PageSession, error) {
	a.events.Info("dashboard.opened", "", "a browser signed in to the dashboard with a link")
	return PageSession{a.access.NewSession()}, nil
}

// PageState is all that the dashboard shows.
type PageState struct {
	client.Overview
	Now    float64           `json:"now"`
	Turns  []client.SlotTurn `json:"turns"`
	Events []client.Event    `json:"events"` // newest first

	Presses []PagePress `json:"presses"`
}

func (a dashboardAPI) dashboardState(c *gin.Context) (PageState, error) {
	first, err := strconv.ParseUint(c.DefaultQuery("first_schedule", "0"), 10, 63)
	if err != nil {
		return PageState{}, fault.New(http.StatusUnprocessableEntity, "first_schedule must be a whole number, 0 or more")
	}
	view := a.overview.Overview(c.Request.Context(), listingAge)
	if first > 0 {
		view.ScheduleResults, view.ScheduleCount = a.overview.ScheduleResults(int(min(first, math.MaxInt32)))
	}
	latest, _ := (&subscription{levels: eventLevels, last: dashboardEvents}).next(a.events)
	notable, _ := (&subscription{levels: eventLevels[1:], last: dashboardEvents}).next(a.events)
	latest = append(latest, notable...)
	slices.SortFunc(latest, func(a, b client.Event) int { return cmp.Compare(b.ID, a.ID) })
	return PageState{view, clock.Seconds(time.Now()), a.broker.Turns(), slices.Compact(latest), a.presses.list()}, nil
}

// PageLog is the end of a log.
type PageLog struct {
	Path string `json:"path"`
	Text string `json:"text"`
}

func (a dashboardAPI) dashboardLog(c *gin.Context) (log PageLog, err error) {
	var paths []string
	source := c.DefaultQuery("of", "daemon")
	switch agent, isAgent := strings.CutPrefix(source, "agent:"); {
	case isAgent:
		paths, err = sidecars.Logs(a.paths, agent)
	case source == "daemon":
		paths = []string{a.paths.Log()}
	case source == "lemonade":
		paths = []string{a.lemonade.LogPath()}
	default:
		err = fault.New(http.StatusUnprocessableEntity, "of must be daemon, lemonade or agent:ID")
	}
	if err != nil {
		return log, err
	}
	return PageLog{Path: cmp.Or(paths...), Text: dashboard.LogText(paths, a.overview.WithoutSecrets)}, nil
}
