package hub

import (
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"path/filepath"
	"sync"
	"time"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

const indexFresh = 5 * time.Minute

// entry is a package in the index. Its fields are the hub's, and pass through unread.
type entry map[string]json.RawMessage

// field is the zero value if the entry has none of that name and type.
func field[T any](e entry, name string) (value T) {
	_ = json.Unmarshal(e[name], &value)
	return value
}

// index is the hub's list of packages.
type index struct {
	generatedAt string
	entries     []entry
}

func parseIndex(text []byte) (index, error) {
	var top entry
	_ = json.Unmarshal(text, &top)
	listed := field[[]json.RawMessage](top, "agents")
	if listed == nil {
		return index{}, errors.New(`it is not an object with a list of "agents"`)
	}
	parsed := index{generatedAt: field[string](top, "generated_at")}
	for _, raw := range listed {
		if e := (entry{}); json.Unmarshal(raw, &e) == nil && field[string](e, "id") != "" {
			parsed.entries = append(parsed.entries, e)
		}
	}
	return parsed, nil
}

// recentIndex keeps the last index for indexFresh, and then lets go of its memory.
type recentIndex struct {
	mu     sync.Mutex
	from   server
	index  *index
	expiry *time.Timer
}

func (r *recentIndex) get(from server) *index {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.from != from {
		return nil
	}
	return r.index
}

func (r *recentIndex) put(from server, fetched *index) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.expiry != nil {
		r.expiry.Stop()
	}
	r.from, r.index = from, fetched
	if fetched != nil {
		r.expiry = time.AfterFunc(indexFresh, func() { r.put(server{}, nil) })
	}
}

// cachePath is the copy of the index that GAIA's tools keep too.
func (in *Installer) cachePath() string {
	return filepath.Join(in.options.Paths.State, "catalog-cache.json")
}

func (in *Installer) cachedIndex() (index, error) {
	text, err := textfile.Read(in.cachePath())
	if err != nil {
		return index{}, err
	}
	return parseIndex(text)
}

// index returns the hub's index, and where it came from.
func (in *Installer) index(ctx context.Context, s server, refresh bool) (found index, source string, err error) {
	if recent := in.recent.get(s); recent != nil && !refresh {
		return *recent, "memory", nil
	}
	text, err := s.document(ctx, "index.json")
	if ctx.Err() != nil {
		return found, "", context.Cause(ctx)
	}
	if err == nil && !json.Valid(text) {
		err = errors.New("what came from " + s.String() + " is not JSON") // such as a network's sign-in page
	}
	if err != nil {
		if cached, cacheErr := in.cachedIndex(); cacheErr == nil {
			return cached, "cache", nil
		}
		return found, "", fault.New(http.StatusServiceUnavailable, "the hub is unreachable, and no copy of its catalog is kept: %w", err).
			Fix(unreachableFix).OfKind(client.KindUnreachable)
	}
	found, err = parseIndex(text)
	if err != nil {
		return found, "", fault.New(http.StatusServiceUnavailable, "the catalog of the hub at %s is malformed: %w", s, err).Fix("try again later")
	}
	in.recent.put(s, &found)
	if err := safefile.Write(in.cachePath(), text); err != nil {
		in.options.Events.Warn("hub.warning", "", "the catalog will not be there offline: %v", err)
	}
	return found, "network", nil
}
