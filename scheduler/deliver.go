package scheduler

import (
	"context"
	"fmt"
	"time"

	"gaiad/internal/events"
	"gaiad/internal/plain"
	"gaiad/scheduler/internal/schedfile"
	"gaiad/scheduler/internal/sink"
	"gaiad/scheduler/internal/store"
)

// deliveryGrace lets a delivery finish while the daemon stops: one that is cut off could arrive twice.
const deliveryGrace = 2 * time.Second

// retryPauses follow the first failed delivery, the second, and so on.
var retryPauses = []time.Duration{
	5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, time.Hour, 5 * time.Hour, 18 * time.Hour,
}

// deliverer sends answers to their sinks. Any goroutine may call its methods.
type deliverer struct {
	life     context.Context
	events   *events.Journal
	userHome string
	now      func() time.Time

	retrying bool // a retry is in progress; only the loop touches this
}

func (d *deliverer) sinkOf(entry schedfile.Entry) (sink.Sink, error) {
	return sink.New(entry.Sink, entry.SinkArgs, d.userHome)
}

// attempt tries once, and notes in run how it went.
func (d *deliverer) attempt(entry schedfile.Entry, run *store.Run) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(d.life))
	defer cancel()
	defer context.AfterFunc(d.life, func() { time.AfterFunc(deliveryGrace, cancel) })()

	message := sink.Message{Text: run.Output, PartsSent: run.PartsSent}
	destination, err := d.sinkOf(entry)
	if err == nil {
		err = destination.Deliver(ctx, &message)
	}
	run.Attempts, run.PartsSent = run.Attempts+1, message.PartsSent
	switch {
	case err == nil:
		run.Delivery, run.DeliveryError, run.RetryAt = store.Delivered, "", time.Time{}
	case run.Attempts > len(retryPauses):
		d.abandon(run, fmt.Sprintf("after %d attempts: %v", run.Attempts, err))
	default:
		pause := max(retryPauses[run.Attempts-1], message.Wait)
		run.DeliveryError, run.RetryAt = plain.Cut(err.Error(), maxError), d.now().Add(pause)
		d.events.Warn("schedule.undelivered", run.Schedule, "the answer of schedule %q was not delivered: %v; trying again in %s",
			run.Schedule, err, plain.Duration(pause))
	}
}

// retry sends a saved answer to the schedule's sink as that is now, so that fixing the sink is enough.
func (d *deliverer) retry(saved store.Snapshot, run *activeRun) {
	var err error
	run.Output, err = saved.Output(run.Run)
	switch {
	case err != nil:
		d.abandon(&run.Run, err.Error())
	case run.job == nil:
		d.abandon(&run.Run, "the schedule was removed")
	default:
		d.attempt(run.job.Entry, &run.Run)
	}
}

func (d *deliverer) abandon(run *store.Run, reason string) {
	run.Delivery, run.DeliveryError, run.RetryAt = store.Abandoned, plain.Cut(reason, maxError), time.Time{}
	d.events.Warn("schedule.undelivered", run.Schedule, "gave up delivering the answer of schedule %q: %s; `gaiad schedule history` has it",
		run.Schedule, reason)
}

// startDelivery makes the first attempt for an answer that has just been saved.
func (s *Scheduler) startDelivery(run *activeRun) {
	run.step = delivering
	go func() {
		s.delivery.attempt(run.job.Entry, &run.Run)
		s.results <- run
	}()
}

// retryDelivery starts the oldest retry that is due. Its end starts a pass, and so the next.
func (s *Scheduler) retryDelivery(now time.Time) {
	saved := s.store.Snapshot
	for _, run := range saved.Runs {
		if run.Delivery != store.Pending {
			continue
		}
		j := s.jobs[run.Schedule]
		switch {
		case run.RetryAt.After(now):
			s.wakeBy(run.RetryAt)
		case s.delivery.retrying,
			s.problems.texts[storeProblem] != "",         // with no record of it, it would be delivered without end
			run.Attempts == 0 && s.running[run.Schedule], // its first attempt may be under way
			j == nil && s.sync.contents.Err != nil:       // it may still be in the file
			continue
		default:
			s.delivery.retrying = true
			retry := &activeRun{Run: run, job: j, step: retrying}
			go func() {
				s.delivery.retry(saved, retry)
				s.results <- retry
			}()
		}
	}
}
