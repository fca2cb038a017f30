package gateway

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
	"gaiad/internal/plain"
	"gaiad/lemonade"
)

const listLimit = 3 * time.Second // Lemonade lists nothing while it swaps a model

func errNoSuchModel(name string) error {
	return &refusal{code: "model_not_found", param: "model",
		cause: fault.New(http.StatusNotFound, "there is no model %q", plain.Cut(name, 200)).Fix("see GET /v1/models")}
}

// entry is a model of the server's list.
type entry struct {
	modelserver.Model
	fields    map[string]json.RawMessage // as the server gave them
	context   int                        // that a request gets; 0 if that is unknown
	standsFor string                     // the model of an alias
	resident  modelserver.LoadedModel    // the zero value unless it is loaded
}

// list answers a listing, in either dialect, from the server's own list.
func (x *exchange) list() error {
	switch x.target.path {
	case versionPath:
		return x.sendJSON(map[string]string{"version": ollamaVersion})
	case psPath:
		if !x.gateway.Models.Awake() {
			return x.sendOllamaList(nil, nil)
		}
	}
	entries, err := x.entriesOfAll()
	if err != nil {
		return err
	}
	prefs, _ := x.gateway.Models.Prefs() // a fault is reported as a problem of the port
	all := x.opened(withAliases(entries, prefs))
	switch x.target.path {
	case modelsPath:
		return x.sendJSON(openAIList(all))
	case tagsPath:
		return x.sendOllamaList(all, x.describeStored)
	case psPath:
		loaded := slices.DeleteFunc(x.opened(entries), func(e entry) bool { return e.resident.Name == "" })
		return x.sendOllamaList(loaded, x.describeLoaded)
	case showPath:
		return x.show(all, prefs)
	}
	_, id, _ := strings.Cut(x.request.URL.Path, "/models/") // as it was sent, since a name can be a file's path
	for _, name := range []string{id, strings.TrimPrefix(x.target.path, modelPrefix)} {
		if found, listed := findEntry(all, name); listed {
			return x.sendJSON(found.fields)
		}
	}
	return errNoSuchModel(id)
}

func (x *exchange) sendJSON(value any) error {
	x.reply.sendWhole(bytes.TrimSpace(jsonLine(value)))
	return nil
}

func findEntry(entries []entry, name string) (entry, bool) {
	return modelid.Find(entries, name, func(e entry) string { return e.ID })
}

func openAIList(entries []entry) (list struct {
	Object string                       `json:"object"`
	Data   []map[string]json.RawMessage `json:"data"`
}) {
	list.Object, list.Data = "list", []map[string]json.RawMessage{}
	for _, e := range entries {
		list.Data = append(list.Data, e.fields)
	}
	return list
}

func (x *exchange) entries() ([]entry, error) {
	list, health, err := x.findList()
	if err != nil {
		return nil, err
	}
	entries, err := parseList(list, health)
	if err != nil {
		return nil, fault.New(http.StatusBadGateway, "the model server gave no list of models: %w", err)
	}
	return entries, nil
}

// parseList gives each model the context that is in force, where Lemonade tells the one that was asked for.
func parseList(list []byte, health modelserver.Health) ([]entry, error) {
	var whole struct {
		Data []json.RawMessage `json:"data"`
	}
	if err := json.Unmarshal(list, &whole); err != nil {
		return nil, err
	}
	entries := make([]entry, len(whole.Data))
	for i, raw := range whole.Data {
		e := &entries[i]
		_ = json.Unmarshal(raw, &e.Model) // keep whichever fields fit
		if err := json.Unmarshal(raw, &e.fields); err != nil || e.fields == nil {
			return nil, errors.New("an entry is no object")
		}
		e.resident, _ = health.Find(e.ID)
		e.context = e.Context(e.resident.Options.ContextSize)
		if e.Recipe != "" && e.context > 0 {
			e.fields["context_length"] = jsonLine(e.context)
		}
	}
	return entries, nil
}

