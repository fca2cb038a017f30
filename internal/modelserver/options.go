package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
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
	"gaiad/internal/slot"
	"gaiad/internal/statefile"
)

// LoadOptions are what Lemonade loads a model with. It saves them for each model.
type LoadOptions struct {
	ContextSize int    `json:"ctx_size,omitempty"`
	Args        string `json:"llamacpp_args,omitempty"`
	Backend     string `json:"llamacpp_backend,omitempty"`
}

// chatFlags are GAIA's. The second slot keeps side work, such as a title, from evicting the conversation's cache.
const chatFlags = "--parallel 2 --kv-unified --cache-ram 0 --slot-prompt-similarity 0.5"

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
	_, err := e.saveOptions(ctx, paths, name)
	return err
}

// LoadWithOptions is Load with the options that SaveOptions gives. A contextSize above 0 overrides theirs, and is not saved.
func (e Endpoint) LoadWithOptions(ctx context.Context, paths home.Paths, name string, contextSize int) error {
	request := LoadRequest{Model: name, ContextSize: contextSize}
	if e.External {
		return e.Load(ctx, request)
	}
	rule, err := e.saveOptions(ctx, paths, name)
	if err != nil {
		return err
	}
	if model, found := Find(rule.models, name); found {
		request.ContextSize = cmp.Or(contextSize, rule.overwriteOf(model).After.ContextSize)
		if err := rule.checkMemory(model, request.ContextSize); err != nil {
			return err
		}
	}
	return e.Load(ctx, request)
}

// saveOptions returns the rule as it was before the change.
func (e Endpoint) saveOptions(ctx context.Context, paths home.Paths, name string) (optionsRule, error) {
	release, err := lockWritten(ctx, paths)
	if err != nil {
		return optionsRule{}, err
	}
	defer release()
	rule, err := e.readRule(ctx, paths)
	if err != nil {
		return rule, err
	}
	written := map[string]overwrite{}
	maps.Copy(written, rule.written)
	var failures []error
	for _, model := range rule.models {
		if name != "" && !model.Is(name) {
			continue
		}
		wanted := rule.overwriteOf(model)
		if err := e.postOptions(ctx, model.ID, model.Options.changesTo(wanted.After)); err != nil {
			failures = append(failures, err)
			continue
		}
		written[slot.Name(model.ID)] = wanted
	}
	if !maps.Equal(written, rule.written) {
		failures = append(failures, writtenFile.Save(paths, writtenOptions{Format: writtenFile.Format, Models: written}))
	}
	return rule, errors.Join(failures...)
}

func (e Endpoint) postOptions(ctx context.Context, model string, changes map[string]json.RawMessage) error {
	if len(changes) == 0 {
		return nil
	}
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
	written map[string]overwrite
	sizes   map[string]int // context_sizes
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
	rule.backend, rule.sizes = choices.LlamaCppBackend, settings.LoadContextSizes(paths.Config)
	written, err := writtenFile.Recover(paths)
	if err != nil && !errors.Is(err, statefile.ErrDamaged) { // without it, values are judged as at the first start
		return rule, err
	}
	rule.written = written.Models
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

// overwriteOf decides a model's options, beginning from those that it has without gaiad.
func (r optionsRule) overwriteOf(model Model) overwrite {
	before := r.unrecorded(model)
	if earlier, found := r.written[slot.Name(model.ID)]; found {
		before = earlier.undo(model.Options)
	}
	after := before
	after.ContextSize = cmp.Or(r.chosenSize(model), before.ContextSize)
	if !takesWindow(model) {
		return overwrite{before, after}
	}
	savedByGAIA := before.ContextSize == hardware.LeastWindow && cmp.Or(before.Args, chatFlags) == chatFlags // `gaia init` saves that
	if r.chosenSize(model) == 0 && (before.ContextSize == 0 || savedByGAIA) {
		after.ContextSize = r.window(model)
	}
	if model.Recipe == "llamacpp" {
		// Ours are never added to a user's flags: most have several spellings, and llama-server can crash on a mixture.
		after.Args, after.Backend = cmp.Or(before.Args, chatFlags), cmp.Or(before.Backend, r.backend)
	}
	return overwrite{before, after}
}

// unrecorded is a model's options without those that a gaiad which kept no record may have written.
func (r optionsRule) unrecorded(model Model) LoadOptions {
	options := model.Options
	own, ours := strings.CutSuffix(options.Args, chatFlags)
	known, _ := hardware.Find(model.ID)
	if options.ContextSize == r.chosenSize(model) || (ours && options.ContextSize == r.machine.Window(known)) {
		options.ContextSize = 0
	}
	if ours && options.Backend == r.backend {
		options.Backend = ""
	}
	if ours {
		options.Args = strings.TrimSpace(own)
	}
	return options
}

func takesWindow(model Model) bool {
	return model.Chats() && slices.Contains([]string{"llamacpp", "flm", "ryzenai-llm"}, model.Recipe)
}

// chosenSize is the size that the user gave to gaiad or to GAIA, or 0.
func (r optionsRule) chosenSize(model Model) int {
	if size := r.prefs.Of(model.ID).ContextSize; size > 0 || !takesWindow(model) {
		return size
	}
	known, _ := hardware.Find(model.ID)
	if r.fromEnv > 0 {
		return known.Cap(r.fromEnv)
	}
	for _, name := range slices.Sorted(maps.Keys(r.sizes)) {
		if hardware.SameID(name, model.ID) && r.sizes[name] > 0 {
			return known.Cap(r.sizes[name])
		}
	}
	return 0
}

// window never shrinks below the saved size for lack of free memory, so a prompt that fitted once still fits.
func (r optionsRule) window(model Model) int {
	known, _ := hardware.Find(model.ID)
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
