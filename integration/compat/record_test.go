//go:build manual

package compat

import (
	"archive/zip"
	"bytes"
	"flag"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
)

var (
	releaseName = flag.String("release", "", "the name of the release to record")
	checkout    = flag.String("checkout", "", "its checkout, in which `make build` has run")
)

// TestRecord adds a release to testdata. A recording is never changed afterwards.
//
//	go test -tags manual ./integration/compat -run Record -release NAME -checkout DIR
func TestRecord(t *testing.T) {
	if *releaseName == "" {
		t.Skip("give -release and -checkout")
	}
	harness.OlderRelease = true
	folder := filepath.Join("testdata", *releaseName)
	newScratch := func() *harness.Scratch {
		s := harness.NewServiceScratch(t)
		s.Program = filepath.Join(*checkout, "bin", "gaiad")
		return s
	}
	save := func(name string, lines []string) {
		slices.Sort(lines)
		testkit.WriteFile(t, filepath.Join(folder, name), strings.Join(slices.Compact(lines), "\n")+"\n")
	}
	for name, list := range surfaces {
		save(name, list(newScratch(), *checkout))
	}

	writer := newScratch()
	fillHome(writer)
	testkit.WriteFile(t, filepath.Join(folder, "home.zip"), packHome(writer))
	reader := newScratch()
	openHome(reader, folder)
	reader.Must("ask", "--agent", "own", "hello")
	reader.Must("openai", "enable")
	testkit.WriteFile(t, filepath.Join(folder, "custody.jsonl"), reader.Must("custody", "export"))
	save("json.txt", readings(reader))
}

// fillHome has the release write every kind of file that it keeps.
func fillHome(s *harness.Scratch) {
	servicePath := s.Getenv("PATH")
	s.Setenv("PATH=" + os.Getenv("PATH")) // to find Python
	venv := s.HomeVenv()
	s.Setenv("PATH=" + servicePath)
	program := filepath.Join(s.Dir, "bin", "gaiad")
	s.Install(s.Program, program)
	s.Program = program
	s.Install(harness.Standin(s.T, "agent"), filepath.Join(s.Dir, "bin", "agent"))
	s.InstallLemonade(harness.PinnedLemonade)
	hub := s.Hub()
	gaia := s.InstallAgent("gaia")

	for _, version := range []string{"1.0.0", "1.1.0"} {
		hub.List("email", version, "", hub.File("email", version, "email-agent-"+harness.HubPlatform, []byte("#!/bin/sh\n# "+version+"\n")))
		s.Must("hub", "install", "email", "--trust")
	}
	depositor := gaia.Depositor()
	for _, row := range [][2]string{
		{"/memory", `{"item": "likes tea, and Zoë's café"}`}, {"/sessions", `{"session_id": "chat"}`},
		{"/sessions/chat/messages", `{"role": "user", "content": "more tea"}`},
		{"/rag/chunks", `{"chunks": ["tea is brewed"], "source": "book.txt"}`}, {"/audit", `{"action_id": "a1", "action": "send", "summary": "sent tea"}`},
	} {
		depositor.Call("POST", row[0], row[1]).Want(200)
	}
	s.Must(harness.ScheduleArgs("tea")...)
	s.Must("schedule", "add", "--name", "once", "--at", "2099-01-01T09:00:00Z", "--prompt", "hello", "--agent", "assistant")
	s.Must("schedule", "run", "tea")
	s.Must("schedule", "pause", "once")
	s.Must("models", "load", "tiny-a", "--keep")
	s.Must("agents", "add", "own", "--env", "NOTE=kept", "--", filepath.Join(s.Dir, "bin", "agent"))
	s.Must("config", "set", "max_agents", "5")
	testkit.WriteFile(s.T, filepath.Join(s.Paths.User, "key.txt"), s.Must("openai", "key", "create", "editor"))
	chooseModels(s)
	s.Must("shim", "install", "--python", venv.Python)
	s.Must("service", "install")
	leaveNotes(s)
}

// chooseModels also has an app list them, which the port remembers.
func chooseModels(s *harness.Scratch) {
	s.Must("models", "alias", "small", "tiny-b")
	s.Must("models", "set", "tiny-b", "--ctx-size", "4096", "--idle", "5m")
	s.Must("openai", "default", "tiny-b")
	app := s.EnableOpenAI()
	app.Get("/v1/models").Want(200)
	app.Get("/api/tags").Want(200)
	s.Must("openai", "disable")
	s.Must("config", "unset", "openai_port") // it may be taken when the home is opened
}

// leaveNotes ends the daemon as a restart does, and has config.json lose its external server as GAIA 0.23 makes it.
func leaveNotes(s *harness.Scratch) {
	s.Must("start-agent", "own")
	daemon := s.Process(s.Record().PID)
	s.Call("POST", "/host/v1/handover", "").Want(200)
	testkit.Eventually(s.T, "the daemon has exited", func() bool { return !daemon.Alive() })
	s.Must("lemonade", "stop")
	s.Must("config", "set", "lemonade_base_url", lostServer)
	s.Must("config", "set", "lemonade_mode", "external")
	testkit.WriteFile(s.T, s.Paths.Config, "{}\n")
}

// leftOut are programs, logs, locks and the Python environment, but for its shim.
var leftOut = regexp.MustCompile(`\.(log|lock)$|/lemonade/(dist|run|cache)/|/agents/gaia/|/venv/|^\.config/`)

func packHome(s *harness.Scratch) string {
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	testkit.Check(s.T, fs.WalkDir(os.DirFS(s.Paths.User), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || !entry.Type().IsRegular() || (leftOut.MatchString(name) && !strings.HasSuffix(name, "gaiad-shim.pth")) {
			return err
		}
		info, err := entry.Info()
		testkit.Check(s.T, err)
		header := &zip.FileHeader{Name: name, Method: zip.Deflate}
		header.SetMode(info.Mode())
		file, err := archive.CreateHeader(header)
		testkit.Check(s.T, err)
		content := testkit.ReadFile(s.T, filepath.Join(s.Paths.User, name))
		if !strings.Contains(content, "\x00") {
			content = strings.ReplaceAll(content, s.Dir, scratchMark)
		}
		_, err = file.Write([]byte(content))
		return err
	}))
	testkit.Check(s.T, archive.Close())
	return packed.String()
}
