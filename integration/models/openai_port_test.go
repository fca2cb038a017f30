package models

import (
	"crypto/sha256"
	"fmt"
	"io"
	"math/rand"
	"mime/multipart"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestOpenAIPortIsOffUntilEnabledAndThenSteady(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	testkit.Contains(t, s.Must("openai", "status"), "is off")
	testkit.Equal(t, "processes that status started", len(s.Processes()), 0)
	s.Start()
	testkit.Equal(t, "listening", s.OpenAIStatus().Listening, false)

	printed := s.Must("openai", "enable")
	app := s.NewOpenAIApp("editor")
	testkit.Contains(t, printed, app.URL+"/v1")
	testkit.Equal(t, "the saved port", s.Must("config", "get", "openai_port"), fmt.Sprintln(s.OpenAIStatus().Port))
	s.Must("restart")
	app.Chat().Want(200, "Hello")
	s.Must("stop")
	testkit.Contains(t, s.Fails(1, []string{"openai", "status"}).Stdout, "gaiad start")
	s.Start()
	app.Chat().Want(200, "Hello")

	s.Must("config", "set", "openai_enabled", "false")
	testkit.Contains(t, s.OpenAIStatus().Problem, "gaiad openai disable")
	s.Must("openai", "disable")
	testkit.Equal(t, "the status of a call to the closed port", app.Attempt(app.ChatRequest("tiny-a", false)).Status, 0)
	testkit.Equal(t, "the address when enabled again", s.Must("openai", "enable"), printed)
}

func TestOpenAITakenPortIsReportedAndStopsNothing(t *testing.T) {
	s, _, app := harness.OpenAIHome(t)
	taken, err := loopback.Listen(0)
	testkit.Check(t, err)
	defer taken.Close()
	port := strconv.Itoa(loopback.Port(taken))
	s.Fails(1, []string{"openai", "enable", "--port", port}, port, "--port N")
	s.Fails(2, []string{"openai", "enable", "--port", "70000"}, "65535")
	app.Chat().Want(200)
	testkit.Equal(t, "the problem after a refusal", s.OpenAIStatus().Problem, "")

	s.Must("config", "set", "openai_port", port)
	s.Must("restart")
	s.Must("status")
	testkit.Contains(t, s.Fails(1, []string{"openai", "status"}).Stdout, "closed", port)
	s.AwaitLog("openai.failed")
	testkit.Check(t, taken.Close())
	testkit.Contains(t, s.Must("openai", "enable"), port)
}

func TestOpenAIKeysAreSecretAndOpenNothingElse(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	testkit.Equal(t, "stdout is the key alone", regexp.MustCompile(`^sk-gaiad-[\w-]{43}$`).MatchString(app.Key), true)
	scraper := s.NewOpenAIApp("scraper", "--metrics")
	app.Chat().Want(200)
	file := s.Paths.InHost("gaiad-openai-keys.json")
	listed := s.Must("openai", "key", "list")
	testkit.Contains(t, listed, "app      inference  interactive", "scraper  metrics")
	everything := testkit.ReadFile(t, file) + s.Log() + listed + s.Must("openai", "key", "list", "--json") + fmt.Sprint(server.Seen("POST /chat/completions"))
	testkit.Equal(t, "the key was kept or passed on", strings.Contains(everything, app.Key), false)
	private, err := safefile.IsPrivate(file)
	testkit.Check(t, err)
	testkit.Equal(t, "the file is private", private, true)

	for _, path := range []string{"/host/v1/status", "/host/v1/models/queue", "/host/v1/openai/keys", "/v1/assistant/health"} {
		harness.Send(t, harness.NewRequest(t, "GET", s.Record().URL()+path, app.Key, "")).Want(401)
		app.Get(path).Want(404)
	}
	harness.OpenAIApp{S: s, URL: app.URL, Key: s.Record().Token}.Get("/v1/models").Want(401)
	scraper.Chat().Want(403)
	app.Get("/metrics").Want(403)

	s.Fails(1, []string{"openai", "key", "create", "app"}, "already")
	s.Fails(1, []string{"openai", "key", "create", "a b"}, "letters")
	s.Fails(2, []string{"openai", "key", "create", "x", "--priority", "urgent"}, "background")
	s.Fails(1, []string{"openai", "key", "revoke", "../nobody"}, "key list")
	for _, bad := range [][2]string{
		{"openai/keys", `{"name":7}`}, {"openai/keys", `{"name":"x","scope":"all"}`}, {"openai/keys", `{"name":"x","priority":"top"}`},
		{"openai/enable", `{"port":-1}`}, {"models/load", `{}`}, {"models/load", `{"model":"tiny-a","ctx_size":-1}`}, {"models/unload", `{"model":[]}`},
	} {
		s.Call("POST", "/host/v1/"+bad[0], bad[1]).Want(422)
	}
}

func TestOpenAILargeUploadStaysOutOfMemory(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	harness.OnlyOn(t, "it reads the peak memory from /proc", "linux")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		digest := sha256.New()
		_, _ = io.Copy(digest, r.Body)
		fmt.Fprintf(w, "%s %s %x", r.URL.Path, r.Header.Get("Content-Type"), digest.Sum(nil))
	}))
	defer server.Close()
	s := harness.NewScratchOf(t, harness.ReleaseProgram(t))
	s.Setenv("LEMONADE_BASE_URL=" + server.URL)
	app := s.EnableOpenAI()

	digest := sha256.New()
	body, writer := io.Pipe()
	form := multipart.NewWriter(io.MultiWriter(digest, writer))
	go func() {
		file, _ := form.CreateFormFile("file", "talk.wav")
		_, _ = io.CopyN(file, rand.New(rand.NewSource(1)), 100<<20)
		_ = form.WriteField("model", "Whisper-Tiny")
		_ = writer.CloseWithError(form.Close())
	}()
	request := harness.NewRequest(t, "POST", app.URL+"/v1/audio/transcriptions", app.Key, "")
	request.Body, request.ContentLength = body, -1
	request.Header.Set("Content-Type", form.FormDataContentType())
	got := harness.Send(t, request).Want(200).Body
	testkit.Equal(t, "what the server got", got, fmt.Sprintf("/api/v1/audio/transcriptions %s %x", form.FormDataContentType(), digest.Sum(nil)))
	testkit.Equal(t, "the model queued for", *s.AwaitSlotQueue("", 0).LoadedModel, "Whisper-Tiny")

	status := testkit.ReadFile(t, fmt.Sprintf("/proc/%d/status", s.Record().PID))
	peak, _ := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1])
	t.Logf("peak memory: %d KiB", peak)
	if peak > 50<<10 {
		t.Error("that is over half of the upload")
	}
	left, _ := filepath.Glob(s.Paths.InHost("gaiad-openai-upload*"))
	testkit.Equal(t, "files left", len(left), 0)
}
