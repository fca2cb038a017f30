package integration

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestLemonadeCommands(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	testkit.Contains(t, s.must("lemonade", "status"), "not installed", "gaiad init")
	testkit.Contains(t, s.must("lemonade", "stop"), "not running")
	testkit.Contains(t, s.must("lemonade", "unload"), "No model is loaded")
	testkit.Equal(t, "a home was created", testkit.Exists(s.paths.Root), false)
	for _, flag := range []string{"--port=0", "--port=65536", "--timeout=0", "--timeout=NaN", "--timeout=x"} {
		s.fails(2, []string{"lemonade", "start", flag})
	}
	s.fails(1, []string{"lemonade", "start", "--no-install"}, "not installed", "gaiad init")
	s.must("stop")

	server, port := s.installLemonade("11.8.1"), strconv.Itoa(quietPort(t, 22000))
	started := s.run("lemonade", "embedded", "start", "--port", port)
	testkit.Contains(t, started.stdout, "Lemonade 11.8.1 started", "http://localhost:"+port+"/api/v1", "lemond.log", "env.")
	s.fails(1, []string{"lemonade", "start", "--port", "1025"}, "running on port "+port, "gaiad lemonade stop")

	server.load("tiny-a")
	server.call("POST", "/install", `{"recipe":"llamacpp","backend":"cpu"}`).want(200)
	testkit.Eventually(t, "the stop is planned", func() bool { return s.lemonadeStatus().Use.StopInSeconds != nil })
	testkit.Contains(t, s.must("lemonade", "status"), "running, version 11.8.1", port, "tiny-a", "it stops in 1", "llamacpp:cpu")
	s.call("POST", clientsRoute, `{"kind":"cli","name":"my\u001b[2Japp","pids":[`+strconv.Itoa(os.Getpid())+`]}`).want(200)
	testkit.Contains(t, s.must("lemonade", "embedded", "status"), "Held by    my[2Japp")

	s.installLemonade(pinnedLemonade)
	again := s.run("lemonade", "start")
	testkit.Contains(t, again.stdout, "11.8.1 is already running")
	testkit.Contains(t, again.stderr, "2026.44.1, which gaiad pins, takes over once", "gaiad lemonade stop")
	testkit.Contains(t, s.must("lemonade", "status"), "2026.44.1, which gaiad pins, takes over once", "gaiad lemonade stop")
	testkit.Contains(t, s.must("lemonade", "unload"), "Unloaded tiny-a")
	testkit.Contains(t, s.must("lemonade", "embedded", "stop"), "Lemonade stopped")
	testkit.Equal(t, "state", parse[client.LemonadeStatus](t, s.must("lemonade", "status", "--json")).Embedded.State, "stopped")
	testkit.Contains(t, s.must("lemonade", "start"), "Lemonade 2026.44.1 started")

	server.beginAnswer()
	s.fails(1, []string{"lemonade", "unload"}, "busy with a request to tiny-a")
	testkit.Contains(t, s.must("lemonade", "status"), "tiny-a (busy)")
}

func TestLemonadeCommandsWorkWithNoDaemon(t *testing.T) {
	t.Parallel()
	for _, stop := range [][]string{{"stop"}, {"lemonade", "stop"}} {
		s, server := runningLemonade(t, script.Behaviour{})
		process := s.process(server.state().PID)
		server.load("tiny-a")
		s.kill(s.record().PID)
		testkit.Contains(t, s.must("lemonade", "status"), "running, version", "tiny-a", "gaiad is not running")
		testkit.Contains(t, s.must("lemonade", "unload"), "Unloaded tiny-a")
		s.must(stop...)
		testkit.Equal(t, "Lemonade is alive", process.Alive(), false)
		testkit.Equal(t, "the dead daemon was replaced", strings.Count(s.log(), "daemon.started") > 1, false)
		testkit.Equal(t, "state.json is left", testkit.Exists(s.lemonadeFile("state.json")), false)
	}
}

func TestLemonadeStartCommandDownloadsNothingForAnExternalServer(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	url := s.externalLemonade("").endpoint().BaseURL
	s.setenv("LEMONADE_BASE_URL="+url, "GAIA_LEMONADE_RELEASE_URL="+url)
	s.fails(1, []string{"lemonade", "start"}, "external one at "+url)
	testkit.Contains(t, s.must("lemonade", "status"), url, "leaves alone")
	testkit.Equal(t, "Lemonade's folder exists", testkit.Exists(s.paths.Lemonade), false)
}

func TestLemonadeStartCommandInstallsFirst(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	mirror := s.mirror([]byte("not the pinned release"))
	s.fails(1, []string{"lemonade", "start", "--no-install"}, "not installed")
	testkit.Equal(t, "downloads with --no-install", len(mirror.seen()), 0)
	s.fails(1, []string{"lemonade", "start"}, "SHA-256")
	testkit.Equal(t, "it tried to download", len(mirror.seen()) > 0, true)
}
