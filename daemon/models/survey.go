package models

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

	"gaiad/broker"
	"gaiad/internal/loopback"
	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
)

const (
	propsLimit = 2 * time.Second
	// surveyMemory is how long the nature of a server that is no Lemonade is taken to hold.
	surveyMemory = 10 * time.Second
)

// npuRecipes evict each other's models, whatever their types.
var npuRecipes = []string{"flm", "ryzenai-llm", "whispercpp"}

// poolsByLabel are Lemonade's types of model. A model with none of these labels is an llm.
var poolsByLabel = map[string]string{
	"embeddings": "embedding", "embedding": "embedding", "reranking": "reranking", "image": "image", "classification": "classification",
	"transcription": "transcription", "audio": "transcription", "tts": "tts", "speech": "tts",
}

// surveyLimit outlasts the stop of a few models, during which Lemonade answers nothing.
const surveyLimit = 15 * time.Second

// survey tells the broker what the server can run at once.
func (m *Manager) survey(ctx context.Context) broker.Survey { return m.surveyWith(ctx, &m.surveyor) }

// surveyWith starts nothing. A server that does not say what it can run gets one request at a time.
func (m *Manager) surveyWith(ctx context.Context, s *surveyor) broker.Survey {
	ctx, cancel := context.WithTimeout(ctx, surveyLimit)
	defer cancel()
	server, err := m.Locate()
	if err != nil {
		return broker.Survey{}
	}
	if s.server == nil || s.server.Endpoint != server.Endpoint {
		*s = surveyor{server: server}
	}
	if server.choice != nil { // the one whose list Prepare shares
		s.server = server
	}
	survey, _ := s.survey(ctx, cmp.Or(m.settingsOrDefaults().ServerParallel, broker.Unlimited))
	return survey
}

// surveyor asks one server what it can run at once, and remembers what seldom changes. It is for one goroutine.
type surveyor struct {
	server *Server

	asked    time.Time
	whole    *broker.Loaded
	backends map[backend]broker.Loaded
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
	Busy    bool    `json:"is_busy"`
	Streams bool    `json:"is_streaming"`
	LastUse float64 `json:"last_use"`
	Options struct {
		ContextSize int `json:"ctx_size"`
	} `json:"recipe_options"`
}

// survey blocks while Lemonade stops a model. seats is for an external server that does not report its own.
func (s *surveyor) survey(ctx context.Context, seats int) (broker.Survey, error) {
	if s.whole != nil && time.Since(s.asked) < surveyMemory {
		return s.wholeServer(seats), nil
	}
	health, err := s.capacity(ctx)
	if err != nil {
		return broker.Survey{}, err
	}
	if health.Loaded == nil && s.server.External {
		whole, _ := readProps(ctx, s.server.Endpoint)
		s.whole, s.asked = &whole, time.Now()
		return s.wholeServer(seats), nil
	}
	s.whole = nil
	return s.lemonade(ctx, health, seats), nil
}

// capacity is empty for a server that is no Lemonade.
func (s *surveyor) capacity(ctx context.Context) (health capacity, err error) {
	var body json.RawMessage
	err = s.server.Call(ctx, http.MethodGet, "/health", nil, &body)
	status := modelserver.RefusalStatus(err)
	if errors.Is(err, modelserver.ErrUnreachable) || ctx.Err() != nil ||
		status == http.StatusUnauthorized || status >= http.StatusInternalServerError {
		return health, cmp.Or(err, ctx.Err())
	}
	_ = json.Unmarshal(body, &health) // keep whichever fields fit
	return health, nil
}

func (s *surveyor) wholeServer(seats int) broker.Survey {
	whole := *s.whole
	whole.Seats = cmp.Or(whole.Seats, seats)
	return broker.Survey{Whole: &whole}
}

