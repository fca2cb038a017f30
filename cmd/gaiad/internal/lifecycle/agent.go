package lifecycle

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/sidecars"
	"gaiad/sidecars/conformance"
)

// EnsureLimit is how long a command waits for an agent to start.
const EnsureLimit = 15 * time.Minute

// CheckAgent tests an agent against its contract, and leaves it stopped if it was.
func (h Home) CheckAgent(ctx context.Context, id string, report func(conformance.Finding)) error {
	ctx, cancel := context.WithTimeout(ctx, EnsureLimit)
	defer cancel()
	daemon, err := h.Connect(ctx)
	if err != nil {
		return err
	}
	list, err := daemon.Agents(ctx)
	if err != nil {
		return err
	}
	wasStopped := slices.ContainsFunc(list.Agents, func(agent client.Agent) bool {
		return agent.ID == id && (agent.Condition == client.AgentStopped || agent.Condition == client.AgentFailed)
	})

	const starts = "it starts and passes the handshake"
	agent, err := daemon.EnsureAgent(ctx, id, client.EnsureRequest{})
	if refusal, ok := errors.AsType[*client.Error](err); ok && refusal.Status == http.StatusBadGateway {
		report(conformance.Finding{Check: starts, Result: conformance.Fail, Detail: refusal.Detail})
		return nil
	}
	if err != nil {
		return err
	}
	report(conformance.Finding{Check: starts, Result: conformance.Pass})
	for finding := range conformance.Check(ctx, agent) {
		report(finding)
	}
	if wasStopped { // so that the next check runs the code as it is by then
		err = stopIfRunning(context.WithoutCancel(ctx), id)
	}
	return errors.Join(ctx.Err(), err)
}

// RemoveAgent deletes an own agent's definition and stops it, in that order so that nobody can start it again in between.
func (h Home) RemoveAgent(ctx context.Context, id string) error {
	if err := sidecars.RemoveOwn(h.Paths, id); err != nil {
		return err
	}
	if err := stopIfRunning(ctx, id); err != nil {
		return fault.Errorf("%s is removed, but may still be running: %w", id, err).Fix("run `gaiad stop-agent %s`", id)
	}
	return nil
}

func stopIfRunning(ctx context.Context, id string) error {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	daemon, err := client.Attach(ctx)
	if err == nil {
		_, err = daemon.StopAgent(ctx, id)
	}
	if errors.Is(err, client.ErrNotRunning) || client.StatusOf(err) == http.StatusNotFound {
		return nil
	}
	return err
}
