package lemonade

import (
	"os"
	"strconv"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func TestLemonadeCommands(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.Contains(t, s.Must("lemonade", "status"), "not installed", "gaiad init")
	testkit.Contains(t, s.Must("lemonade", "stop"), "not running")
	testkit.Contains(t, s.Must("lemonade", "unload"), "No model is loaded")
	testkit.Equal(t, "a home was created", testkit.Exists(s.Paths.Root), false)
	for _, flag := range []string{"--port=0", "--port=65536", "--timeout=0", "--timeout=NaN", "--timeout=x"} {
		s.Fails(2, []string{"lemonade", "start", flag})
	}
	s.Fails(1, []string{"lemonade", "start", "--no-install"}, "not installed", "gaiad init")
	s.Must("stop")

	server, port := s.InstallLemonade("11.8.1"), strconv.Itoa(quietPort(t, 22000))
	started := s.Run("lemonade", "embedded", "start", "--port", port)
	testkit.Contains(t, started.Stdout, "Lemonade 11.8.1 started", "http://localhost:"+port+"/api/v1", "lemond.log", "env.")
	s.Fails(1, []string{"lemonade", "start", "--port", "1025"}, "running on port "+port, "gaiad lemonade stop")

	server.Load("tiny-a")
	server.Call("POST", "/install", `{"recipe":"llamacpp","backend":"cpu"}`).Want(200)
	testkit.Eventually(t, "the stop is planned", func() bool { return s.LemonadeStatus().Use.StopInSeconds != nil })
	testkit.Contains(t, s.Must("lemonade", "status"), "running, version 11.8.1", port, "tiny-a", "it stops in 1", "llamacpp:cpu")
	s.Call("POST", harness.ClientsRoute, `{"kind":"cli","name":"my\u001b[2Japp","pids":[`+strconv.Itoa(os.Getpid())+`]}`).Want(200)
	testkit.Contains(t, s.Must("lemonade", "embedded", "status"), "Held by    my[2Japp")

	s.InstallLemonade(harness.PinnedLemonade)
	again := s.Run("lemonade", "start")
	testkit.Contains(t, again.Stdout, "11.8.1 is already running")
	testkit.Contains(t, again.Stderr, "2026.44.1, which gaiad pins, takes over once", "gaiad lemonade stop")
	testkit.Contains(t, s.Must("lemonade", "status"), "2026.44.1, which gaiad pins, takes over once", "gaiad lemonade stop")
	testkit.Contains(t, s.Must("lemonade", "unload"), "Unloaded tiny-a")
	testkit.Contains(t, s.Must("lemonade", "embedded", "stop"), "Lemonade stopped")
	testkit.Equal(t, "state", harness.Parse[client.LemonadeStatus](t, s.Must("lemonade", "status", "--json")).Embedded.State, "stopped")
	testkit.Contains(t, s.Must("lemonade", "start"), "Lemonade 2026.44.1 started")

	server.BeginAnswer()
	s.Fails(1, []string{"lemonade", "unload"}, "busy with a request to tiny-a")
	testkit.Contains(t, s.Must("lemonade", "status"), "tiny-a (busy)")
}

func TestLemonadeCommandsWorkWithNoDaemon(t *testing.T) {
	t.Parallel()
	for _, stop := range [][]string{{"stop"}, {"lemonade", "stop"}} {
		s, server := harness.RunningLemonade(t, script.Behaviour{})
		process := s.Process(server.State().PID)
		server.Load("tiny-a")
		s.Kill(s.Record().PID)
		testkit.Contains(t, s.Must("lemonade", "status"), "running, version", "tiny-a", "gaiad is not running")
		testkit.Contains(t, s.Must("lemonade", "unload"), "Unloaded tiny-a")
		s.Must(stop...)
		testkit.Equal(t, "Lemonade is alive", process.Alive(), false)
		testkit.Equal(t, "the dead daemon was replaced", strings.Count(s.Log(), "daemon.started") > 1, false)
		testkit.Equal(t, "state.json is left", testkit.Exists(lemonadeFile(s, "state.json")), false)
	}
}

func TestLemonadeStartCommandDownloadsNothingForAnExternalServer(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	url := s.ExternalLemonade("").Endpoint().BaseURL
	s.Setenv("LEMONADE_BASE_URL="+url, "GAIA_LEMONADE_RELEASE_URL="+url)
	s.Fails(1, []string{"lemonade", "start"}, "external one at "+url)
	testkit.Contains(t, s.Must("lemonade", "status"), url, "leaves alone")
	testkit.Equal(t, "Lemonade's folder exists", testkit.Exists(s.Paths.Lemonade), false)
}

func TestLemonadeStartCommandInstallsFirst(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	mirror := s.Mirror([]byte("not the pinned release"))
	s.Fails(1, []string{"lemonade", "start", "--no-install"}, "not installed")
	testkit.Equal(t, "downloads with --no-install", len(mirror.Seen()), 0)
	s.Fails(1, []string{"lemonade", "start"}, "SHA-256")
	testkit.Equal(t, "it tried to download", len(mirror.Seen()) > 0, true)
}
