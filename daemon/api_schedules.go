package daemon

import (
	"context"
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"gaiad/client"
	"gaiad/scheduler"
)

// openScheduler builds d.scheduler, and opens no file.
func (d *daemon) openScheduler() {
	d.scheduler = scheduler.New(d.life, scheduler.Options{
		Paths: d.paths, Events: d.events, Ask: d.askForSchedule, Draining: d.restarting.Load,
		Agents: func() (ids []string) {
			for _, agent := range d.agents.List().Agents {
				ids = append(ids, agent.ID)
			}
			return ids
		},
	})
}

// startScheduler begins firing schedules, until the daemon begins to stop.
func (d *daemon) startScheduler() { d.workers.Go(d.scheduler.Run) }

// clock is for status, and so must not wait on anything.
func (d *daemon) clock() client.Clock { return d.scheduler.Clock() }

func (d *daemon) scheduleRoutes() []route {
	return []route{
		{http.MethodGet, "/schedules", hostOnly, daemonToken, reply(d.listSchedules)},
		{http.MethodPost, "/schedules", hostOnly, daemonToken, replyWith(http.StatusCreated, d.addSchedule)},
		{http.MethodGet, "/schedules/:name", hostOnly, daemonToken, reply(d.showSchedule)},
		{http.MethodDelete, "/schedules/:name", hostOnly, daemonToken, onSchedule(d.scheduler.Remove)},
		{http.MethodPost, "/schedules/:name/pause", hostOnly, daemonToken, onSchedule(d.scheduler.Pause)},
		{http.MethodPost, "/schedules/:name/resume", hostOnly, daemonToken, onSchedule(d.scheduler.Resume)},
		{http.MethodPost, "/schedules/:name/run", hostOnly, daemonToken, onSchedule(d.scheduler.RunNow)},
		{http.MethodGet, "/schedules/:name/history", hostOnly, daemonToken, reply(d.scheduleHistory)},
		{http.MethodGet, "/schedule-history", hostOnly, daemonToken, reply(d.scheduleHistory)},
	}
}

// onSchedule is the handler for a verb that takes only a schedule's name.
func onSchedule[T any](verb func(context.Context, string) (T, error)) gin.HandlerFunc {
	return reply(func(c *gin.Context) (none T, err error) {
		if _, err := decodeLeniently[struct{}](c); err != nil { // only then does net/http notice a caller leaving
			return none, err
		}
		return verb(c.Request.Context(), param(c, "name"))
	})
}

func (d *daemon) listSchedules(*gin.Context) (client.Schedules, error) { return d.scheduler.List() }

func (d *daemon) showSchedule(c *gin.Context) (client.Schedule, error) {
	return d.scheduler.Get(param(c, "name"))
}

func (d *daemon) addSchedule(c *gin.Context) (client.Schedule, error) {
	request, err := decode[client.ScheduleRequest](c)
	if err != nil {
		return client.Schedule{}, err
	}
	return d.scheduler.Add(c.Request.Context(), request)
}

func (d *daemon) scheduleHistory(c *gin.Context) (client.ScheduleHistory, error) {
	limit, _ := strconv.Atoi(c.DefaultQuery("limit", "20")) // anything else is 0, which is refused
	return d.scheduler.History(param(c, "name"), limit)
}
