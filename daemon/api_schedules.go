package daemon

import (
	"context"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/scheduler"
)

type scheduleAPI struct{ scheduler *scheduler.Scheduler }

func (a scheduleAPI) routes() []route {
	return []route{
		{http.MethodGet, "/schedules", hostOnly, daemonToken, reply(withNothing(a.scheduler.List))},
		{http.MethodPost, "/schedules", hostOnly, daemonToken, replyWith(http.StatusCreated, withBody(a.scheduler.Add))},
		{http.MethodGet, "/schedules/:name", hostOnly, daemonToken, reply(withParam("name", a.scheduler.Get))},
		{http.MethodDelete, "/schedules/:name", hostOnly, daemonToken, onSchedule(a.scheduler.Remove)},
		{http.MethodPost, "/schedules/:name/pause", hostOnly, daemonToken, onSchedule(a.scheduler.Pause)},
		{http.MethodPost, "/schedules/:name/resume", hostOnly, daemonToken, onSchedule(a.scheduler.Resume)},
		{http.MethodPost, "/schedules/:name/run", hostOnly, daemonToken, onSchedule(a.scheduler.RunNow)},
		{http.MethodGet, "/schedules/:name/history", hostOnly, daemonToken, reply(a.scheduleHistory)},
		{http.MethodGet, "/schedule-history", hostOnly, daemonToken, reply(a.scheduleHistory)},
	}
}

// onSchedule is the handler for a verb that takes only a schedule's name.
// It reads the body, as only then does net/http notice a caller leaving.
func onSchedule[T any](verb func(context.Context, string) (T, error)) gin.HandlerFunc {
	return reply(taking(decodeLeniently, func(c *gin.Context, _ struct{}) (T, error) { return verb(c.Request.Context(), param(c, "name")) }))
}

func (a scheduleAPI) scheduleHistory(c *gin.Context) (client.ScheduleHistory, error) {
	limit, _ := strconv.Atoi(c.DefaultQuery("limit", "20")) // anything else is 0, which is refused
	return a.scheduler.History(param(c, "name"), limit)
}
