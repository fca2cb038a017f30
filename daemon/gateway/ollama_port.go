package gateway

import (
	"cmp"
	"io"
	"net/http"
	"path"
	"sync/atomic"

	"gaiad/client"
	"gaiad/daemon/models"
	"gaiad/internal/fault"
	"gaiad/internal/loopback"
	"gaiad/internal/settings"
)

const closeOllama = "gaiad openai enable --ollama=false"

// ollamaPort stands in for Ollama on its own port, for the apps that take only an address.
type ollamaPort struct {
	gateway *Gateway
	applied atomic.Pointer[ollamaState] // nil while it is turned off

	ownPort // Port.mu guards it
}

type ollamaState struct {
	port    int
	problem error // why it is closed
}

// follow opens the port, moves it, or with 0 closes it.
func (o *ollamaPort) follow(port int) error {
	journal := o.gateway.Events
	if applied := o.applied.Load(); applied != nil && applied.port == port && applied.problem == nil {
		return nil
	}
	if o.close() {
		journal.Info("ollama.closed", "", "gaiad no longer stands in for Ollama")
	}
	if port == 0 {
		o.applied.Store(nil)
		return nil
	}
	err := o.open(port, o, journal)
	if err != nil {
		err = fault.New(http.StatusConflict, "cannot stand in for Ollama: %w", err).
			Fix("quit Ollama and turn off its start at login, then run `gaiad openai enable --ollama`")
	} else {
		journal.Info("ollama.listening", "", "standing in for Ollama at %s", loopback.URL(port))
	}
	o.applied.Store(&ollamaState{port, err})
	return err
}

// ollamaPortOf is 0 unless the settings ask for it.
func ollamaPortOf(saved settings.Settings) int {
	if saved.OpenAIEnabled && saved.OllamaEnabled {
		return saved.OllamaPort
	}
	return 0
}

// state gives the address while the port is open, and why it is not as the settings ask.
func (o *ollamaPort) state(saved settings.Settings) (address string, problem error) {
	applied := cmp.Or(o.applied.Load(), &ollamaState{})
	if applied.port != 0 && applied.problem == nil {
		address = loopback.URL(applied.port)
	}
	if applied.port != ollamaPortOf(saved) {
		return address, fault.Errorf("ollama_enabled or ollama_port has changed since gaiad started").
			Fix("run `gaiad openai enable` to apply that")
	}
	return address, applied.problem
}

func (o *ollamaPort) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if err := admitOwn(w, r, closeOllama); err != nil {
		ollama.writeError(w, err)
		return
	}
	if isGreeting(r) {
		greet(w)
		return
	}
	program := cmp.Or(proofOf(r).program(), "an app")
	o.gateway.Serve(w, r, Caller{
		Holder: "ollama:" + program, Run: "ollama:" + program, Name: program, Priority: client.Interactive,
		Allowed: models.Everything, Fallback: models.PortDefault, TakesForOllama: true,
	})
}

// isGreeting reports the request by which Ollama's clients see that it runs.
func isGreeting(r *http.Request) bool {
	return path.Clean("/"+r.URL.Path) == "/" && (r.Method == http.MethodGet || r.Method == http.MethodHead)
}

// greet has the words that some of them look for.
func greet(w http.ResponseWriter) { _, _ = io.WriteString(w, "Ollama is running") }
