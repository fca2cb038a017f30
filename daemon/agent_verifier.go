package daemon

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"time"

	"gaiad/client"
	"gaiad/daemon/internal/modelproxy"
	"gaiad/daemon/internal/models"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/plain"
	"gaiad/leases"
	"gaiad/sidecars"
)

const (
	readinessLimit = time.Minute
	questionLimit  = 15 * time.Minute // it includes a load, which Lemonade gives ten
)

// agentVerifier shows that an agent can use the model, by its readiness route or else by a real question.
type agentVerifier struct {
	agents *sidecars.Supervisor
	models *models.Manager
	leases *leases.Registry
	proxy  *modelproxy.Proxy
	self   *client.Client
}

func (v agentVerifier) verify(ctx context.Context, id string) (client.Verified, error) {
	agent, err := v.agents.Ensure(ctx, id, client.EnsureRequest{})
	if err != nil {
		return client.Verified{}, err
	}
	release := v.leases.Hold("the test of " + id)
	defer release()
	if _, err := v.models.Wake(ctx); err != nil {
		return client.Verified{}, err
	}

	verified := client.Verified{ID: id, By: "readiness"}
	err = checkReadiness(ctx, agent)
	// The readiness route of the flagship 0.1.1 sends no key, and so fails where a question works.
	if errors.Is(err, errNoReadiness) || (err != nil && agent.ModelProxy) {
		verified.By = "question"
		err = v.askTestQuestion(ctx, agent)
	}
	if err != nil {
		return verified, fault.New(http.StatusBadGateway, "the agent %s cannot use the model: %w", id, err).
			Fix("see why with `gaiad logs --agent %s`", id)
	}
	return verified, nil
}

var errNoReadiness = errors.New("it has no readiness route")

func checkReadiness(ctx context.Context, agent client.RunningAgent) error {
	var report struct {
		Ready bool   `json:"ready"`
		Hint  string `json:"hint"`
	}
	status, body, err := loopback.Get(ctx, readinessLimit, *agent.BaseURL+"/v1/"+agent.ID+"/init", agent.Token)
	_ = json.Unmarshal(body, &report) // anything else is not ready
	switch {
	case err != nil:
		return err
	case status == http.StatusNotFound:
		return errNoReadiness
	case status != http.StatusOK || !report.Ready:
		return errors.New(cmp.Or(plain.Cut(report.Hint, 500), fmt.Sprintf("its readiness route answered %d", status)))
	}
	return nil
}

func (v agentVerifier) askTestQuestion(ctx context.Context, agent client.RunningAgent) error {
	ctx, cancel := context.WithTimeoutCause(ctx, questionLimit, fmt.Errorf("it gave no answer in %s", plain.Duration(questionLimit)))
	defer cancel()
	before := v.proxy.Answers(agent.ID)
	final, err := askUnattended(ctx, v.self, agent, client.Query{Query: "Say hello."}, func(string) {})
	if err != nil {
		return errors.New(plain.Cut(err.Error(), 500))
	}
	// GAIA's agents also report a failure as a final answer.
	if agent.ModelProxy && v.proxy.Answers(agent.ID) == before {
		return errors.New(plain.Cut(cmp.Or(final.Answer, "it gave no reason"), 500))
	}
	return nil
}