// findList asks a server that is running, else goes by what it last said. Only if that is unknown does it start one.
func (x *exchange) findList() (list []byte, health modelserver.Health, err error) {
	last, known := x.gateway.Models.Lists.Recall(modelsPath)
	server, err := x.gateway.Models.Locate()
	switch stopped := errors.Is(err, lemonade.ErrStopped); {
	case stopped && known:
		return last, health, nil
	case err != nil && !stopped:
		return nil, health, err
	case err == nil && known && !server.External:
		list, health, err = x.fetchList(server, listLimit)
		if modelserver.IsTransient(err) {
			return last, health, nil
		}
		return list, health, err
	case err == nil:
		return x.fetchList(server, AnswerLimit)
	}
	err = x.gateway.Models.WithServer(x.waiting, func(server *models.Server) (err error) {
		list, health, err = x.fetchList(server, AnswerLimit)
		return err
	})
	return list, health, err
}

func (x *exchange) fetchList(server *models.Server, limit time.Duration) (list []byte, health modelserver.Health, err error) {
	err = server.Within(x.waiting, limit, http.MethodGet, "/models", (*json.RawMessage)(&list))
	if said, refused := errors.AsType[*modelserver.Error](err); refused {
		return nil, health, translate(said, nil, said.Status, 0)
	}
	if err != nil {
		return nil, health, gone(server, "gave no list of models", err)
	}
	if !server.External {
		x.gateway.Models.Lists.Remember(modelsPath, list)
	}
	ctx, cancel := context.WithTimeout(x.waiting, listLimit)
	defer cancel()
	health, _ = server.Health(ctx) // only a Lemonade says what is loaded
	return list, health, nil
}

// withAliases lists each alias as a copy of the first of its models that is up, for apps that offer only what is listed.
func withAliases(entries []entry, prefs models.Prefs) []entry {
	all := slices.Clone(entries)
	for _, alias := range slices.Sorted(maps.Keys(prefs.Aliases)) {
		if _, taken := findEntry(entries, alias); taken {
			continue
		}
		for _, model := range prefs.Expand(alias) {
			if copied, listed := findEntry(entries, model); listed {
				copied.ID, copied.standsFor, copied.fields = alias, model, maps.Clone(copied.fields)
				copied.fields["id"] = jsonLine(alias)
				all = append(all, copied)
				break
			}
		}
	}
	return all
}

// opened leaves out what the caller's key does not open. Another gaiad is told of no added server's models,
// so that two which have added each other do not list without end.
func (x *exchange) opened(entries []entry) []entry {
	forGaiad := x.request.UserAgent() == modelserver.UserAgent
	return slices.DeleteFunc(entries, func(e entry) bool {
		if forGaiad && models.IsElsewhere(x.gateway.Paths, e.ID) && e.standsFor == "" {
			return true
		}
		return !models.Opens(x.caller.Allowed, e.ID) && !models.Opens(x.caller.Allowed, cmp.Or(e.standsFor, e.ID))
	})
}

// entriesOfAll adds the models of the added servers. Among several, one that is slow or down holds up no other, and is left out.
func (x *exchange) entriesOfAll() (entries []entry, err error) {
	manager := x.gateway.Models
	if remotes, _ := manager.Remotes(); len(remotes) == 0 || x.target.path == psPath {
		return x.entries()
	}
	elsewhere := make(chan []modelserver.Model, 1)
	go func() { elsewhere <- manager.RemoteModels(x.waiting, x.caller.Allowed) }()
	var listed []modelserver.Model
	if server, err := manager.Locate(); err != nil || !server.External {
		entries, _ = x.entries() // `gaiad ps` tells of a Lemonade that is missing or fails
	} else if seen := manager.GlanceBriefly(x.waiting, server.BaseURL); seen.Err == nil {
		listed = seen.Models
	}
	for _, model := range slices.Concat(listed, <-elsewhere) {
		e := entry{Model: model, context: model.Context(0), fields: map[string]json.RawMessage{
			"id": jsonLine(model.ID), "object": jsonLine("model"), "created": jsonLine(0), "owned_by": jsonLine(model.Owner),
		}}
		if e.context > 0 {
			e.fields["context_length"] = jsonLine(e.context)
		}
		if len(model.Labels) > 0 {
			e.fields["labels"] = jsonLine(model.Labels)
		}
		entries = append(entries, e)
	}
	return entries, nil
}