func (s *surveyor) lemonade(ctx context.Context, health capacity, seats int) broker.Survey {
	survey := broker.Survey{Kinds: map[string]broker.Kind{}, Places: health.Places}
	for pool, places := range survey.Places {
		if places < 0 {
			survey.Places[pool] = broker.Unlimited
		}
	}
	for _, model := range s.server.downloadedAtOnce(ctx) {
		survey.Kinds[modelid.Key(model.ID)] = kindOf(poolOf(model), model.Recipe)
	}
	slices.SortStableFunc(health.Loaded, func(a, b resident) int { return cmp.Compare(a.LastUse, b.LastUse) })
	backends := map[backend]broker.Loaded{}
	for _, model := range health.Loaded {
		loaded, known := s.backends[model.backend]
		if !known {
			loaded, known = s.seatsOf(ctx, model)
		}
		if known {
			backends[model.backend] = loaded
		} else if s.server.External {
			loaded.Seats, loaded.Context = seats, model.Options.ContextSize
		}
		loaded.Name, loaded.Pinned, loaded.Seats = modelid.Key(model.Name), model.Pinned, max(loaded.Seats, 1)
		loaded.PID, loaded.Busy, loaded.LastUse = model.PID, model.Busy || model.Streams, model.LastUse
		survey.Loaded = append(survey.Loaded, loaded)
		survey.Kinds[loaded.Name] = kindOf(model.Type, model.Recipe)
	}
	s.backends = backends
	return survey
}

func kindOf(pool, recipe string) broker.Kind {
	return broker.Kind{Pool: pool, NPU: slices.Contains(npuRecipes, recipe), LlamaCpp: recipe == "llamacpp"}
}

// poolOf is empty for a model that is not plainly of one type, such as a collection of several.
func poolOf(model modelserver.Model) string {
	if strings.HasPrefix(model.Recipe, "collection") {
		return ""
	}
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
func (s *surveyor) seatsOf(ctx context.Context, model resident) (loaded broker.Loaded, known bool) {
	if model.Recipe != "llamacpp" || !onThisMachine(s.server.BaseURL) || !onThisMachine(model.URL) {
		return loaded, false
	}
	loaded, known = readProps(ctx, modelserver.Endpoint{BaseURL: model.URL})
	if loaded.Seats > 1 && loaded.Context*loaded.Seats <= model.Options.ContextSize {
		loaded.Context = 0 // each seat has a part of its own
	}
	return loaded, known
}

func onThisMachine(address string) bool {
	parsed, err := url.Parse(address)
	return err == nil && loopback.IsHost(parsed.Host)
}

// readProps reads the properties of a llama-server.
func readProps(ctx context.Context, server modelserver.Endpoint) (loaded broker.Loaded, known bool) {
	server.BaseURL = strings.TrimSuffix(strings.TrimSuffix(server.BaseURL, "/v1"), "/api")
	props, known := server.Props(ctx)
	if !known {
		return loaded, false
	}
	return broker.Loaded{Seats: props.Seats, Context: props.Settings.Context, Numbered: true, Backend: server}, true
}

// CountTokens has a loaded model's llama-server count the prompt of a chat request. It fails for any other server.
func (m *Manager) CountTokens(ctx context.Context, model string, request []byte) (int, error) {
	loaded, _ := m.surveyWith(ctx, &surveyor{}).Find(model)
	if loaded.Backend.BaseURL == "" {
		return 0, errors.New("no llama-server runs that model")
	}
	tokens, err := loaded.Backend.ChatTokens(ctx, json.RawMessage(request))
	return len(tokens), err
}

// mayBeLoading is false only if GAIA's own Lemonade is known to be loading no model. Its health does not tell.
func (m *Manager) mayBeLoading(ctx context.Context, survey broker.Survey) bool {
	var loaded []int
	for _, model := range survey.Loaded {
		loaded = append(loaded, model.PID)
	}
	return m.usesExternal() || m.Lemonade.HasOtherChild(ctx, loaded)
}
