package broker

import (
	"context"
	"slices"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/plain"
)

const (
	// surveyLife is how long a survey holds, as programs outside the queue load models too.
	surveyLife = time.Second
	// A load shows only when it is done, so it is polled for: after a tenth of the time so far, within these bounds.
	quickestPoll, slowestPoll = 10 * time.Millisecond, 500 * time.Millisecond
)

// surveys is the state of the goroutine that asks the server.
type surveys struct {
	ask     func(context.Context) Survey
	loading func(context.Context, Survey) bool
	latest  time.Time
	running bool
	arrived chan struct{} // closed by the next survey; nil while nobody waits
}

// SurveyWith tells the broker how to learn what the server can run at once, and whether it may be loading a model that a survey lacks.
// Without it, all work runs alone. It is called before the first request.
func (b *Broker) SurveyWith(ask func(context.Context) Survey, mayBeLoading func(context.Context, Survey) bool) {
	b.surveys.ask, b.surveys.loading = ask, mayBeLoading
}

// surveyDueLocked is true for plain leases alone only while one keeps someone waiting.
func (b *Broker) surveyDueLocked(now time.Time) bool {
	if b.surveys.ask == nil || b.life.Err() != nil {
		return false
	}
	stale := !b.policy.trusted() || now.Sub(b.surveys.latest) > surveyLife
	return (b.policy.sharers > 0 && (stale || b.policy.awaitsLoad(now))) || len(b.policy.contested(now)) > 0
}

func (b *Broker) surveyIfDueLocked(now time.Time) {
	if !b.surveys.running && b.surveyDueLocked(now) {
		b.surveys.running = true
		b.workers.Go(b.keepSurveying)
	}
}

func (b *Broker) keepSurveying() {
	for began := time.Now(); b.surveyOnce(); {
		_ = clock.Sleep(b.life, min(max(time.Since(began)/10, quickestPoll), slowestPoll))
	}
}

func (b *Broker) surveyOnce() (again bool) {
	b.mu.Lock()
	began := b.policy.moment()
	leaseLoads := slices.ContainsFunc(b.policy.contested(time.Now()), func(w *waiter) bool { return !b.policy.isLoaded(w.Model) })
	b.unlock()
	survey := b.surveys.ask(b.life)
	mayBeLoading := !leaseLoads || b.surveys.loading(b.life, survey)

	b.mu.Lock()
	defer b.unlock()
	now := time.Now()
	b.policy.observe(survey, began, now)
	b.surveys.latest = now
	if b.surveys.arrived != nil {
		close(b.surveys.arrived)
		b.surveys.arrived = nil
	}
	unused := b.policy.unused(now, mayBeLoading)
	b.revokeLocked("its model did nothing for "+plain.Duration(unusedLimit)+" while others waited", func(w *waiter) bool {
		return slices.Contains(unused, w)
	})
	// Only a load and an unused lease are polled for. Any other need gets its survey at once.
	if b.policy.trusted() && b.surveyDueLocked(now) {
		return true
	}
	b.surveys.running = false
	b.surveyIfDueLocked(now)
	return false
}

// AwaitSurvey gives a survey that is under way some time to arrive.
func (b *Broker) AwaitSurvey(ctx context.Context, limit time.Duration) {
	b.mu.Lock()
	if !b.surveys.running || b.policy.trusted() {
		b.unlock()
		return
	}
	if b.surveys.arrived == nil {
		b.surveys.arrived = make(chan struct{})
	}
	arrived := b.surveys.arrived
	b.unlock()
	select {
	case <-arrived:
	case <-time.After(limit):
	case <-ctx.Done():
	}
}
