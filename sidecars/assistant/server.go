// Package assistant is gaiad's built-in agent: a chat agent with no tools. It runs as a process
// of its own, supervised like any other sidecar, and reaches the model through the daemon's gateway.
package assistant

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strconv"
	"strings"

	"gaiad/internal/build"
	"gaiad/internal/fault"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/modelserver"
	"gaiad/internal/proc"
	"gaiad/internal/secret"
)

// contractVersion is the newest that the assistant serves in full: 2.12 brings kept sessions.
const contractVersion = "2.6"

const prefix = "/v1/assistant"

type assistant struct {
	paths   home.Paths
	token   string
	gateway modelserver.Endpoint
	runs    runs

	// answerFn produces a run's answer. It is a field so that the stream's timers can be tested without a model.
	answerFn func(context.Context, query, *stream) error
}

// Serve runs the agent on a loopback port until ctx ends or its daemon has gone.
func Serve(ctx context.Context, port int) error {
	paths, err := home.Resolve()
	if err != nil {
		return err
	}
	token, err := readToken("GAIA_ASSISTANT_SIDECAR_TOKEN")
	if err != nil {
		return err
	}
	listener, err := loopback.Listen(port)
	if err != nil {
		return err
	}
	a := &assistant{paths: paths, token: token}
	a.gateway = modelserver.Endpoint{BaseURL: os.Getenv("GAIAD_MODEL_URL"), Key: os.Getenv("GAIAD_MODEL_KEY")}
	a.answerFn = a.answer
	server := loopback.NewServer(a.handler())
	go func() { _ = server.Serve(listener) }()
	fmt.Printf("assistant %s is serving on %s\n", build.Version, listener.Addr())

	daemonPID, _ := strconv.Atoi(os.Getenv("GAIA_DAEMON_PID"))
	if daemon, err := proc.Find(daemonPID); err == nil {
		_ = daemon.Wait(ctx)
	} else {
		<-ctx.Done()
	}
	return server.Close()
}

// readToken reads the file that <variable>_FILE names, or else the variable itself.
func readToken(variable string) (string, error) {
	path := os.Getenv(variable + "_FILE")
	if path == "" {
		return os.Getenv(variable), nil
	}
	content, err := os.ReadFile(path)
	if token := strings.TrimSpace(string(content)); err == nil && token != "" {
		return token, nil
	}
	return "", errors.Join(fmt.Errorf("%s_FILE names no file with a token", variable), err)
}

func (a *assistant) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("GET /health", fixed(map[string]string{"status": "ok", "service": "gaia-agent-assistant"}))
	mux.Handle("GET /version", fixed(map[string]string{"apiVersion": contractVersion, "agentVersion": build.Version}))
	mux.Handle("GET "+prefix+"/version",
		fixed(map[string]string{"apiVersion": contractVersion, "version": build.Version, "agent": "assistant"}))
	mux.Handle("GET "+prefix+"/init", a.private(a.readiness))
	mux.Handle("POST "+prefix+"/query", a.private(a.query))
	mux.Handle("POST "+prefix+"/query/{run}/cancel", a.private(a.cancel))
	mux.Handle("POST "+prefix+"/query/{run}/respond", a.private(a.respond))
	mux.Handle("/", a.private(func(http.ResponseWriter, *http.Request) error { return fault.New(http.StatusNotFound, "Not Found") }))

	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if err := loopback.Check(r); err != nil {
			fault.Write(w, err)
			return
		}
		mux.ServeHTTP(w, r)
	})
}

// private wraps a route that needs the launch token. Started by hand with none, the agent asks for none.
func (a *assistant) private(handle func(http.ResponseWriter, *http.Request) error) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if a.token != "" && !secret.Equal(secret.Bearer(r), a.token) {
			fault.Write(w, fault.New(http.StatusUnauthorized, "Missing or invalid sidecar token").Fix("call through the daemon's relay"))
			return
		}
		err := handle(w, r)
		if invalid, ok := errors.AsType[*invalidField](err); ok {
			writeJSON(w, http.StatusUnprocessableEntity, map[string][]*invalidField{"detail": {invalid}})
		} else if err != nil {
			fault.Write(w, err)
		}
	}
}

func fixed(reply map[string]string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { writeJSON(w, http.StatusOK, reply) }
}

func writeJSON(w http.ResponseWriter, status int, reply any) {
	w.Header().Set("Content-Type", "application/json")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(reply)
}
