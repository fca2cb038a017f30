package sink

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"gaiad/internal/testkit"
)

const token = "123:SECRET"

func mustNew(t *testing.T, name, userHome string) Sink {
	t.Helper()
	sink, err := New(name, map[string]string{"to": "42", "token": token}, userHome)
	testkit.Check(t, err)
	return sink
}

func TestFileAppendsWithOneNewline(t *testing.T) {
	dir := t.TempDir()
	sink := mustNew(t, "file:~/new/out.txt", dir)
	testkit.Check(t, sink.Check())
	left, _ := os.ReadDir(dir)
	testkit.Equal(t, "files that the check left", len(left), 0)
	for _, text := range []string{"one", "twö\n\n"} {
		testkit.Check(t, sink.Deliver(t.Context(), &Message{Text: text}))
	}
	testkit.Equal(t, "the file", testkit.ReadFile(t, filepath.Join(dir, "new", "out.txt")), "one\ntwö\n")
	testkit.ErrorContains(t, mustNew(t, "file:new/out.txt/below", dir).Check(), "cannot write")
}

func TestANotificationsTextIsNeverPartOfAScript(t *testing.T) {
	const title, text = `-e "title`, `"; $(reboot) ' & do shell script "x"`
	args, env := notifier("windows", title, text)
	testkit.Equal(t, "PowerShell's script", args[len(args)-1], powerShellScript)
	testkit.Equal(t, "its variables", slices.Equal(env, []string{"GAIAD_TITLE=" + title, "GAIAD_TEXT=" + text}), true)
	args, _ = notifier("darwin", title, text)
	testkit.Equal(t, "osascript's arguments", slices.Equal(args[1:], []string{"-e", appleScript, "gaiad", title, text}), true)
	args, _ = notifier("linux", title, "<b>\\n\x00")
	testkit.Equal(t, "notify-send's arguments", slices.Equal(args[1:], []string{"--", title, `&lt;b&gt;\\n`}), true)
}

func TestTelegramSplitsWaitsAndResumes(t *testing.T) {
	waits := map[int]int{2: 1, 4: 600} // by request
	var arrivals []time.Time
	var got testkit.Buffer
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var body map[string]string
		_ = json.NewDecoder(r.Body).Decode(&body)
		testkit.Equal(t, "the path and chat", r.URL.Path+" "+body["chat_id"], "/bot"+token+"/sendMessage 42")
		arrivals = append(arrivals, time.Now())
		if wait := waits[len(arrivals)]; wait > 0 {
			w.WriteHeader(429)
			fmt.Fprintf(w, `{"ok": false, "description": "slow down on %s", "parameters": {"retry_after": %d}}`, r.URL.Path, wait)
		} else {
			fmt.Fprint(&got, body["text"])
		}
	}))
	t.Setenv(urlVariable, server.URL)
	sink, message := mustNew(t, "telegram", ""), &Message{Text: strings.Repeat("tea 🍵\n", 1500)}
	testkit.ErrorContains(t, sink.Deliver(t.Context(), message), "429", "slow down on /bot[hidden]/")
	testkit.Equal(t, "the wait", message.Wait, 10*time.Minute)
	testkit.Check(t, sink.Deliver(t.Context(), message))
	server.Close()
	testkit.Equal(t, "each part arrived once", got.String() == message.Text, true)
	testkit.Equal(t, "it waited as asked", arrivals[2].Sub(arrivals[1]) >= time.Second, true)

	err := sink.Deliver(t.Context(), &Message{Text: "x"})
	testkit.ErrorContains(t, err, "cannot reach Telegram")
	testkit.Equal(t, "the error has the token", strings.Contains(err.Error(), "SECRET"), false)
}

func TestTelegramNeedsEncryptionOrLoopback(t *testing.T) {
	for _, base := range []string{"http://example.invalid", "ftp://127.0.0.1", "nonsense"} {
		t.Setenv(urlVariable, base)
		_, err := newTelegram(map[string]string{"to": "42", "token": token}) // which connects to nothing
		testkit.ErrorContains(t, err, urlVariable)
	}
}

func FuzzSplit(f *testing.F) {
	f.Add("🍵", uint16(5000))
	f.Add("a word\n", uint16(2000))
	f.Fuzz(func(t *testing.T, unit string, times uint16) {
		text := strings.Repeat(strings.ToValidUTF8(unit, ""), int(times)%(1+40000/(1+len(unit))))
		parts := split(text)
		for _, part := range parts {
			if len(utf16.Encode([]rune(part))) > maxMessage || strings.TrimSpace(part) == "" || part != strings.ToValidUTF8(part, "") {
				t.Fatalf("Telegram would refuse %q", part)
			}
		}
		squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
		testkit.Equal(t, "nothing is lost", squeeze(strings.Join(parts, "")) == squeeze(text), true)
	})
}
