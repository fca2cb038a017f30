package bench

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"testing"
	"time"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

// library is a home with many of everything, and the times of the work that has been done in it.
type library struct {
	*harness.Scratch
	names []string
	times map[string]samples
}

func (l *library) time(name string, work func()) {
	if l.times[name] == nil {
		l.names = append(l.names, name)
	}
	l.times[name] = append(l.times[name], timed(time.Millisecond, work))
}

func (l *library) command(name string, args ...string) { l.time(name, func() { l.Must(args...) }) }

// BenchmarkLibrary times the commands and routes whose work grows with the home: 50 linked models, 3 servers, 5 keys and
// 5 saved prompts, and then ten times that. With GAIAD_TEST_LEMOND=PATH it runs on that lemond.
func BenchmarkLibrary(b *testing.B) {
	usual, large := timeLibrary(b, 1), timeLibrary(b, 10)
	rows := [][]any{{"milliseconds", "usual", "ten times that"}}
	for _, name := range usual.names {
		rows = append(rows, []any{name, fmt.Sprintf("%.1f", usual.times[name].median()), fmt.Sprintf("%.1f", large.times[name].median())})
	}
	fmt.Println()
	printRows(rows...)
	testkit.Equal(b, "500 models are linked within 2 s", large.times["models link"].median() < 2000, true)
}

func timeLibrary(b *testing.B, scale int) *library {
	const model = "model-0"
	l := &library{Scratch: harness.NewScratchOf(b, harness.ReleaseProgram(b)), times: map[string]samples{}}
	l.InstallLemonadeWithLlamaServer()
	port, err := loopback.FreePort()
	testkit.Check(b, err)
	l.Must("config", "set", "ollama_port", strconv.Itoa(port))
	app, ollama := l.EnableOpenAI(), harness.OpenAIApp{S: l.Scratch, URL: loopback.URL(port)}
	l.Must("openai", "enable", "--ollama")
	l.Must("lemonade", "start")

	file, folder := filepath.Join(l.Dir, "model"), filepath.Join(l.Dir, "models")
	testkit.Check(b, gguf.Model{Reply: []string{"a"}}.Write(file))
	testkit.Check(b, os.Mkdir(folder, 0o700))
	for i := range 50 * scale {
		testkit.Check(b, os.Link(file, filepath.Join(folder, fmt.Sprintf("model-%d.gguf", i))))
	}
	l.time("models link", func() {
		testkit.Contains(b, l.Must("models", "link", folder), fmt.Sprintf("Linked %d models", 50*scale))
	})
	for i := range 3 * scale {
		l.command("servers add", "servers", "add", fmt.Sprint("lab", i), harness.NewCluster(b).URL)
	}
	for i := range 5 * scale {
		l.NewOpenAIApp(fmt.Sprint("app", i)).NewTalk(model, harness.Letters(uint64(i), 1500)).Say("hello")
		l.AwaitProbe()
	}
	l.Must("models", "unload")
	testkit.Equal(b, "the prompts were saved", len(l.Cache().Saved) >= 5*scale, true)

	counted := `{"model":"` + model + `","messages":[{"role":"user","content":` + prose(1, 2500*scale) + `}]}`
	for range 5 {
		l.command("models load", "models", "load", model)
		l.command("launch", "launch", "-m", model, "--", "true")
		l.command("openai setup", "openai", "setup", "zed", "-m", model)
		l.command("ask", "ask", "-m", model, "hello")
		l.command("models list", "models", "list")
		l.command("models show", "models", "show", model)
		l.command("models search", "models", "search", "model")
		l.command("servers list", "servers", "list")
		l.command("ps", "ps")
		l.command("cache", "cache")
		l.command("key allow", "openai", "key", "allow", "app", "cloud")
		l.command("key deny", "openai", "key", "deny", "app", "cloud")
		l.time("POST /models/test", func() { l.Call("POST", "/host/v1/models/test", `{"job":"chat","model":"`+model+`"}`).Want(200) })
		l.time("POST /models/pull, of one that is there", func() { l.Call("POST", "/host/v1/models/pull", `{"model":"`+model+`"}`).Want(200) })
		l.time("POST /cache/ahead", func() { l.Call("POST", "/host/v1/cache/ahead?owner=openai:app0", "").Want(200) })
		l.time("count_tokens", func() { app.Post("/v1/messages/count_tokens", counted).Want(200) })
		l.time("a chat on the port", func() { app.NewTalk(model, "Be brief.").Say("hello") })
		l.time("/api/tags", func() { ollama.Get("/api/tags").Want(200, model) })
		l.time("/api/show", func() { ollama.Post("/api/show", `{"model":"`+model+`"}`).Want(200) })
		l.time("/api/ps", func() { ollama.Get("/api/ps").Want(200, model) })
		l.command("pause", "pause")
		l.command("resume", "resume")
	}
	l.command("cache clear", "cache", "clear")
	l.command("servers rm", "servers", "rm", "lab0")
	l.Must("stop")
	return l
}
