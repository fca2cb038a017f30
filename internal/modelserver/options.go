package modelserver

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"gaiad/internal/envvar"
	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/settings"
)

// LoadOptions are what Lemonade loads a model with. It saves them for each model.
type LoadOptions struct {
	ContextSize int    `json:"ctx_size,omitempty"`
	Args        string `json:"llamacpp_args,omitempty"`
	Backend     string `json:"llamacpp_backend,omitempty"`
}

// chatFlags are GAIA's. The second slot keeps side work, such as a title, from evicting the conversation's cache.
var chatFlags = []string{"--parallel 2", "--kv-unified", "--cache-ram 0", "--slot-prompt-similarity 0.5"}

// Machine describes the server's computer.
func (e Endpoint) Machine(ctx context.Context) (machine hardware.Machine, err error) {
	err = e.Call(ctx, http.MethodGet, "/system-info", nil, &machine)
	if address, invalid := url.Parse(e.BaseURL); invalid == nil && loopback.IsHost(address.Host) {
		machine.Host = hardware.ReadHost()
	}
	return machine, err
}

// FreeFor is the memory that a model could take now, counting what it holds already.
func (h Health) FreeFor(machine hardware.Machine, model hardware.Model) hardware.Free {
	free := machine.Free(model)
	if loaded, found := h.Find(model.ID); found {
		return free.Plus(model.Need(loaded.Options.ContextSize))
	}
	return free
}

// SaveOptions gives a chat model, or every downloaded one if name is empty, its context size and flags in GAIA's
// own Lemonade, so that it is loaded alike whoever asks. It loads nothing, and leaves an external server alone.
func (e Endpoint) SaveOptions(ctx context.Context, paths home.Paths, name string) error {
	if e.External {
		return nil
	}
	rule, err := e.readRule(ctx, paths)
	if err != nil {
		return err
	}
	var failures []error
	for _, model := range rule.models {
		if name == "" || model.Is(name) {
			failures = append(failures, e.saveOptions(ctx, model, rule.optionsOf(model)))
		}
	}
	return errors.Join(failures...)
}

// LoadWithOptions is Load with the options that SaveOptions gives. A contextSize above 0 overrides theirs, and is not saved.
func (e Endpoint) LoadWithOptions(ctx context.Context, paths home.Paths, name string, contextSize int) error {
	request := LoadRequest{Model: name, ContextSize: contextSize}
	if e.External {
		return e.Load(ctx, request)
	}
	rule, err := e.readRule(ctx, paths)
	if err != nil {
		return err
	}
	if model, found := Find(rule.models, name); found {
		options := rule.optionsOf(model)
		if contextSize == 0 {
			request.ContextSize = options.ContextSize
		}
		if err := rule.checkMemory(model, request.ContextSize); err != nil {
			return err
		}
		if err := e.saveOptions(ctx, model, options); err != nil {
			return err
		}
	}
	return e.Load(ctx, request)
}

// ForgetContextSize removes a model's saved size from GAIA's own Lemonade.
func (e Endpoint) ForgetContextSize(ctx context.Context, model string) error {
	return e.postOptions(ctx, model, json.RawMessage(`{"ctx_size":null}`))
}

func (e Endpoint) saveOptions(ctx context.Context, model Model, options LoadOptions) error {
	if options == model.Options {
		return nil
	}
	return e.postOptions(ctx, model.ID, options)
}

func (e Endpoint) postOptions(ctx context.Context, model string, changes any) error {
	err := e.Call(ctx, http.MethodPost, "/models/"+url.PathEscape(model)+"/options", changes, nil)
	if err != nil && RefusalStatus(err) != http.StatusNotFound { // an older Lemonade lacks the route
		return fmt.Errorf("cannot save the options of %s: %w", model, err)
	}
	return nil
}

// optionsRule is all that a model's options depend on.
type optionsRule struct {
	models  []Model // the downloaded ones
	machine hardware.Machine
	health  Health
	prefs   Prefs
	backend string
	fromEnv int // GAIA_CTX_SIZE
}

func (e Endpoint) readRule(ctx context.Context, paths home.Paths) (rule optionsRule, err error) {
	rule.fromEnv, err = envvar.Int("GAIA_CTX_SIZE", 0, 1)
	if err != nil {
		return rule, err
	}
	rule.prefs, err = LoadPrefs(paths)
	if err != nil {
		return rule, err
	}
	choices, _ := settings.LoadChoices(paths.Config) // a fault is reported as a problem of its own
	rule.backend = choices.LlamaCppBackend
	rule.models, err = e.Models(ctx)
	if err != nil {
		return rule, err
	}
	rule.health, err = e.Health(ctx)
	if err != nil {
		return rule, err
	}
	rule.machine, err = e.Machine(ctx)
	return rule, err
}

// optionsOf keeps the flags that the model has already, and their values.
func (r optionsRule) optionsOf(model Model) LoadOptions {
	options := model.Options
	chosen := r.prefs.Of(model.ID).ContextSize
	if !model.Chats() || !slices.Contains([]string{"llamacpp", "flm", "ryzenai-llm"}, model.Recipe) {
		if chosen > 0 {
			options.ContextSize = chosen
		}
		return options
	}
	options.ContextSize = chosen
	if chosen == 0 {
		options.ContextSize = r.window(model)
	}
	if model.Recipe != "llamacpp" {
		return options
	}
	for _, flag := range chatFlags {
		if name, _, _ := strings.Cut(flag, " "); !strings.Contains(options.Args, name) {
			options.Args = strings.TrimSpace(options.Args + " " + flag)
		}
	}
	if r.backend != "" {
		options.Backend = r.backend
	}
	return options
}

// window never shrinks below the saved size for lack of free memory, so a prompt that fitted once still fits.
func (r optionsRule) window(model Model) int {
	known, _ := hardware.Find(model.ID)
	if r.fromEnv > 0 {
		return known.Cap(r.fromEnv)
	}
	window, onDisk := r.machine.Window(known), asDownloaded(model)
	shrunk := onDisk.Shrink(window, r.health.FreeFor(r.machine, onDisk), r.health.Has(hardware.EmbedderID))
	return min(window, max(shrunk, model.Options.ContextSize))
}

// asDownloaded is GAIA's figures for a model, with the size of its files if they are smaller.
func asDownloaded(model Model) hardware.Model {
	known, _ := hardware.Find(model.ID)
	if model.Bytes() > 0 {
		known.SizeGB = min(known.SizeGB, float64(model.Bytes())/1e9)
	}
	return known
}

// checkMemory refuses a model of known needs that would exhaust the machine. Any chat model that is loaded makes way for it.
func (r optionsRule) checkMemory(model Model, window int) error {
	known := asDownloaded(model)
	free := r.machine.Free(known)
	for _, other := range r.models {
		if loaded, found := r.health.Find(other.ID); found && other.Chats() {
			held, _ := hardware.Find(other.ID)
			held.SizeGB = float64(other.Bytes()) / 1e9
			free = free.Plus(held.Need(loaded.Options.ContextSize))
		}
	}
	if !model.Chats() || known.MaxWindow == 0 || !free.Known || known.Need(window) <= free.LimitGB {
		return nil
	}
	return fault.New(http.StatusConflict, "%s needs %.1f GB of memory with a context of %d tokens, and %.1f GB is free", model.ID, known.Need(window), window, free.LimitGB).
		Fix("close other programs, or choose a smaller model or --ctx-size")
}
