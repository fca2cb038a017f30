package daemon

import "gaiad/client"

// openScheduler builds d.scheduler, and opens no file.
func (d *daemon) openScheduler() {}

// startScheduler begins firing schedules, until the daemon begins to stop.
func (d *daemon) startScheduler() {}

// closeScheduler is called once no request can reach it.
func (d *daemon) closeScheduler() {}

// clock is for status, and so must not wait on anything.
func (d *daemon) clock() client.Clock { return client.Clock{} }

func (d *daemon) scheduleRoutes() []route { return nil }
