package daemon

import (
	"context"
	"errors"
	"net/http"

	"github.com/gin-gonic/gin"

	"gaiad/daemon/internal/firstrun"
	"gaiad/internal/fault"
	"gaiad/lemonade/setup"
)

type setupAPI struct{ setup *firstrun.Service }

func (a setupAPI) routes() []route {
	return []route{
		{http.MethodGet, "/setup/plan", both, daemonToken, reply(a.plan)},
		{http.MethodPost, "/setup/chat-model", both, daemonToken, replyOrConfirm(http.StatusOK, a.chooseChatModel)},
		{http.MethodPost, "/setup/vision-model", both, daemonToken, reply(a.chooseVisionModel)},
		{http.MethodPost, "/setup/models/skip", both, daemonToken, reply(a.skip)},
		{http.MethodPost, "/setup/models/download", both, daemonToken, replyOrConfirm(http.StatusAccepted, withBody(a.setup.Download))},
		{http.MethodPost, "/setup/models/remove", both, daemonToken, reply(a.remove)},
		{http.MethodPost, "/setup/run", both, daemonToken, replyOrConfirm(http.StatusOK, withBody(a.setup.Run))},
		{http.MethodGet, "/setup/status", both, daemonToken, show(a.setup.Status)},
		{http.MethodPost, "/setup/cancel", both, daemonToken, reply(withBody(a.cancel))},
	}
}

type (
	// ModelChoice names a model of setup's catalog.
	ModelChoice struct {
		ModelID string `json:"model_id"`
	}
	// ChatModelChoice makes a model the default.
	ChatModelChoice struct {
		ModelChoice
		AcknowledgeNoFit bool `json:"acknowledge_no_fit"`
	}
	// SkipChoice leaves a model out of setup, or takes it back.
	SkipChoice struct {
		ModelChoice
		Skipped *bool `json:"skipped"` // true unless given
	}
	// SetupCancelled says whether anything was under way.
	SetupCancelled struct {
		Cancelled bool `json:"cancelled"`
	}
	// NoFitRefusal asks whether to take a model that is too large for the memory.
	NoFitRefusal struct {
		Detail setup.NoFit `json:"detail"`
	}
	// LowDiskRefusal asks whether to download more than fits on the disk.
	LowDiskRefusal struct {
		Detail setup.LowDisk `json:"detail"`
	}
)

// replyOrConfirm is replyWith for a route whose 409 can be a question to the user, with an object as its detail.
func replyOrConfirm[T any](status int, handle func(*gin.Context) (T, error)) gin.HandlerFunc {
	return stream(func(c *gin.Context) error {
		result, err := handle(c)
		noFit, _ := errors.AsType[*setup.NoFit](err)
		lowDisk, _ := errors.AsType[*setup.LowDisk](err)
		switch {
		case noFit != nil:
			c.PureJSON(http.StatusConflict, NoFitRefusal{*noFit})
		case lowDisk != nil:
			c.PureJSON(http.StatusConflict, LowDiskRefusal{*lowDisk})
		case err != nil:
			return err
		default:
			c.PureJSON(status, result)
		}
		return nil
	})
}

// skipChatModel is nil if the query does not say.
func skipChatModel(c *gin.Context) (*bool, error) {
	skip, err := queryFlag(c, "skip_chat_model")
	if c.Query("skip_chat_model") == "" {
		return nil, err
	}
	return &skip, err
}

func (a setupAPI) plan(c *gin.Context) (setup.SetupPlan, error) {
	skipChat, err := skipChatModel(c)
	if err != nil {
		return setup.SetupPlan{}, err
	}
	return a.setup.Plan(c.Request.Context(), skipChat)
}

// choose saves a choice, and answers with the plan that follows from it.
func choose[T any](a setupAPI, c *gin.Context, save func(choice T, skipChat *bool) error) (none setup.SetupPlan, err error) {
	skipChat, err := skipChatModel(c)
	if err != nil {
		return none, err
	}
	choice, err := decode[T](c)
	if err == nil {
		err = save(choice, skipChat)
	}
	if err != nil {
		return none, err
	}
	return a.setup.Plan(c.Request.Context(), skipChat)
}

func (a setupAPI) chooseChatModel(c *gin.Context) (setup.SetupPlan, error) {
	return choose(a, c, func(choice ChatModelChoice, _ *bool) error {
		return a.setup.ChooseChatModel(c.Request.Context(), choice.ModelID, choice.AcknowledgeNoFit)
	})
}

func (a setupAPI) chooseVisionModel(c *gin.Context) (setup.SetupPlan, error) {
	return choose(a, c, func(choice ModelChoice, _ *bool) error {
		return a.setup.ChooseVisionModel(c.Request.Context(), choice.ModelID)
	})
}

func (a setupAPI) skip(c *gin.Context) (setup.SetupPlan, error) {
	return choose(a, c, func(choice SkipChoice, skipChat *bool) error {
		if choice.ModelID == "" {
			return fault.New(http.StatusUnprocessableEntity, "model_id is missing")
		}
		return a.setup.Skip(c.Request.Context(), choice.ModelID, choice.Skipped == nil || *choice.Skipped, skipChat)
	})
}

func (a setupAPI) remove(c *gin.Context) (none firstrun.RemovedModel, err error) {
	skipChat, err := skipChatModel(c)
	if err != nil {
		return none, err
	}
	choice, err := decode[ModelChoice](c)
	if err != nil {
		return none, err
	}
	return a.setup.Remove(c.Request.Context(), choice.ModelID, skipChat)
}

func (a setupAPI) cancel(ctx context.Context, choice ModelChoice) (SetupCancelled, error) {
	return SetupCancelled{a.setup.Cancel(ctx, choice.ModelID)}, nil
}
