package setup

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/modelserver"
	"gaiad/internal/setupplan"
	"gaiad/internal/testkit"
)

func TestVerifyFailsAnEmptyAnswer(t *testing.T) {
	bodies := map[string]string{"/images/generations": `{"data":[{"b64_json":"iVBORw0K"}]}`, "/embeddings": `{"data":[{"embedding":[]}]}`}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, bodies[r.URL.Path]) }))
	defer server.Close()
	endpoint := modelserver.Endpoint{BaseURL: server.URL, External: true}
	testkit.Check(t, infer(t.Context(), home.Paths{}, endpoint, setupplan.Model{Job: setupplan.JobImage}))
	testkit.ErrorContains(t, infer(t.Context(), home.Paths{}, endpoint, setupplan.Model{Job: setupplan.JobEmbedding}), "empty")
}
