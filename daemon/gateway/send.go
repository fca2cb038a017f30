package gateway

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
	"net/url"
	"strings"

	"gaiad/broker"
	"gaiad/daemon/models"
	"gaiad/internal/modelserver"
)

// ask sends the request and passes the answer on. Lemonade finishes a load or a plain answer whether or
// not anyone still listens, so a holder of the slot waits for its reply even if the caller has left.
// A stream that has begun does stop when we hang up.
func (x *exchange) ask(server *models.Server, attempt broker.Attempt, assemble bool) error {
	ctx, hangUp := context.WithTimeoutCause(x.life, AnswerLimit, errTooSlow)
	defer hangUp()
	hangUpEarly := func() {
		if x.turn == nil || x.turn.Server().Cancels() {
			hangUp()
		}
	}
	defer context.AfterFunc(x.request.Context(), hangUpEarly)()
	defer attempt.OnInterrupt(hangUpEarly)()
	var rewritten []byte
	if x.target.dialect == openAI || x.target.dialect == builtIn || x.target.dialect == responses { // the others have no field for the seat
		rewritten = x.fields.rewritten(assemble, attempt.Seat)
	}
	request := x.outgoing(ctx, server, rewritten)
	response, err := modelserver.Transport.RoundTrip(request)
	if err != nil {
		return cmp.Or(context.Cause(ctx), gone(server, "did not answer", err))
	}
	defer response.Body.Close()
	defer context.AfterFunc(x.request.Context(), hangUp)()
	defer attempt.OnInterrupt(hangUp)()

	if x.caller.Ended != nil && x.target.purpose == generation {
		server.WatchOutcome(response, func(failure error) { x.caller.Ended(x.isStep(), failure) })
	}
	if response.StatusCode >= http.StatusMultipleChoices {
		return errorInReply(server, request, response)
	}
	if x.caller.Patient {
		response.Body = readAhead(response.Body)
	}
	if assemble && openAI.isStream(response) {
		err = x.passOnAssembled(server, response)
	} else {
		err = x.passOn(server, response, attempt)
	}
	if err != nil {
		return cmp.Or(context.Cause(ctx), err)
	}
	return nil
}

// outgoing sends the caller's own body unless rewritten is set.
func (x *exchange) outgoing(ctx context.Context, server *models.Server, rewritten []byte) *http.Request {
	out := requestTo(ctx, server, http.MethodPost, x.target.path)
	if x.target.dialect == anthropic {
		out.Header["Anthropic-Version"], out.Header["Anthropic-Beta"] = x.request.Header["Anthropic-Version"], x.request.Header["Anthropic-Beta"]
	}
	out.Header["Content-Type"] = []string{x.upload.contentType}
	out.Body, out.ContentLength = io.NopCloser(x.upload.reader()), x.upload.size
	if rewritten != nil {
		out.Body, out.ContentLength = io.NopCloser(bytes.NewReader(rewritten)), int64(len(rewritten))
	}
	return out
}

// requestTo carries none of a caller's headers: not its key, and not an Origin, which Lemonade would refuse.
func requestTo(ctx context.Context, server *models.Server, method, path string) *http.Request {
	request := &http.Request{Method: method, URL: addressOf(server, path), Header: http.Header{"User-Agent": {modelserver.UserAgent}}}
	if server.Key != "" {
		request.Header.Set("Authorization", "Bearer "+server.Key)
	}
	return request.WithContext(ctx)
}

// addressOf is where the server has one of our routes. Anthropic's and Ollama's lie outside its API prefix.
func addressOf(server *models.Server, path string) *url.URL {
	address, _ := url.Parse(server.BaseURL) // the settings have checked it
	root, isLemonade := strings.CutSuffix(strings.TrimSuffix(address.Path, apiPrefix), "/api")
	switch dialect := routes[path].dialect; {
	case dialect == anthropic, dialect == ollama:
		address.Path = root + path
	case isLlamaCpps(path) && !isLemonade:
		address.Path = root + strings.TrimPrefix(path, apiPrefix)
	default:
		address.Path += strings.TrimPrefix(path, apiPrefix)
	}
	return address
}

// readAhead reads a body to its end, and returns one that gives the same bytes and then the same error.
func readAhead(body io.Reader) io.ReadCloser {
	whole, err := io.ReadAll(io.LimitReader(body, maxAssembled))
	if err != nil {
		body = failedReader{err}
	}
	return io.NopCloser(io.MultiReader(bytes.NewReader(whole), body))
}

type failedReader struct{ err error }

func (r failedReader) Read([]byte) (int, error) { return 0, r.err }

// manage passes on a request for one of Lemonade's own routes, which take no turn.
func (x *exchange) manage() error {
	server, err := x.gateway.Models.Wake(x.waiting)
	if err != nil {
		return err
	}
	proxy := httputil.ReverseProxy{
		Transport: modelserver.Transport, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			ours := requestTo(x.waiting, server, request.In.Method, x.target.path)
			ours.URL.RawQuery = request.In.URL.RawQuery
			request.Out.URL, request.Out.Host = ours.URL, ""
			for _, name := range []string{"Accept-Encoding", "Authorization", "User-Agent"} {
				request.Out.Header[name] = ours.Header[name]
			}
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = gone(server, "did not answer", cause) },
	}
	proxy.ServeHTTP(x.reply.writer, x.request.WithContext(x.waiting))
	return err
}
