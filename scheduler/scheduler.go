// Package scheduler runs GAIA's schedules.
package scheduler

// Scheduler is the clock of one home.
type Scheduler struct{}
