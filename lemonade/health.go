package lemonade

import (
	"context"
	"maps"
	"net/http"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/proc"
)

const (
	probeTimeout = 3 * time.Second
	stuckAfter   = 5 * time.Minute // of a blocked health call during which no model process works
)

func (r record) health(ctx context.Context, limit time.Duration) (modelserver.Health, error) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	return r.Endpoint().Health(ctx)
}

func (r record) answers(ctx context.Context) bool {
	_, err := r.health(ctx, probeTimeout)
	return err == nil
}

// unprefixed is the endpoint of /internal.
func (r record) unprefixed() modelserver.Endpoint {
	return modelserver.Endpoint{BaseURL: loopback.URL(r.Port), Key: r.APIKey}
}

// requiresKey tells our server from a Lemonade without a key on the same port, which accepts any.
func (r record) requiresKey(ctx context.Context) bool {
	r.APIKey = ""
	_, err := r.health(ctx, probeTimeout)
	return modelserver.RefusalStatus(err) == http.StatusUnauthorized
}

// condition asks a server how it is, and returns one of client's states.
func (s *Server) condition(ctx context.Context, found *lemond, healthLimit, liveLimit time.Duration) (string, modelserver.Health) {
	h, err := found.health(ctx, healthLimit)
	switch {
	case err == nil:
		s.update(func() { s.stall, s.lastLoaded = stall{}, LoadedModels(h) })
		return client.LemonadeRunning, h
	case loopback.IsDialError(err) && s.stillStarting(found):
		return client.LemonadeStarting, h
	case modelserver.RefusalStatus(err) != http.StatusUnauthorized && found.Endpoint().Live(ctx, liveLimit) && !s.stuck(found):
		return client.LemonadeBusy, h
	}
	return client.LemonadeUnresponsive, h
}

// stillLoaded stands in for a health call that blocks: the models last seen, or logged since, whose processes still run.
func (s *Server) stillLoaded(found *lemond) []client.LoadedModel {
	models := []client.LoadedModel{}
	s.update(func() { models = append(models, s.lastLoaded...) })
	for _, logged := range s.failures.started() {
		if !slices.ContainsFunc(models, func(seen client.LoadedModel) bool { return seen.PID == logged.PID }) {
			models = append(models, logged)
		}
	}
	children := found.descendants()
	return slices.DeleteFunc(models, func(model client.LoadedModel) bool {
		return !slices.ContainsFunc(children, func(child proc.Process) bool { return child.PID == model.PID })
	})
}

func (s *Server) stuck(found *lemond) (stuck bool) {
	work := map[proc.Process]time.Duration{}
	for _, process := range found.descendants() {
		var err error
		work[process], err = process.CPUTime()
		if err != nil {
			return false
		}
	}
	s.update(func() { stuck = s.stall.observe(time.Now(), work) })
	return stuck
}

// stall follows a server whose health call blocks, to tell slow work from none.
type stall struct {
	quietSince time.Time
	work       map[proc.Process]time.Duration // each model process's processor time
}

func (st *stall) observe(now time.Time, work map[proc.Process]time.Duration) (stuck bool) {
	if st.quietSince.IsZero() || !maps.Equal(work, st.work) {
		*st = stall{now, work}
	}
	return now.Sub(st.quietSince) > stuckAfter
}

// frozenAfter is how long a server may answer nothing at all, while someone needs it, before it is replaced.
const frozenAfter = 30 * time.Second

// silence is a row of checks that one server has failed.
type silence struct {
	pid         int
	first, last time.Time
}

// noteAnswer reports whether the server has now been silent for too long. A gap between checks, as after a sleep, begins the count again.
func (s *Server) noteAnswer(found *lemond, answered bool, asked time.Time) (frozen bool) {
	s.update(func() {
		if s.silence.pid != found.PID || asked.Round(0).Sub(s.silence.last.Round(0)) > frozenAfter {
			s.silence = silence{pid: found.PID, first: asked}
		}
		s.silence.last = time.Now()
		if answered {
			s.silence = silence{}
		}
		frozen = !answered && s.silence.last.Sub(s.silence.first) >= frozenAfter
	})
	return frozen
}
