package integration

import (
	"context"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// realReply differs from the stand-in's own answer, so that it can only have come from the model.
var realReply = []string{"Real", " weights", " say", " hello", "!"}

func llamaServer(t testing.TB) string {
	return needTool(t, "llama-server", "install llama.cpp, for instance from conda-forge, to test against a real model server")
}

func (s *scratch) writeModel(name string, model gguf.Model) string {
	s.t.Helper()
	path := filepath.Join(s.dir, name+".gguf")
	testkit.Check(s.t, model.Write(path))
	return path
}

// runLlamaServer serves a model file on loopback, and returns its base URL.
func (s *scratch) runLlamaServer(file string, flags ...string) string {
	s.t.Helper()
	port, err := loopback.FreePort()
	testkit.Check(s.t, err)
	args := []string{"-m", file, "--host", loopback.Host, "--port", strconv.Itoa(port), "--ctx-size", "4096", "--threads", "1", "--jinja"}
	server := s.begin(s.commandOf(llamaServer(s.t), append(args, flags...)...))
	testkit.Eventually(s.t, "llama-server has loaded its model", func() bool {
		if !server.process.Alive() {
			s.t.Fatalf("llama-server exited:\n%s", &server.stderr)
		}
		return loopback.Expect200(context.Background(), time.Second, http.MethodGet, loopback.URL(port)+"/health", "") == nil
	})
	return loopback.URL(port) + "/v1"
}

func TestAskFromAColdHomeThroughARealModelServer(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.setenv("LEMONADE_BASE_URL=" + s.runLlamaServer(s.writeModel("tiny", gguf.Model{Reply: realReply})))
	testkit.Equal(t, "the answer", s.must("ask", "Say hello"), strings.Join(realReply, "")+"\n")

	queue := s.call(http.MethodGet, "/host/v1/models/queue", "").want(200).wantFields("active", "null")
	testkit.Contains(t, queue.field("loaded_model"), "tiny") // the answer went through the broker
	s.fails(1, []string{"ask", strings.Repeat("long ", 2000)}, "context size")
}

func TestAskFromAColdHomeThroughLemonadeAndARealModel(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	model := script.Model{ID: "tiny", Labels: []string{"chat"}, Downloaded: true, File: s.writeModel("tiny", gguf.Model{Reply: realReply})}
	s.installLemonade(pinnedLemonade).set(script.Behaviour{LlamaServer: llamaServer(t), Models: []script.Model{model}})
	testkit.Equal(t, "the answer", s.must("ask", "Say hello"), strings.Join(realReply, "")+"\n")

	if len(s.processes()) < 4 {
		t.Errorf("want the daemon, the agent, lemond and llama-server, found %v", s.processes())
	}
	s.must("stop")
	testkit.Equal(t, "processes after the stop", len(s.processes()), 0)
}
