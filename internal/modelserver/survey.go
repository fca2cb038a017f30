package modelserver

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"gaiad/internal/loopback"
	"gaiad/internal/slot"
)

const (
	propsLimit = 2 * time.Second
	// surveyMemory is how long the list of models, or the nature of a server that is no Lemonade, is taken to hold.
	surveyMemory = 10 * time.Second
)

// npuRecipes evict each other's models, whatever their types.
var npuRecipes = []string{"flm", "ryzenai-llm", "whispercpp"}

// poolsByLabel are Lemonade's types of model. A model with none of these labels is an llm.
var poolsByLabel = map[string]string{
	"embeddings": "embedding", "embedding": "embedding", "reranking": "reranking", "image": "image", "classification": "classification",
	"transcription": "transcription", "audio": "transcription", "tts": "tts", "speech": "tts",
}

// Surveyor asks one server what it can run at once, and remembers what seldom changes. It is for one goroutine.
type Surveyor struct {
	Server Endpoint

	asked    time.Time
	models   []Model
	whole    *slot.Loaded
	backends map[backend]slot.Loaded
}

// backend is the process of a loaded model.
type backend struct {
	PID int    `json:"pid"`
	URL string `json:"backend_url"`
}

// capacity is the part of Lemonade's health that a survey reads.
type capacity struct {
	Places map[string]int `json:"max_models"`
	Loaded []resident     `json:"all_models_loaded"`
}

type resident struct {
	backend
	Name    string  `json:"model_name"`
	Type    string  `json:"type"`
	Recipe  string  `json:"recipe"`
	Pinned  bool    `json:"pinned"`
	LastUse float64 `json:"last_use"`
	Options struct {
		ContextSize int `json:"ctx_size"`
	} `json:"recipe_options"`
}

// Survey blocks while Lemonade stops a model. seats is for an external server that does not report its own.
func (s *Surveyor) Survey(ctx context.Context, seats int) (slot.Survey, error) {
	recent := time.Since(s.asked) < surveyMemory
	if recent && s.whole != nil {
		return s.wholeServer(seats), nil
	}
	health, err := s.capacity(ctx)
	if err != nil {
		return slot.Survey{}, err
	}
	if health.Loaded == nil && s.Server.External {
		whole, _ := slotsOf(ctx, s.Server)
		s.whole, s.asked = &whole, time.Now()
		return s.wholeServer(seats), nil
	}
	if !recent {
		s.models, err = s.Server.Models(ctx)
		if err != nil {
			return slot.Survey{}, err
		}
		s.whole, s.asked = nil, time.Now()
	}
	return s.lemonade(ctx, health, seats), nil
}

// capacity is empty for a server that is no Lemonade.
func (s *Surveyor) capacity(ctx context.Context) (health capacity, err error) {
	var body json.RawMessage
	err = s.Server.Call(ctx, http.MethodGet, "/health", nil, &body)
	status := RefusalStatus(err)
	if errors.Is(err, ErrUnreachable) || ctx.Err() != nil || status == http.StatusUnauthorized || status >= http.StatusInternalServerError {
		return health, cmp.Or(err, ctx.Err())
	}
	_ = json.Unmarshal(body, &health) // keep whichever fields fit
	return health, nil
}

func (s *Surveyor) wholeServer(seats int) slot.Survey {
	whole := *s.whole
	whole.Seats = cmp.Or(whole.Seats, seats)
	return slot.Survey{Whole: &whole}
}

func (s *Surveyor) lemonade(ctx context.Context, health capacity, seats int) slot.Survey {
	survey := slot.Survey{Kinds: map[string]slot.Kind{}, Places: health.Places}
	for _, model := range s.models {
		survey.Kinds[slot.Name(model.ID)] = kindOf(poolOf(model), model.Recipe)
	}
	slices.SortStableFunc(health.Loaded, func(a, b resident) int { return cmp.Compare(a.LastUse, b.LastUse) })
	backends := map[backend]slot.Loaded{}
	for _, model := range health.Loaded {
		loaded, known := s.backends[model.backend]
		if !known {
			loaded, known = s.seatsOf(ctx, model)
		}
		if known {
			backends[model.backend] = loaded
		} else if s.Server.External {
			loaded.Seats, loaded.Context = seats, model.Options.ContextSize
		}
		loaded.Name, loaded.Pinned, loaded.Seats = slot.Name(model.Name), model.Pinned, max(loaded.Seats, 1)
		survey.Loaded = append(survey.Loaded, loaded)
		survey.Kinds[loaded.Name] = kindOf(model.Type, model.Recipe)
	}
	s.backends = backends
	return survey
}

func kindOf(pool, recipe string) slot.Kind {
	return slot.Kind{Pool: pool, NPU: slices.Contains(npuRecipes, recipe), LlamaCpp: recipe == "llamacpp"}
}

// poolOf is empty for a model that is not plainly of one type, such as a collection of several.
func poolOf(model Model) string {
	pool := ""
	for _, label := range model.Labels {
		named := poolsByLabel[label]
		if label == "chat" {
			return "llm"
		}
		pool = cmp.Or(pool, named)
	}
	if pool == "" && slices.Contains([]string{"llamacpp", "flm", "ryzenai-llm"}, model.Recipe) {
		return "llm"
	}
	return pool
}

// seatsOf asks a model's own llama-server. Its address is a loopback one, so it is of use only if Lemonade's is too.
func (s *Surveyor) seatsOf(ctx context.Context, model resident) (loaded slot.Loaded, known bool) {
	if model.Recipe != "llamacpp" || !onThisMachine(s.Server.BaseURL) || !onThisMachine(model.URL) {
		return loaded, false
	}
	loaded, known = slotsOf(ctx, Endpoint{BaseURL: model.URL})
	if loaded.Seats > 1 && loaded.Context*loaded.Seats <= model.Options.ContextSize {
		loaded.Context = 0 // each slot has a part of its own
	}
	return loaded, known
}

func onThisMachine(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && loopback.IsHost(parsed.Host)
}

// slotsOf reads the properties of a llama-server.
func slotsOf(ctx context.Context, server Endpoint) (loaded slot.Loaded, known bool) {
	var props struct {
		Slots    int `json:"total_slots"`
		Settings struct {
			Context int `json:"n_ctx"`
		} `json:"default_generation_settings"`
	}
	server.BaseURL = strings.TrimSuffix(strings.TrimSuffix(server.BaseURL, "/v1"), "/api")
	if server.Within(ctx, propsLimit, http.MethodGet, "/props", &props) != nil || props.Slots < 1 {
		return loaded, false
	}
	return slot.Loaded{Seats: props.Slots, Context: props.Settings.Context, Numbered: true}, true
}
