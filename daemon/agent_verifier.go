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
	"gaiad/daemon/models"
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

// agentVerifier shows that an agent can use the model, by its readiness route or else by a question that it will not remember.
type agentVerifier struct {
	agents *sidecars.Supervisor
	models *models.Manager
	leases *leases.Registry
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
		verified.By, err = v.askTestQuestion(ctx, agent)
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

// askTestQuestion goes to the agent's model if the agent is one of GAIA's that stores every turn in the person's memory.
func (v agentVerifier) askTestQuestion(ctx context.Context, agent client.RunningAgent) (by string, err error) {
	ctx, cancel := context.WithTimeoutCause(ctx, questionLimit, fmt.Errorf("it gave no answer in %s", plain.Duration(questionLimit)))
	defer cancel()
	query := client.Query{Query: "Say hello."}
	if agent.Speaks("2.18") {
		query.Memory = "off"
	} else if agent.ID == "gaia" || agent.ID == "email" {
		return "its model", v.askModel(ctx, agent.ID)
	}
	_, err = askUnattended(ctx, client.New(*agent.BaseURL, agent.Token), v.agents, agent, query, nil, func() {})
	if err != nil && !errors.Is(err, client.ErrHeldBack) {
		return "question", errors.New(plain.Cut(err.Error(), 500))
	}
	return "question", nil
}

func (v agentVerifier) askModel(ctx context.Context, agent string) error {
	wanted := models.Wanted{Fallback: models.ChatModel, Allowed: models.Everything, NoDownload: true}
	if agent == "gaia" {
		wanted.Name = sidecars.ModelsOfFlagship(v.models.Paths).Chat
	}
	model, err := v.models.Prepare(ctx, wanted)
	if err == nil {
		_, err = v.models.Test(ctx, client.ModelTest{Model: model.ID, Job: client.JobChat}, func(client.Progress) {})
	}
	return err
}
