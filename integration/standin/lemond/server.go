package main

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/safefile"
	"gaiad/internal/secret"
	"gaiad/internal/textfile"
)

// object is a JSON object. The stand-in spells its replies out, so that they owe nothing to gaiad's types.
type object = map[string]any

type server struct {
	custom atomic.Pointer[[]customModel] // nil until they are read again

	cache     string
	config    string
	born      time.Time
	closing   chan struct{}
	closePort func()

	plainRequests, chats, finished atomic.Int64

	loading sync.Mutex // one load at a time, which inference waits for
	gate    sync.Mutex // held while a model is stopped, which health waits for

	mu        sync.Mutex // guards the rest, and each model's fields
	models    []*model   // most recently used last
	jobs      []object
	cloudKeys map[string]string
}

func newServer(cache string) *server {
	s := &server{cache: cache, born: time.Now(), closing: make(chan struct{}), cloudKeys: map[string]string{}}
	s.closePort = sync.OnceFunc(func() { close(s.closing) })
	return s
}

func (s *server) behaviour() (b script.Behaviour) {
	_ = textfile.ReadJSON(filepath.Join(s.cache, script.BehaviourFile), &b)
	if b.Models == nil {
		b.Models = script.DefaultModels()
	}
	if b.Reply == nil {
		b.Reply = script.DefaultReply()
	}
	if b.Backends == nil {
		b.Backends = script.DefaultBackends()
	}
	return b
}

func (s *server) held(step script.Step) bool { return slices.Contains(s.behaviour().Hold, step) }

// hold waits while the test holds step, and reports false if gone closes first.
func (s *server) hold(gone <-chan struct{}, step script.Step) bool {
	for s.held(step) {
		select {
		case <-gone:
			return false
		case <-time.After(poll):
		}
	}
	return true
}

const poll = 20 * time.Millisecond

// pause takes as long as the real server does, or a hundredth of that.
func (s *server) pause(length time.Duration) {
	if !s.behaviour().RealPauses {
		length /= 100
	}
	time.Sleep(length)
}

func (s *server) record(what, body string) { s.write(script.Entry{What: what, Body: body}) }

func (s *server) write(entry script.Entry) {
	entry.PID = os.Getpid()
	if log, err := os.OpenFile(filepath.Join(s.cache, script.RecordFile), os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o600); err == nil {
		_ = json.NewEncoder(log).Encode(entry)
		_ = log.Close()
	}
}

func (s *server) count(what string) int {
	log, _ := os.ReadFile(filepath.Join(s.cache, script.RecordFile))
	return bytes.Count(log, []byte(`"What":"`+what+`"`))
}

func (s *server) save(name string, value any) {
	_ = safefile.WriteJSON(filepath.Join(s.cache, name), value)
}

// call is one request, with its body read.
type call struct {
	http.ResponseWriter
	request *http.Request
	body    []byte
}

func (s *server) routes() map[string]func(call) {
	return map[string]func(call){
		"GET /live":                        s.live,
		"POST /internal/shutdown":          s.shutdown,
		"GET /v1/health":                   s.health,
		"GET /v1/stats":                    s.stats,
		"GET /v1/system-info":              s.systemInfo,
		"GET /v1/models":                   s.listModels,
		"GET /v1/models/{id}":              s.showModel,
		"POST /v1/models/{id}/options":     s.changeOptions,
		"GET /v1/models/{id}/files":        s.listFiles,
		"POST /v1/models/register":         s.register,
		"POST /internal/set":               s.setStore,
		"GET /v1/registry/search":          s.searchRegistry,
		"GET /v1/pull/variants":            s.listVariants,
		"POST /v1/delete":                  s.deleteModel,
		"POST /v1/load":                    s.load,
		"POST /v1/unload":                  s.unload,
		"POST /v1/chat/completions":        s.chat,
		"POST /v1/embeddings":              s.embeddings,
		"POST /v1/completions":             s.chat,
		"POST /v1/responses":               s.responses,
		"POST /v1/tokenize":                s.tokenize,
		"POST /v1/messages":                s.messages,
		"POST /api/chat":                   s.ollama(ollamaCall.generate),
		"POST /api/generate":               s.ollama(ollamaCall.generate),
		"POST /api/embed":                  s.ollama(ollamaCall.embed),
		"POST /api/embeddings":             s.ollama(ollamaCall.embedOne),
		"POST /api/show":                   s.ollama(ollamaCall.show),
		"GET /api/tags":                    s.ollamaTags,
		"GET /api/ps":                      s.ollamaPs,
		"GET /api/version":                 s.ollamaVersion,
		"POST /v1/pull":                    s.pull,
		"GET /v1/downloads":                s.downloads,
		"POST /v1/install":                 s.install,
		"POST /v1/cloud/auth":              s.addCloudKey,
		"DELETE /v1/cloud/auth/{provider}": s.dropCloudKey,
	}
}

