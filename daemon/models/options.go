package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"gaiad/client"
	"gaiad/internal/envvar"
	"gaiad/internal/fault"
	"gaiad/internal/gaiapkg"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/settings"
	"gaiad/internal/statefile"
	"gaiad/lemonade"
	"gaiad/sidecars"
)

const (
	// gaiaFlags have a seat for the conversation, and one for side work.
	gaiaFlags = "--parallel 2 --kv-unified --cache-ram 0 --slot-prompt-similarity 0.5"
	// chatFlags add six for other apps. With fewer checkpoints in each, all eight keep no more of them than GAIA's two.
	chatFlags  = "--parallel 8 --kv-unified --cache-ram 0 --slot-prompt-similarity 0.5 --ctx-checkpoints 8"
	extraSeats = 6
)

// loadWithOptions loads a model with the options that saveOptions gives. A contextSize above 0 overrides theirs, and is not saved.
func (m *Manager) loadWithOptions(ctx context.Context, server modelserver.Endpoint, name string, contextSize int) error {
	request := modelserver.LoadRequest{Model: name, ContextSize: contextSize}
	if server.External {
		return server.Load(ctx, request)
	}
	rule, err := m.saveOptions(ctx, server, name)
	if err != nil {
		return err
	}
	if model, found := modelserver.Find(rule.models, name); found {
		request.ContextSize = cmp.Or(contextSize, rule.overwriteOf(model).After.ContextSize)
		if err := cmp.Or(m.checkFiles(server, model), rule.checkMemory(model, request.ContextSize)); err != nil {
			return err
		}
	}
	return server.Load(ctx, request)
}

// saveOptions gives a chat model, or every downloaded one if name is empty, its context size and flags in GAIA's own
// Lemonade, so that it is loaded alike whoever asks. It loads nothing, and returns the rule as it was before the change.
func (m *Manager) saveOptions(ctx context.Context, e modelserver.Endpoint, name string) (optionsRule, error) {
	m.savingOptions.Lock()
	defer m.savingOptions.Unlock()
	rule, err := readRule(ctx, e, m.Paths)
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
		if err := e.ChangeOptions(ctx, model.ID, changesBetween(model.Options, wanted.After)); err != nil {
			failures = append(failures, err)
			continue
		}
		written[modelid.Key(model.ID)] = wanted
	}
	if !maps.Equal(written, rule.written) {
		failures = append(failures, writtenFile.Save(m.Paths, writtenOptions{Format: writtenFile.Format, Models: written}))
	}
	return rule, errors.Join(failures...)
}

// optionsRule is all that a model's options depend on.
type optionsRule struct {
	models  []modelserver.Model // the downloaded ones
	machine hardware.Machine
	health  modelserver.Health
	prefs   Prefs
	written map[string]overwrite
	sizes   map[string]int // context_sizes
	// hasGAIA rules out a window below GAIA's, even for a model that cannot use it: GAIA's apps would refuse that model, or load it again.
	hasGAIA bool
	backend string
	fromEnv int // GAIA_CTX_SIZE
}

