package gateway

import (
	"cmp"
	"io"
	"log"
	"net/http"
	"net/http/httputil"
)

const deletePath, pullPath = apiPrefix + "/delete", apiPrefix + "/pull"

// manage passes on a request for one of Lemonade's own routes, which take no turn.
func (x *exchange) manage() error {
	if x.request.Method == http.MethodPost && x.target.path == deletePath {
		return x.remove()
	}
	server, err := x.gateway.Models.Wake(x.waiting)
	if err != nil {
		return err
	}
	proxy := httputil.ReverseProxy{
		Transport: server, FlushInterval: -1, ErrorLog: log.New(io.Discard, "", 0),
		Rewrite: func(request *httputil.ProxyRequest) {
			ours := requestTo(x.waiting, server, request.In.Method, x.target.path)
			ours.URL.RawQuery = request.In.URL.RawQuery
			request.Out.URL, request.Out.Host = ours.URL, ""
			request.Out.Header.Del("Accept-Encoding")
			request.Out.Header.Del("Authorization")
		},
		ErrorHandler: func(_ http.ResponseWriter, _ *http.Request, cause error) { err = gone(server, "did not answer", cause) },
	}
	proxy.ServeHTTP(x.reply.writer, x.request.WithContext(x.waiting))
	if x.target.path == pullPath {
		x.gateway.Models.Changed()
	}
	return err
}

// remove is Lemonade's delete, done by the owner of models so that no alias or default is left naming it.
func (x *exchange) remove() error {
	if err := x.receive(); err != nil {
		return err
	}
	name := cmp.Or(x.upload.scanned.Value("model_name"), x.upload.model)
	model, err := x.gateway.Models.Remove(x.waiting, name, x.caller.Name+" asked for that")
	if err != nil {
		return err
	}
	return x.sendJSON(map[string]string{"status": "success", "message": "Deleted model: " + model.ID})
}
