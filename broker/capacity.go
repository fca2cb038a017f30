package broker

import (
	"math"
	"slices"

	"gaiad/internal/modelid"
	"gaiad/internal/modelserver"
)

// Unlimited is the number of seats of a server that does its own scheduling.
const Unlimited = math.MaxInt32

// Survey is what a model server can run at once. The zero value knows nothing, so that all work runs alone.
type Survey struct {
	Kinds  map[string]Kind // of the downloaded models, by modelid.Key
	Places map[string]int  // how many models each pool keeps loaded
	Loaded []Loaded        // least recently used first

	// Whole is set in place of the rest for a server that is no Lemonade. It stands for every model.
	Whole *Loaded
}

// Kind is what is known of a model whether or not it is loaded.
type Kind struct {
	Pool     string // the models that evict each other, as in llm or embedding; empty if unknown
	NPU      bool   // it also evicts the NPU's models of other pools
	LlamaCpp bool   // llama-server runs it, whose streams hold all that its plain replies do
}

// Loaded is a model in memory.
type Loaded struct {
	Name     string // as modelid.Key gives it
	Seats    int    // how many requests it answers at once
	Context  int    // the tokens that those share, or 0 if they share none
	Numbered bool   // the seats are llama-server's, which a request can ask for by number
	Pinned   bool   // the server never evicts it

	Backend modelserver.Endpoint // its llama-server, if that can be reached
	PID     int
	Busy    bool
	LastUse float64 // only compared
}

// Key is the same for names that use the same seats.
func (s Survey) Key(model string) string {
	if s.Whole != nil {
		return ""
	}
	return modelid.Key(model)
}

// Kind describes a model.
func (s Survey) Kind(model string) Kind {
	if s.Whole != nil {
		return Kind{Pool: "server", LlamaCpp: s.Whole.Numbered}
	}
	return s.Kinds[modelid.Key(model)]
}

// Find returns a model if it is loaded.
func (s Survey) Find(model string) (loaded Loaded, found bool) {
	if s.Whole != nil {
		return *s.Whole, true
	}
	name := modelid.Key(model)
	i := slices.IndexFunc(s.Loaded, func(m Loaded) bool { return m.Name == name })
	if i < 0 {
		return loaded, false
	}
	return s.Loaded[i], true
}

// Cancels reports whether hanging up ends a plain request. Lemonade runs one to its end.
func (s Survey) Cancels() bool { return s.Whole != nil }
