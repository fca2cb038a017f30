package daemon

import (
	"context"
	"net/http"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
)

const longestPause = 365 * 24 * time.Hour

type pauseAPI struct{ models *models.Manager }

func (a pauseAPI) routes() []route {
	return []route{
		{http.MethodPost, "/pause", hostOnly, daemonToken, reply(withBody(a.pause(clientAsked)))},
		{http.MethodPost, "/resume", hostOnly, daemonToken, reply(a.resume(clientAsked))},
		{http.MethodPost, "/dashboard/pause", hostOnly, dashboardSession, private(withBody(a.pause(fromDashboard)))},
		{http.MethodPost, "/dashboard/resume", hostOnly, dashboardSession, private(a.resume(fromDashboard))},
	}
}

func (a pauseAPI) pause(reason string) func(context.Context, client.PauseRequest) (client.Paused, error) {
	return func(_ context.Context, request client.PauseRequest) (client.Paused, error) {
		if request.Seconds == nil {
			return a.models.Pause(0, reason)
		}
		if *request.Seconds < 1 || *request.Seconds > longestPause.Seconds() {
			return client.Paused{}, fault.New(http.StatusUnprocessableEntity, "a pause must last from a second to a year").
				Fix("give no duration to pause until `gaiad resume`")
		}
		return a.models.Pause(clock.Duration(*request.Seconds), reason)
	}
}

func (a pauseAPI) resume(reason string) func(*gin.Context) (client.Resumed, error) {
	return func(*gin.Context) (client.Resumed, error) { return a.models.Resume(reason) }
}
