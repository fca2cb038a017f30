package models

import (
	"io"
	"net/http"
	"net/http/httptest"
	"testing"

	"gaiad/client"
	"gaiad/internal/modelserver"
	"gaiad/internal/testkit"
)

func TestVerifyFailsAnEmptyAnswer(t *testing.T) {
	bodies := map[string]string{"/images/generations": `{"data":[{"b64_json":"iVBORw0K"}]}`, "/embeddings": `{"data":[{"embedding":[]}]}`}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { _, _ = io.WriteString(w, bodies[r.URL.Path]) }))
	defer server.Close()
	endpoint := modelserver.Endpoint{BaseURL: server.URL, External: true}
	testkit.Check(t, tryJob(t.Context(), endpoint, client.ModelTest{Job: client.JobImage}))
	testkit.ErrorContains(t, tryJob(t.Context(), endpoint, client.ModelTest{Job: client.JobEmbedding}), "empty")
}
