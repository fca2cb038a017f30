package gateway

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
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

const (
	maxModelList = 16 << 20
	listLimit    = 3 * time.Second // Lemonade lists nothing while it swaps a model
	refreshLimit = time.Second     // by which a stop of Lemonade may be delayed
)

// refreshLists is called before GAIA's own Lemonade stops, so that a model which came or went since the last listing shows.
func (g *Gateway) refreshLists(ctx context.Context) {
	endpoint, stopped := lemonade.Own(g.Paths)
	if stopped != nil {
		return
	}
	server := &models.Server{Endpoint: endpoint}
	ctx, cancel := context.WithTimeout(ctx, refreshLimit)
	defer cancel()
	for _, path := range []string{tagsPath, versionPath} {
		if list, err := fetch(server, requestTo(ctx, server, http.MethodGet, path)); err == nil {
			g.Models.Lists.Remember(path, list)
		}
	}
}

func fetch(s *models.Server, request *http.Request) ([]byte, error) {
	response, err := modelserver.Transport.RoundTrip(request)
	if err != nil {
		return nil, gone(s, "did not answer", err)
	}
	defer response.Body.Close()
	if response.StatusCode >= http.StatusMultipleChoices {
		return nil, errorInReply(s, request, response)
	}
	list, err := io.ReadAll(io.LimitReader(response.Body, maxModelList+1))
	if err != nil {
		return nil, gone(s, "broke off its answer", err)
	}
	if len(list) > maxModelList {
		return nil, fault.New(http.StatusBadGateway, "the model server's list is over the limit of %d MiB", maxModelList>>20)
	}
	return list, nil
}

// list answers a listing.
func (x *exchange) list() error {
	path := x.target.path
	if strings.HasPrefix(path, modelPrefix) {
		path = modelsPath
	}
	if path == showPath {
		if err := x.chooseListedModel(); err != nil {
			return err
		}
	}
	list, err := x.findList(path)
	if err != nil {
		return err
	}
	prefs, _ := x.gateway.Models.Prefs() // a fault is reported as a problem of the port
	list = withAliases(path, list, prefs.Aliases)
	if path != x.target.path {
		_, id, _ := strings.Cut(x.request.URL.Path, "/models/") // as it was sent, since a name can be a file's path
		list, err = pickModel(list, id, strings.TrimPrefix(x.target.path, modelPrefix))
	}
	if err == nil {
		x.reply.sendWhole(list)
	}
	return err
}

// findList asks a server that is running, else goes by what it last said. Only if that is unknown does it start one.
func (x *exchange) findList(path string) ([]byte, error) {
	name := strings.TrimSuffix(path+" "+x.model, " ")
	last, known := x.gateway.Models.Lists.Recall(name)
	server, err := x.gateway.Models.Locate()
	stopped := errors.Is(err, lemonade.ErrStopped)
	switch {
	case stopped && path == psPath:
		return []byte(`{"models":[]}`), nil
	case stopped && path == showPath && x.lastListLacks(x.model):
		return nil, errNoSuchModel(x.model)
	case stopped && known:
		return last, nil
	case err != nil && !stopped:
		return nil, err
	case err == nil:
		known = known && !server.External
		limit := AnswerLimit
		if known {
			limit = listLimit
		}
		list, err := x.fetchList(server, path, name, limit)
		if !modelserver.IsTransient(err) {
			return list, err
		}
		if known {
			return last, nil
		}
	}
	var list []byte
	err = x.gateway.Models.WithServer(x.waiting, func(server *models.Server) (err error) {
		list, err = x.fetchList(server, path, name, AnswerLimit)
		return err
	})
	return list, err
}

func (x *exchange) fetchList(server *models.Server, path, name string, limit time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(x.waiting, limit)
	defer cancel()
	request := requestTo(ctx, server, x.target.method, path)
	if x.target.method == http.MethodPost {
		request = x.outgoing(ctx, server, nil)
	}
	list, err := fetch(server, request)
	if err == nil && !server.External && path != psPath {
		x.gateway.Models.Lists.Remember(name, list)
	}
	return list, err
}

// lastListLacks reports whether the last list is known, and does not have a model.
func (x *exchange) lastListLacks(model string) bool {
	list, known := x.gateway.Models.Lists.Recall(modelsPath)
	_, err := pickModel(list, model)
	return known && err != nil
}

// pickModel takes one model out of the list. Lemonade has management routes below a model's
// own, and llama-server has no such route at all.
func pickModel(list []byte, spellings ...string) ([]byte, error) {
	entries, err := readList[json.RawMessage](bytes.NewReader(list))
	if err != nil {
		return nil, fault.New(http.StatusBadGateway, "the model server gave no list of models: %w", err)
	}
	for _, entry := range entries {
		var model modelserver.Model
		_ = json.Unmarshal(entry, &model)
		if model.ID != "" && slices.ContainsFunc(spellings, model.Is) {
			return entry, nil
		}
	}
	return nil, errNoSuchModel(spellings[0])
}

func errNoSuchModel(name string) error {
	return &refusal{code: "model_not_found", param: "model",
		cause: fault.New(http.StatusNotFound, "there is no model %q", plain.Cut(name, 200)).Fix("see GET /v1/models")}
}

// withAliases lists each alias as a copy of its model, for apps that offer only what is listed.
func withAliases(path string, list []byte, aliases map[string]string) []byte {
	entriesField, nameFields, suffix := "data", []string{"id"}, ""
	if path == tagsPath {
		entriesField, nameFields, suffix = "models", []string{"name", "model"}, latestTag
	}
	var whole fields
	var entries []fields
	if len(aliases) == 0 || (path != modelsPath && path != tagsPath) ||
		json.Unmarshal(list, &whole) != nil || json.Unmarshal(whole[entriesField], &entries) != nil {
		return list
	}
	byName := map[string]fields{}
	for _, entry := range entries {
		var name string
		_ = json.Unmarshal(entry[nameFields[0]], &name)
		byName[modelid.Key(name)] = entry
	}
	for _, alias := range slices.Sorted(maps.Keys(aliases)) {
		entry := maps.Clone(byName[modelid.Key(aliases[alias])])
		if entry == nil || byName[modelid.Key(alias)] != nil {
			continue
		}
		for _, field := range nameFields {
			entry[field] = jsonLine(alias + suffix)
		}
		entries = append(entries, entry)
	}
	whole[entriesField] = jsonLine(entries)
	return jsonLine(whole)
}

func readList[T any](body io.Reader) ([]T, error) {
	var list struct {
		Data []T `json:"data"`
	}
	err := json.NewDecoder(io.LimitReader(body, maxModelList)).Decode(&list)
	return list.Data, err
}
