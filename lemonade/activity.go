package lemonade

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
	"gaiad/internal/proc"
)

const unloadTimeout = 30 * time.Second

// Activity is one reading of what the server is doing.
type Activity struct {
	Running  bool   // false too when an external server is in use
	InFlight string // the work that an unload or a stop would break; empty if none is seen
	Traffic  string // differs between two readings if a request began between them
}

// Activity asks the server. A live server that does not answer counts as working.
func (s *Server) Activity(ctx context.Context) Activity {
	found := s.find(ctx)
	if found == nil || s.external() {
		return Activity{}
	}
	activity, health := found.activity(ctx)
	if health.Loaded != nil {
		s.update(func() { s.lastLoaded = LoadedModels(health) })
	}
	return activity
}

func (l *lemond) activity(ctx context.Context) (Activity, modelserver.Health) {
	h, err := l.health(ctx, probeTimeout)
	if err != nil {
		return Activity{Running: true, InFlight: "work that holds up its health call"}, h
	}
	var uses []string
	activity := Activity{Running: true}
	for _, m := range h.Loaded {
		uses = append(uses, m.Name+"@"+string(m.LastUse))
		if m.Busy || m.Streaming {
			activity.InFlight = "a request to " + m.Name
		}
	}
	slices.Sort(uses)
	if len(uses) > 0 || h.Latest != "" {
		activity.Traffic = fmt.Sprint(h.Latest, uses)
	}
	if activity.InFlight == "" {
		activity.InFlight = l.download(ctx)
	}
	return activity, h
}

// download names a background download in progress. The server does not list the ordinary kind.
func (l *lemond) download(ctx context.Context) string {
	var jobs []struct {
		Name    string `json:"model_name"`
		Status  string `json:"status"`
		Running bool   `json:"running"`
	}
	_ = l.Endpoint().Within(ctx, probeTimeout, http.MethodGet, "/downloads", &jobs) // older servers lack the route
	for _, job := range jobs {
		if job.Running || job.Status == "downloading" {
			return strings.TrimSpace("the download of " + job.Name)
		}
	}
	return ""
}

// Unload frees every model and returns their names. It refuses while the server is working.
func (s *Server) Unload(ctx context.Context, reason string) ([]string, error) {
	if s.external() {
		return nil, s.selected()
	}
	found := s.find(ctx)
	if found == nil {
		return []string{}, nil
	}
	activity, before := found.activity(ctx)
	if activity.InFlight != "" {
		return nil, fault.New(http.StatusConflict, "Lemonade is busy with %s, so nothing was unloaded", activity.InFlight).
			Fix("try again when that is done, or end it with `gaiad lemonade stop`")
	}
	if err := found.unloadAll(ctx); err != nil {
		if ctx.Err() == nil { // else the daemon is stopping, or the caller has left
			s.events.Warn("models.kept", "", "%v", err)
		}
		return nil, err
	}
	unloaded := modelNames(LoadedModels(before))
	if len(unloaded) > 0 {
		s.events.Info("models.unloaded", strings.Join(unloaded, ", "), "unloaded %s: %s", strings.Join(unloaded, ", "), reason)
	}
	return unloaded, nil
}

// unloadAll checks the outcome, as the server reports success even when it keeps a model.
func (l *lemond) unloadAll(ctx context.Context) error {
	const remedy = "try again, or free the memory with `gaiad lemonade stop`"
	if err := l.Endpoint().Within(ctx, unloadTimeout, http.MethodPost, "/unload", nil); err != nil {
		return unavailable("Lemonade did not unload its models: %w", err).Fix(remedy)
	}
	after, err := l.health(ctx, unloadTimeout)
	if err != nil {
		return unavailable("cannot confirm that Lemonade unloaded its models: %w", err).Fix(remedy)
	}
	if kept := modelNames(LoadedModels(after)); len(kept) > 0 {
		return unavailable("Lemonade reported success but kept %s loaded", strings.Join(kept, ", ")).Fix(remedy)
	}
	return nil
}

func modelNames(models []client.LoadedModel) []string {
	names := []string{}
	for _, m := range models {
		names = append(names, m.Name)
	}
	return names
}

// HasOtherChild reports whether the server runs a process beside these, as it does while it loads a model.
func (s *Server) HasOtherChild(ctx context.Context, pids []int) bool {
	found := s.find(ctx)
	return found != nil && slices.ContainsFunc(found.descendants(), func(child proc.Process) bool { return !slices.Contains(pids, child.PID) })
}

// HasOtherModel is HasOtherChild for a process that is large enough to be a model's, unlike a console's host.
func (s *Server) HasOtherModel(ctx context.Context, pids []int) bool {
	const smallestModel = 32 << 20
	found := s.find(ctx)
	return found != nil && slices.ContainsFunc(found.descendants(), func(child proc.Process) bool {
		resident, _ := child.Memory() // one that has just ended uses none
		return resident >= smallestModel && !slices.Contains(pids, child.PID)
	})
}
