package models

import (
	"context"
	"encoding/json"
	"maps"
	"net/http"
	"slices"
	"strings"
	"sync"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/statefile"
	"gaiad/lemonade"
)

const (
	// ModelList is the name under which Lists has the downloaded models.
	ModelList = "/v1/models"

	maxLists     = 256         // most of which describe one model
	refreshLimit = time.Second // by which a stop of Lemonade may be delayed
)

var listsFile = statefile.File[savedLists]{Name: "gaiad-openai-lists.json", Format: 1}

type savedLists struct {
	Format int               `json:"format"`
	Lists  map[string]string `json:"lists"` // by path; for one model's description, by path, a space and its name
}

// Lists are what GAIA's own Lemonade last listed, so that nobody has to start it to see them.
type Lists struct {
	Paths home.Paths

	mu    sync.Mutex        // guards lists and the file
	lists map[string]string // nil until the file has been read
}

func (l *Lists) loadLocked() {
	if l.lists == nil {
		saved, _ := listsFile.Load(l.Paths) // without it, the next listing starts Lemonade
		l.lists = map[string]string{}
		maps.Copy(l.lists, saved.Lists)
	}
}

// Recall returns a list as Lemonade sent it.
func (l *Lists) Recall(name string) (list []byte, known bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loadLocked()
	text, known := l.lists[name]
	return []byte(text), known
}

// Remember writes to the disk only if the list has changed.
func (l *Lists) Remember(name string, list []byte) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.loadLocked()
	if l.lists[name] == string(list) || !json.Valid(list) {
		return
	}
	if len(l.lists) >= maxLists {
		maps.DeleteFunc(l.lists, func(name, _ string) bool { return strings.Contains(name, " ") })
	}
	l.lists[name] = string(list)
	_ = listsFile.Save(l.Paths, savedLists{listsFile.Format, l.lists}) // memory serves until a restart
}

// models is nil if Lemonade has never listed them.
func (l *Lists) models() []modelserver.Model {
	var list struct {
		Data []modelserver.Model `json:"data"`
	}
	text, _ := l.Recall(ModelList)
	_ = json.Unmarshal(text, &list) // keep whichever fields fit
	return list.Data
}

// Remembers reports whether a name is an alias, or a model that GAIA's own Lemonade last listed. It asks no server.
func Remembers(paths home.Paths, name string) bool {
	prefs, _ := LoadPrefs(paths) // whoever uses the model meets any fault
	listed := (&Lists{Paths: paths}).models()
	return prefs.Resolve(name) != name || slices.ContainsFunc(listed, func(model modelserver.Model) bool { return model.Is(name) })
}

// refresh asks GAIA's own Lemonade for its models.
func (l *Lists) refresh(ctx context.Context, server modelserver.Endpoint, limit time.Duration) error {
	var list json.RawMessage
	err := server.Within(ctx, limit, http.MethodGet, "/models", &list)
	if err == nil {
		l.Remember(ModelList, list)
	}
	return err
}

// RefreshList is called when GAIA's own Lemonade has started, when its models have changed, and before it stops.
func (m *Manager) RefreshList(ctx context.Context) {
	if server, stopped := lemonade.Own(m.Paths); stopped == nil {
		_ = m.Lists.refresh(ctx, server, refreshLimit) // the last list stands
	}
}
