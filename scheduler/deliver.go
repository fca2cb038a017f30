package scheduler

import (
	"context"
	"fmt"
	"time"

	"gaiad/client"
	"gaiad/internal/plain"
	"gaiad/scheduler/internal/shared"
	"gaiad/scheduler/internal/sink"
	"gaiad/scheduler/internal/store"
)

// deliveryGrace lets a delivery finish while the daemon stops: one that is cut off could arrive twice.
const deliveryGrace = 2 * time.Second

// retryPauses follow the first failed delivery, the second, and so on.
var retryPauses = []time.Duration{5 * time.Second, 30 * time.Second, 2 * time.Minute, 10 * time.Minute, time.Hour, 5 * time.Hour, 18 * time.Hour}

func (s *Scheduler) sinkOf(entry shared.Entry) (sink.Sink, error) {
	return sink.New(entry.Sink, entry.SinkArgs, sink.Host{UserHome: s.options.Paths.User, Print: s.options.Events.Print})
}

// deliver makes one attempt, and notes in run how it went.
func (s *Scheduler) deliver(entry shared.Entry, run *store.Run) {
	ctx, cancel := context.WithCancel(context.WithoutCancel(s.life))
	defer cancel()
	defer context.AfterFunc(s.life, func() { time.AfterFunc(deliveryGrace, cancel) })()

	parcel := sink.Parcel{Text: run.Output, PartsSent: run.PartsSent}
	destination, err := s.sinkOf(entry)
	if err == nil {
		err = destination.Deliver(ctx, &parcel)
	}
	run.Attempts, run.PartsSent = run.Attempts+1, parcel.PartsSent
	switch {
	case err == nil:
		run.Delivery, run.DeliveryError, run.RetryAt = client.DeliveryDone, "", time.Time{}
	case run.Attempts > len(retryPauses):
		s.abandon(run, fmt.Sprintf("after %d attempts: %v", run.Attempts, err))
	default:
		pause := max(retryPauses[run.Attempts-1], parcel.Wait)
		run.DeliveryError, run.RetryAt = plain.Cut(err.Error(), maxError), s.now().Add(pause)
		s.options.Events.Warn("schedule.undelivered", run.Schedule, "the answer of schedule %q was not delivered: %v; trying again in %s",
			run.Schedule, err, plain.Duration(pause))
	}
}

func (s *Scheduler) abandon(run *store.Run, reason string) {
	run.Delivery, run.DeliveryError, run.RetryAt = client.DeliveryAbandoned, plain.Cut(reason, maxError), time.Time{}
	s.options.Events.Warn("schedule.undelivered", run.Schedule, "gave up delivering the answer of schedule %q: %s; `gaiad schedule history` has it",
		run.Schedule, reason)
}

// retryLocked starts the oldest delivery that is due. Its end brings us back for the next.
// It goes to the schedule's sink as that is now, so that mending the sink rescues the answer.
func (s *Scheduler) retryLocked(now time.Time) {
	for _, run := range s.store.Runs {
		if run.Delivery != client.DeliveryPending {
			continue
		}
		j := s.jobs[run.Schedule]
		switch {
		case run.RetryAt.After(now):
			s.wakeByLocked(run.RetryAt)
		case s.retrying, s.troubles[storeTrouble] != "": // with no record of it, it would be delivered without end
		case run.Attempts == 0 && s.running[run.Schedule]: // its first attempt may be under way
		case j == nil && s.troubles[readTrouble] != "":
		default:
			s.retrying = true
			s.workers.Go(func() { s.retry(j, run) })
		}
	}
}

func (s *Scheduler) retry(j *job, run store.Run) {
	var err error
	switch s.change(func() { run.Output, err = s.store.Output(run) }); {
	case err != nil:
		s.abandon(&run, err.Error())
	case j == nil:
		s.abandon(&run, "the schedule was removed")
	default:
		s.deliver(j.Entry, &run)
	}
	s.change(func() {
		s.saveLocked(store.Batch{Runs: []*store.Run{&run}})
		s.retrying, s.stale = false, true
		s.passLocked()
	})
}