type streamedKey struct{}

// httpServer closes a connection once it has carried a stream, though the stream's headers say keep-alive.
func (s *server) httpServer() *http.Server {
	var streamed sync.Map // net.Conn to *atomic.Bool
	return &http.Server{
		Handler: s.handler(),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			mark, _ := streamed.LoadOrStore(conn, new(atomic.Bool))
			return context.WithValue(ctx, streamedKey{}, mark)
		},
		ConnState: func(conn net.Conn, state http.ConnState) {
			if mark, known := streamed.Load(conn); known && state == http.StateIdle && mark.(*atomic.Bool).Load() {
				_ = conn.Close()
			}
			if state == http.StateClosed {
				streamed.Delete(conn)
			}
		},
	}
}

var apiPrefix = regexp.MustCompile(`^(/api)?/v[01]/`)

func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	for pattern, handle := range s.routes() {
		method, path, _ := strings.Cut(pattern, " ")
		mux.HandleFunc(path, func(w http.ResponseWriter, r *http.Request) {
			c := w.(call)
			c.request = r
			if r.Method != method {
				c.refuse(http.StatusMethodNotAllowed, "Method Not Allowed. Use "+method+" for this endpoint")
				return
			}
			handle(c)
		})
	}
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		c, asked := call{w, r, body}, r.URL.Path
		s.write(script.Entry{What: r.Method + " " + apiPrefix.ReplaceAllString(asked, "/"), Body: string(body), Key: secret.Bearer(r)})
		r.URL.Path, r.URL.RawPath = apiPrefix.ReplaceAllString(asked, "/v1/"), ""
		if !admit(c) {
			return
		}
		if _, pattern := mux.Handler(r); pattern == "" || (pattern == "/v1/messages" && asked != pattern) {
			c.reply(http.StatusNotFound, object{"error": object{
				"message": "The requested endpoint does not exist", "path": asked, "type": "not_found",
			}})
			return
		}
		mux.ServeHTTP(c, r)
	})
}

func admit(c call) bool {
	key, token := os.Getenv("LEMONADE_API_KEY"), secret.Bearer(c.request)
	admin := cmp.Or(os.Getenv("LEMONADE_ADMIN_API_KEY"), key)
	origin, err := url.Parse(cmp.Or(c.request.Header.Get("Origin"), "http://localhost"))
	switch path := c.request.URL.Path; {
	case err != nil || !loopback.IsHost(origin.Host):
		c.refuse(http.StatusForbidden, "Origin not allowed")
	case strings.HasPrefix(path, "/internal/") && admin != "" && token != admin:
		c.refuse(http.StatusUnauthorized, "Invalid or missing admin API key")
	case path != "/live" && key != "" && token != key && token != admin:
		c.refuse(http.StatusUnauthorized, "Invalid or missing API key")
	default:
		return true
	}
	return false
}

func (c call) gone() <-chan struct{} { return c.request.Context().Done() }

func (c call) decode(value any) bool {
	err := json.Unmarshal(c.body, value)
	if err != nil {
		c.refuse(http.StatusBadRequest, "Invalid JSON in request body: "+err.Error())
	}
	return err == nil
}

func (c call) reply(status int, body any) {
	encoded, _ := json.Marshal(body)
	c.Header().Set("Content-Type", "application/json")
	c.Header().Set("Content-Length", fmt.Sprint(len(encoded)))
	c.WriteHeader(status)
	c.sendLast(string(encoded))
}

func (c call) refuse(status int, message string) { c.reply(status, object{"error": message}) }

// event sends one server-sent event, named unless name is empty.
func (c call) event(name string, data object) {
	if name != "" {
		name = "event: " + name + "\n"
	}
	c.send(name + dataEvent(data))
}

func dataEvent(data object) string { return "data: " + jsonLine(data) + "\n" }

const doneEvent = "data: [DONE]\n\n"

// send writes a piece of a stream, after which the connection will close.
func (c call) send(text string) {
	c.request.Context().Value(streamedKey{}).(*atomic.Bool).Store(true)
	c.sendLast(text)
	c.flush()
}

func (c call) flush() { c.ResponseWriter.(http.Flusher).Flush() }

// sendLast leaves the flush to the handler's return, so that a caller who has the end of a short reply
// finds its seat free and its model idle.
func (c call) sendLast(text string) {
	if c.Header().Get("Content-Type") == "" {
		c.Header().Set("Content-Type", "text/event-stream")
		c.Header().Set("Connection", "keep-alive")
	}
	_, _ = io.WriteString(c, text)
}
