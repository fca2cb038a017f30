package integration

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

	"gaiad/internal/loopback"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestOpenAIPortIsOffUntilEnabledAndThenSteady(t *testing.T) {
	t.Parallel()
	s := newScratch(t)
	s.installLemonade(pinnedLemonade)
	testkit.Contains(t, s.must("openai", "status"), "is off")
	testkit.Equal(t, "processes that status started", len(s.processes()), 0)
	s.start()
	testkit.Equal(t, "listening", s.openAIStatus().Listening, false)

	printed := s.must("openai", "enable")
	app := s.newOpenAIApp("editor")
	testkit.Contains(t, printed, app.url+"/v1")
	testkit.Equal(t, "the saved port", s.must("config", "get", "openai_port"), fmt.Sprintln(s.openAIStatus().Port))
	s.must("restart")
	app.chat().want(200, "Hello")
	s.must("stop")
	testkit.Contains(t, s.fails(1, []string{"openai", "status"}).stdout, "gaiad start")
	s.start()
	app.chat().want(200, "Hello")

	s.must("config", "set", "openai_enabled", "false")
	testkit.Contains(t, s.openAIStatus().Problem, "gaiad openai disable")
	s.must("openai", "disable")
	testkit.Equal(t, "the status of a call to the closed port", app.attempt(app.chatRequest("tiny-a", false)).status, 0)
	testkit.Equal(t, "the address when enabled again", s.must("openai", "enable"), printed)
}

func TestOpenAITakenPortIsReportedAndStopsNothing(t *testing.T) {
	s, _, app := openAIHome(t)
	taken, err := loopback.Listen(0)
	testkit.Check(t, err)
	defer taken.Close()
	port := strconv.Itoa(loopback.Port(taken))
	s.fails(1, []string{"openai", "enable", "--port", port}, port, "--port N")
	s.fails(2, []string{"openai", "enable", "--port", "70000"}, "65535")
	app.chat().want(200)
	testkit.Equal(t, "the problem after a refusal", s.openAIStatus().Problem, "")

	s.must("config", "set", "openai_port", port)
	s.must("restart")
	s.must("status")
	testkit.Contains(t, s.fails(1, []string{"openai", "status"}).stdout, "closed", port)
	testkit.Contains(t, s.log(), "openai.failed")
	testkit.Check(t, taken.Close())
	testkit.Contains(t, s.must("openai", "enable"), port)
}

func TestOpenAIKeysAreSecretAndOpenNothingElse(t *testing.T) {
	s, server, app := openAIHome(t)
	testkit.Equal(t, "stdout is the key alone", regexp.MustCompile(`^sk-gaiad-[\w-]{43}$`).MatchString(app.key), true)
	scraper := s.newOpenAIApp("scraper", "--metrics")
	app.chat().want(200)
	file := s.paths.InHost("gaiad-openai-keys.json")
	listed := s.must("openai", "key", "list")
	testkit.Contains(t, listed, "app      inference  interactive", "scraper  metrics")
	everything := testkit.ReadFile(t, file) + s.log() + listed + s.must("openai", "key", "list", "--json") + fmt.Sprint(server.seen("POST /chat/completions"))
	testkit.Equal(t, "the key was kept or passed on", strings.Contains(everything, app.key), false)
	private, err := safefile.IsPrivate(file)
	testkit.Check(t, err)
	testkit.Equal(t, "the file is private", private, true)

	for _, path := range []string{"/host/v1/status", "/host/v1/models/queue", "/host/v1/openai/keys", "/v1/assistant/health"} {
		send(t, newRequest(t, "GET", s.record().URL()+path, app.key, "")).want(401)
		app.get(path).want(404)
	}
	openAIApp{s, app.url, s.record().Token}.get("/v1/models").want(401)
	scraper.chat().want(403)
	app.get("/metrics").want(403)

	s.fails(1, []string{"openai", "key", "create", "app"}, "already")
	s.fails(1, []string{"openai", "key", "create", "a b"}, "letters")
	s.fails(2, []string{"openai", "key", "create", "x", "--priority", "urgent"}, "background")
	s.fails(1, []string{"openai", "key", "revoke", "../nobody"}, "key list")
	for _, bad := range [][2]string{
		{"openai/keys", `{"name":7}`}, {"openai/keys", `{"name":"x","scope":"all"}`}, {"openai/keys", `{"name":"x","priority":"top"}`},
		{"openai/enable", `{"port":-1}`}, {"models/load", `{}`}, {"models/load", `{"model":"tiny-a","ctx_size":-1}`}, {"models/unload", `{"model":[]}`},
	} {
		s.call("POST", "/host/v1/"+bad[0], bad[1]).want(422)
	}
}

func TestOpenAILargeUploadStaysOutOfMemory(t *testing.T) {
	t.Parallel()
	onlyOn(t, "it reads the peak memory from /proc", "linux")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		digest := sha256.New()
		_, _ = io.Copy(digest, r.Body)
		fmt.Fprintf(w, "%s %s %x", r.URL.Path, r.Header.Get("Content-Type"), digest.Sum(nil))
	}))
	defer server.Close()
	s := newScratchOf(t, releaseProgram(t))
	s.setenv("LEMONADE_BASE_URL=" + server.URL)
	app := s.enableOpenAI()

	digest := sha256.New()
	body, writer := io.Pipe()
	form := multipart.NewWriter(io.MultiWriter(digest, writer))
	go func() {
		file, _ := form.CreateFormFile("file", "talk.wav")
		_, _ = io.CopyN(file, rand.New(rand.NewSource(1)), 100<<20)
		_ = form.WriteField("model", "Whisper-Tiny")
		_ = writer.CloseWithError(form.Close())
	}()
	request := newRequest(t, "POST", app.url+"/v1/audio/transcriptions", app.key, "")
	request.Body, request.ContentLength = body, -1
	request.Header.Set("Content-Type", form.FormDataContentType())
	got := send(t, request).want(200).body
	testkit.Equal(t, "what the server got", got, fmt.Sprintf("/api/v1/audio/transcriptions %s %x", form.FormDataContentType(), digest.Sum(nil)))
	testkit.Equal(t, "the model queued for", *s.awaitSlotQueue("", 0).LoadedModel, "Whisper-Tiny")

	status := testkit.ReadFile(t, fmt.Sprintf("/proc/%d/status", s.record().PID))
	peak, _ := strconv.Atoi(regexp.MustCompile(`VmHWM:\s*(\d+)`).FindStringSubmatch(status)[1])
	if t.Logf("peak memory: %d KiB", peak); peak > 50<<10 {
		t.Error("that is over half of the upload")
	}
	left, _ := filepath.Glob(s.paths.InHost("gaiad-openai-upload*"))
	testkit.Equal(t, "files left", len(left), 0)
}
