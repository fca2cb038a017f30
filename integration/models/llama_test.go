package models

import (
	"context"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// realReply differs from the stand-in's own answer, so that it can only have come from the model.
var realReply = []string{"Real", " weights", " say", " hello", "!"}

func llamaServer(t testing.TB) string {
	return harness.NeedTool(t, "llama-server", "install llama.cpp, for instance from conda-forge, to test against a real model server")
}

func writeModel(s *harness.Scratch, name string, model gguf.Model) string {
	s.T.Helper()
	path := filepath.Join(s.Dir, name+".gguf")
	testkit.Check(s.T, model.Write(path))
	return path
}

// runLlamaServer serves a model file on loopback, and returns its base URL.
func runLlamaServer(s *harness.Scratch, file string, flags ...string) string {
	s.T.Helper()
	port, err := loopback.FreePort()
	testkit.Check(s.T, err)
	args := []string{"-m", file, "--host", loopback.Host, "--port", strconv.Itoa(port), "--ctx-size", "4096", "--threads", "1", "--jinja"}
	server := s.Begin(s.CommandOf(llamaServer(s.T), append(args, flags...)...))
	testkit.Eventually(s.T, "llama-server has loaded its model", func() bool {
		if !server.Process.Alive() {
			s.T.Fatalf("llama-server exited:\n%s", &server.Stderr)
		}
		return loopback.Expect200(context.Background(), time.Second, http.MethodGet, loopback.URL(port)+"/health", "") == nil
	})
	return loopback.URL(port) + "/v1"
}

func TestAskFromAColdHomeThroughARealModelServer(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.Setenv("LEMONADE_BASE_URL=" + runLlamaServer(s, writeModel(s, "tiny", gguf.Model{Reply: realReply})))
	testkit.Equal(t, "the answer", s.Must("ask", "Say hello"), strings.Join(realReply, "")+"\n")

	testkit.Contains(t, *s.AwaitSlotQueue("", 0).LoadedModel, "tiny") // the answer went through the broker
	s.Fails(1, []string{"ask", strings.Repeat("long ", 2000)}, "context size")
}

func TestAskFromAColdHomeThroughLemonadeAndARealModel(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	model := script.Model{ID: "tiny", Labels: []string{"chat"}, Downloaded: true, File: writeModel(s, "tiny", gguf.Model{Reply: realReply})}
	s.InstallLemonade(harness.PinnedLemonade).Set(script.Behaviour{LlamaServer: llamaServer(t), Models: []script.Model{model}})
	testkit.Equal(t, "the answer", s.Must("ask", "Say hello"), strings.Join(realReply, "")+"\n")

	if len(s.Processes()) < 4 {
		t.Errorf("want the daemon, the agent, lemond and llama-server, found %v", s.Processes())
	}
	s.Must("stop")
	testkit.Equal(t, "processes after the stop", len(s.Processes()), 0)
}