func readRule(ctx context.Context, e modelserver.Endpoint, paths home.Paths) (rule optionsRule, err error) {
	rule.fromEnv, err = envvar.Int("GAIA_CTX_SIZE", 0, 1)
	if err != nil {
		return rule, err
	}
	rule.prefs, err = LoadPrefs(paths)
	if err != nil {
		return rule, err
	}
	choices, err := settings.LoadChoices(paths.Config)
	if err != nil {
		return rule, err
	}
	rule.hasGAIA = gaiapkg.Find(paths).Version != "" || sidecars.FlagshipVersion(paths) != ""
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
func (r optionsRule) overwriteOf(model modelserver.Model) overwrite {
	before := r.unrecorded(model)
	if earlier, found := r.written[modelid.Key(model.ID)]; found {
		before = earlier.undo(model.Options)
	}
	after := before
	after.ContextSize = cmp.Or(r.chosenSize(model), before.ContextSize)
	if !takesWindow(model) {
		return overwrite{before, withWholeBatch(model, after)}
	}
	savedByGAIA := before.ContextSize == hardware.LeastWindow && cmp.Or(before.Args, gaiaFlags) == gaiaFlags // `gaia init` saves that
	if r.chosenSize(model) == 0 && (before.ContextSize == 0 || savedByGAIA) {
		after.ContextSize = r.window(model)
		if !r.hasGAIA {
			after.ContextSize = modelserver.UsableContext(model.Recipe, after.ContextSize, model.MaxContext)
		}
	}
	if model.Recipe == "llamacpp" {
		// Ours are never added to a user's flags: most have several spellings, and llama-server can crash on a mixture.
		after.Args, after.Backend = cmp.Or(before.Args, chatFlags), cmp.Or(before.Backend, r.backend)
		if before.Args == gaiaFlags {
			after.Args = chatFlags
		}
	}
	return overwrite{before, after}
}

// unrecorded is a model's options without those that a gaiad which kept no record may have written.
func (r optionsRule) unrecorded(model modelserver.Model) modelserver.LoadOptions {
	options := model.Options
	own, ours := strings.CutSuffix(strings.Replace(options.Args, chatFlags, gaiaFlags, 1), gaiaFlags)
	known, _ := modelid.Known(model.ID)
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

func takesWindow(model modelserver.Model) bool {
	return model.Chats() && slices.Contains([]string{"llamacpp", "flm", "ryzenai-llm"}, model.Recipe)
}

// chosenSize is the size that the user gave to gaiad or to GAIA, or 0.
func (r optionsRule) chosenSize(model modelserver.Model) int {
	if size := r.prefs.Of(model.ID).ContextSize; size > 0 || !takesWindow(model) {
		return size
	}
	known, _ := modelid.Known(model.ID)
	if r.fromEnv > 0 {
		return hardware.Cap(known, r.fromEnv)
	}
	for _, name := range slices.Sorted(maps.Keys(r.sizes)) {
		if modelid.Same(name, model.ID) && r.sizes[name] > 0 {
			return hardware.Cap(known, r.sizes[name])
		}
	}
	return 0
}

// window never shrinks below the saved size for lack of free memory, so a prompt that fitted once still fits.
func (r optionsRule) window(model modelserver.Model) int {
	known, _ := modelid.Known(model.ID)
	window, onDisk := r.machine.Window(known), asDownloaded(model)
	shrunk := hardware.Shrink(onDisk, window, r.health.FreeFor(r.machine, onDisk), r.health.Has(modelid.EmbedderID))
	return min(window, max(shrunk, model.Options.ContextSize))
}

// asDownloaded is GAIA's figures for a model, with gaiad's seats, and the size of its files if they are smaller.
func asDownloaded(model modelserver.Model) modelid.Model {
	known, _ := modelid.Known(model.ID)
	known.ExtraSeats = extraSeats
	if model.Bytes() > 0 {
		known.SizeGB = min(known.SizeGB, float64(model.Bytes())/1e9)
	}
	return known
}

// checkMemory refuses a model of known needs that would exhaust the machine. Any chat model that is loaded makes way for it.
func (r optionsRule) checkMemory(model modelserver.Model, window int) error {
	known := asDownloaded(model)
	free := r.machine.Free(known)
	for _, other := range r.models {
		if loaded, found := r.health.Find(other.ID); found && other.Chats() {
			held := asDownloaded(other)
			held.SizeGB = float64(other.Bytes()) / 1e9
			free = free.Plus(held.Need(loaded.Options.ContextSize))
		}
	}
	if !model.Chats() || known.MaxWindow == 0 || !free.Known || known.Need(window) <= free.LimitGB {
		return nil
	}
	return fault.New(http.StatusConflict, "%s needs %.1f GB of memory with a context of %d tokens, and %.1f GB is free",
		model.ID, known.Need(window), window, free.LimitGB).
		OfKind(client.KindMemory).Fix("close other programs, or choose a smaller model or --ctx-size")
}

// SaveOptions gives every downloaded chat model of GAIA's own Lemonade its context size and flags. It is for a
// server that has just become ready, and for a model that has arrived other than by Pull.
func (m *Manager) SaveOptions(ctx context.Context) {
	limited, cancel := context.WithTimeout(ctx, 15*time.Second)
	defer cancel()
	server, err := lemonade.Own(m.Paths)
	if err == nil {
		_, err = m.saveOptions(limited, server, "")
	}
	if err != nil && ctx.Err() == nil {
		m.Events.Warn("model.failed", "", "a model that is loaded on demand may get a small context: %v", err)
	}
}

// largestBatch is the most that an embedder takes unless the user asks for more. Four times as much has crashed some.
const largestBatch = 2048

// withWholeBatch lets an embedder or a reranker take a text as long as its context. It reads a text in one batch, or not at all.
func withWholeBatch(model modelserver.Model, options modelserver.LoadOptions) modelserver.LoadOptions {
	if pool := poolOf(model); model.Recipe != "llamacpp" || (pool != "embedding" && pool != "reranking") {
		return options
	}
	options.ContextSize = modelserver.UsableContext(model.Recipe, cmp.Or(options.ContextSize, largestBatch), model.MaxContext)
	options.Args = cmp.Or(options.Args, fmt.Sprintf("--batch-size %[1]d --ubatch-size %[1]d", options.ContextSize))
	return options
}
