package models

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"regexp"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/modelserver"
)

var errStuck = fault.New(http.StatusGatewayTimeout, "it gave no answer in %s", callLimit).OfKind(client.KindStuck)

// Test loads a model in its turn, and has it do a small piece of its job. One for speech or voice is only loaded.
func (m *Manager) Test(ctx context.Context, test client.ModelTest, watch func(client.Progress)) (client.Progress, error) {
	release := m.Leases.Hold(ownName)
	defer release()
	if test.Server == nil && !m.usesExternal() { // an external server may take names that it does not list
		_, model, err := m.lookUp(ctx, test.Model)
		if err == nil && !model.Downloaded && model.Recipe != "cloud" { // Lemonade would fetch it while we held the slot
			err = errNotDownloaded(model.ID)
		}
		if err != nil {
			return client.Progress{}, err
		}
		test.Model = model.ID
	}
	turn, err := m.Broker.Enter(ctx, ownTurn(test.Model, client.Interactive), func(update client.QueueUpdate) error {
		watch(client.Progress{Stage: client.Queued, Queue: &update})
		return nil
	})
	if err != nil {
		return client.Progress{}, err
	}
	defer turn.Release()
	server, err := m.endpointOf(test.Server)(ctx)
	if err != nil {
		return client.Progress{}, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, callLimit, errStuck)
	defer cancel()
	if err := m.loadForTest(ctx, server, test); err != nil {
		return client.Progress{}, testFault(ctx, server, err, true)
	}
	if err := tryJob(ctx, server, test); err != nil {
		return client.Progress{}, testFault(ctx, server, err, false)
	}
	return client.Progress{Stage: client.Done, Model: test.Model}, nil
}

// loadForTest leaves a loaded model alone, since another size would restart it. Other jobs load their model by asking it.
func (m *Manager) loadForTest(ctx context.Context, server modelserver.Endpoint, test client.ModelTest) error {
	chats, onlyLoads := test.Job == client.JobChat || test.Job == client.JobVision, test.Job == client.JobSpeech || test.Job == client.JobVoice
	if !onlyLoads && (!chats || server.External) {
		return nil
	}
	health, err := server.Health(ctx)
	if err != nil || health.Has(test.Model) {
		return err
	}
	return m.loadWithOptions(ctx, server, test.Model, 0)
}

func tryJob(ctx context.Context, server modelserver.Endpoint, test client.ModelTest) error {
	switch test.Job {
	case client.JobChat, client.JobVision:
		question := []modelserver.Message{{Role: "user", Content: "Say hello."}}
		_, err := server.Chat(ctx, modelserver.ChatRequest{Model: test.Model, Messages: question, MaxTokens: 16}, nil)
		if errors.Is(err, modelserver.ErrNoAnswer) { // a model that thinks first may use every token for that
			return nil
		}
		return err
	case client.JobEmbedding:
		return wantData(ctx, server, "/embeddings", trial{Model: test.Model, Input: "hello"})
	case client.JobImage:
		return wantData(ctx, server, "/images/generations", trial{Model: test.Model, Prompt: "a lemon", Size: "256x256", Steps: 1})
	}
	return nil
}

// trial is a request for an embedding or an image.
type trial struct {
	Model  string `json:"model"`
	Input  string `json:"input,omitempty"`
	Prompt string `json:"prompt,omitempty"`
	Size   string `json:"size,omitempty"`
	Steps  int    `json:"steps,omitempty"`
}

func wantData(ctx context.Context, server modelserver.Endpoint, path string, request trial) error {
	var reply struct {
		Data []struct {
			Vector []float64 `json:"embedding"`
			Image  string    `json:"b64_json"`
		} `json:"data"`
	}
	err := server.Call(ctx, http.MethodPost, path, request, &reply)
	if err == nil && (len(reply.Data) == 0 || len(reply.Data[0].Vector)+len(reply.Data[0].Image) == 0) {
		return errors.New("its answer was empty")
	}
	return err
}

// What a backend says when it lacks memory, or room in its context. Lemonade passes on only the words.
var lacksMemory, lacksContext = regexp.MustCompile(`(?i)memory|alloc`), regexp.MustCompile(`(?i)context size`)

func testFault(ctx context.Context, server modelserver.Endpoint, err error, loading bool) error {
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	kind := cmp.Or(client.KindOf(err), client.KindAnswer)
	if refusal := modelserver.RefusalOf(err); refusal != nil {
		switch {
		case lacksMemory.MatchString(refusal.Message):
			kind = client.KindMemory
		case lacksContext.MatchString(refusal.Message):
			kind = client.KindWindow
		case loading, refusal.Type == "model_load_error":
			kind = client.KindDamaged
		}
	}
	return fault.New(http.StatusBadGateway, "%w", explainSilence(server, err)).OfKind(kind)
}
