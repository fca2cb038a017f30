// Package cache tests that each prompt is read once, on the real llama-server.
package cache

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"image"
	"image/png"
	"io/fs"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/internal/testkit"
	"gaiad/lemonade"
)

const (
	systemSize = 1300 // a little more than is worth keeping
	littleRead = 100
)

func newHome(t *testing.T) (*harness.Scratch, harness.OpenAIApp) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade).Set(s.RandomModels())
	s.Setenv("GAIA_CTX_SIZE=16384")
	return s, s.EnableOpenAI()
}

func system(seed int) string { return harness.Letters(uint64(seed), systemSize) }

func wantWarm(t *testing.T, when string, turn harness.Turn) {
	t.Helper()
	if turn.Read > littleRead {
		t.Errorf("%s: read %d tokens, and reused %d", when, turn.Read, turn.Reused)
	}
}

// promptFiles lists the files that hold a prompt. It leaves out the index, and the temporary file that is about to replace it.
func promptFiles(s *harness.Scratch) (files []string) {
	for _, folder := range []string{s.Paths.InHost("gaiad-prompts"), lemonade.SeatFolder(s.Paths)} {
		_ = filepath.WalkDir(folder, func(path string, entry fs.DirEntry, err error) error {
			if err == nil && !entry.IsDir() && !strings.Contains(entry.Name(), "index.json") {
				files = append(files, path)
			}
			return nil
		})
	}
	return files
}

func owners(s *harness.Scratch) string {
	var names []string
	for _, saved := range s.Cache().Saved {
		names = append(names, saved.Owner)
	}
	slices.Sort(names)
	return strings.Join(slices.Compact(names), " ")
}

func TestSeatsHoldFiveAppsWithSavingOff(t *testing.T) {
	s, first := newHome(t)
	s.Must("config", "set", "save_prompts", "false")
	talks := []*harness.Talk{first.NewTalk(gguf.SlidingWindow, system(0))}
	for i := 1; i < 5; i++ {
		talks = append(talks, s.NewOpenAIApp(fmt.Sprint("app", i)).NewTalk(gguf.SlidingWindow, system(i)))
	}
	batch := s.NewOpenAIApp("batch", "--priority", "background")
	for round := range 3 {
		for i, talk := range talks {
			if turn := talk.Say("more"); round > 0 {
				wantWarm(t, fmt.Sprint("app ", i, " in round ", round), turn)
			}
			talk.App.NewTalk(gguf.SlidingWindow, "Give it a title").Say("more")
		}
		batch.NewTalk(gguf.SlidingWindow, system(10+round)).Say("work")
		if round == 1 {
			s.Must("restart")
		}
	}
	testkit.Contains(t, s.Must("ps"), "TOKENS REUSED")
	s.Must("stop")
	testkit.Equal(t, "files", len(promptFiles(s)), 0)
}

func TestNoKeyGetsAnothersPrompt(t *testing.T) {
	s, victim := newHome(t)
	secret := victim.NewTalk(gguf.Dense, system(0))
	secret.Messages = append(secret.Messages, client.Message{Role: "user", Content: "secret"})
	for i := range 7 { // so that every seat that apps get passes to another key
		app := s.NewOpenAIApp(fmt.Sprint("guesser", i))
		secret.Send("")
		guess := *secret
		guess.App = app
		testkit.Equal(t, "reused by another key", guess.Send(fmt.Sprintf(`"id_slot":%d,"cache_prompt":true,`, i+1)).Reused, 0)
		if i == 0 {
			wantWarm(t, "its own prompt", guess.Send(""))
		}
	}
	prompt := `"<|im_start|>system\n` + system(0) + `"`
	for i, fields := range []string{
		`"prompt":` + prompt, `"prompt":[` + prompt + `],"id_slot":3,"id\u005fslot":3`, `"n":2,"prompt":` + prompt,
	} {
		secret.Send("")
		app := s.NewOpenAIApp(fmt.Sprint("completer", i))
		body := `{"model":"llama","max_tokens":1,` + fields + `}`
		harness.Send(t, harness.NewRequest(t, http.MethodPost, app.URL+"/v1/completions", app.Key, body)).Want(200, `"cache_n":0`)
	}

	secret.Send("")
	s.Must("openai", "key", "revoke", "app")
	secret.App = s.NewOpenAIApp("app")
	testkit.Equal(t, "reused by a new key of the same name", secret.Send("").Reused, 0)
}

func TestAPromptOutlastsItsModel(t *testing.T) {
	t.Parallel()
	for kind, mode := range map[gguf.Kind]client.SaveMode{gguf.Dense: "whole", gguf.SlidingWindow: "boundary", gguf.Hybrid: "boundary"} {
		t.Run(string(kind), func(t *testing.T) {
			if kind != gguf.Hybrid {
				testkit.Slow(t)
			}
			s, app := newHome(t)
			talk := app.NewTalk(kind, system(0))
			// Lemonade sorts these keys, and so changes the prompt.
			talk.Fields = `"tools":[{"type":"function","function":{"name":"read","parameters":{"type":"object","properties":{"b":{},"a":{}}}}}],`
			testkit.Equal(t, "reused at first", talk.Say(harness.Letters(1, 700)).Reused, 0)
			testkit.Equal(t, "the mode", s.AwaitProbe().Mode, mode)
			wantWarm(t, "after the probe", talk.Say("more"))

			other := gguf.Kinds[(slices.Index(gguf.Kinds, kind)+1)%len(gguf.Kinds)]
			app.NewTalk(other, "Be brief").Say("hello")
			wantWarm(t, "after another model", talk.Say("more"))
			s.Must("lemonade", "stop")
			talk.Messages = talk.Messages[:len(talk.Messages)-1]
			wantWarm(t, "the last question again, after a stop", talk.Send(""))
			s.Must("stop")
			s.Must("start")
			wantWarm(t, "a new conversation after the daemon's stop", talk.Afresh().Say("hello"))

			testkit.Contains(t, s.Must("cache"), "openai:app", "on disk", "in seat")
			testkit.Contains(t, s.Run("doctor").Stdout, "saving for "+string(kind)+" is "+string(mode))
			testkit.Contains(t, s.Must("cache", "clear"), "erased")
			s.Must("stop")
			testkit.Equal(t, "files after `cache clear`", len(promptFiles(s)), 0)
		})
	}
}

func TestAShortConversationOutlastsTheNextOne(t *testing.T) {
	testkit.Slow(t)
	s, app := newHome(t)
	first := app.NewTalk(gguf.Dense, system(0))
	first.Say(harness.Letters(1, 900))
	s.AwaitProbe()
	wantWarm(t, "the next one, which takes its seat", first.Afresh().Say("hello"))
	wantWarm(t, "back in the first", first.Say("more"))
}

// With b9222, going back to a checkpoint that was taken beside fewer seats aborts the server.
func TestASlidingWindowSurvivesGoingBackBesideOtherSeats(t *testing.T) {
	testkit.Slow(t)
	s, first := newHome(t)
	s.Must("config", "set", "save_prompts", "false")
	talks := []*harness.Talk{first.NewTalk(gguf.SlidingWindow, harness.Letters(0, 4700))} // which fills the ring of windows
	for i := 1; i < 4; i++ {
		talks = append(talks, s.NewOpenAIApp(fmt.Sprint("app", i)).NewTalk(gguf.SlidingWindow, harness.Letters(uint64(i), 2000)))
	}
	for round := range 3 {
		for _, talk := range talks {
			turn := talk.Say(harness.Letters(uint64(round), 70))
			talk.Messages[len(talk.Messages)-1].Content = "X" // as a template does that leaves out reasoning
			if round > 0 && turn.Read > 2*littleRead {
				t.Errorf("round %d: %+v", round, turn)
			}
		}
	}
	talks[0].Afresh().Say("hello")
	wantNoAbort(s)
}

// With b9222, a file holds every cell that the other seats left free when it was saved, and is refused if those are taken.
func TestASlidingWindowsBaseIsRestoredBesideOtherSeats(t *testing.T) {
	testkit.Slow(t)
	s, first := newHome(t)
	talks := []*harness.Talk{first.NewTalk(gguf.SlidingWindow, harness.Letters(0, 4700))} // which fills the ring of windows
	talks[0].Say(harness.Letters(9, 70))
	s.AwaitProbe()
	for i := 1; i < 4; i++ {
		talks = append(talks, s.NewOpenAIApp(fmt.Sprint("app", i)).NewTalk(gguf.SlidingWindow, harness.Letters(uint64(i), 2000)))
	}
	for _, talk := range talks {
		talk.Say(harness.Letters(10, 70))
	}
	for round := range 2 {
		talks[0].App.NewTalk(gguf.SlidingWindow, "Give it a title").Say("more")
		wantWarm(t, fmt.Sprint("a new conversation in round ", round), talks[0].Afresh().Say(fmt.Sprint(round, "hello")))
		for i, talk := range talks[1:] {
			wantWarm(t, fmt.Sprint("app ", i+1, " in round ", round), talk.Say("more"))
		}
	}
	wantNoAbort(s)
}

// With b9222, a hybrid model aborts at a prompt that is exactly what its seat holds.
func TestAHybridModelSurvivesThePromptThatItsSeatHolds(t *testing.T) {
	s, app := newHome(t)
	post := func(path, fields string) *http.Request {
		return harness.NewRequest(t, http.MethodPost, app.URL+path, app.Key, `{"model":"qwen35","temperature":0,`+fields+`}`)
	}
	long := `"messages":[{"role":"user","content":"` + system(0) + `"}]`
	for _, c := range []struct{ path, fields, again string }{
		{"/v1/chat/completions", long, `"cache_n":13`},
		{"/v1/chat/completions", `"messages":[{"role":"user","content":"hi"}]`, "timings"},
		{"/v1/completions", `"prompt":"` + system(1) + `"`, "timings"},
	} {
		harness.Send(t, post(c.path, c.fields+`,"max_tokens":1`)).Want(200)
		harness.Send(t, post(c.path, c.fields+`,"max_tokens":1`)).Want(200, c.again)
	}

	s.Must("models", "load", "qwen35", "--ctx-size", "2560") // in which two such answers do not fit, so that one yields and goes on
	ask := func(seed uint64) {
		fields := `"max_tokens":1800,"messages":[{"role":"user","content":"` + harness.Letters(seed, 100) + `"}]`
		harness.Send(t, post("/v1/chat/completions", fields)).Want(200, `"completion_tokens":1800`)
	}
	s.AskUntilOneYields(func() { ask(0) }, func() { ask(1) })
	wantNoAbort(s)
}

func wantNoAbort(s *harness.Scratch) {
	s.T.Helper()
	log := testkit.ReadFile(s.T, filepath.Join(s.Paths.Lemonade, "lemond.log"))
	testkit.Equal(s.T, "the model's deaths", strings.Count(log, "backend process exited"), 0)
}

// GAIA's default models are of these two kinds, and take images.
func TestAModelWithAProjectorHasSeatsAndNoSaving(t *testing.T) {
	t.Parallel()
	for _, kind := range []gguf.Kind{gguf.SlidingWindow, gguf.Hybrid} {
		t.Run(string(kind), func(t *testing.T) {
			testkit.Slow(t)
			s, app := newHome(t)
			projector := filepath.Join(s.Dir, "projector.gguf")
			testkit.Check(t, gguf.WriteProjector(projector))
			s.Setenv("LLAMA_ARG_MMPROJ=" + projector)
			s.Must("stop")
			s.Must("start")
			talks := []*harness.Talk{app.NewTalk(kind, system(0)), s.NewOpenAIApp("other").NewTalk(kind, system(1))}
			for _, talk := range talks {
				talk.Say("hello")
			}
			model := s.AwaitProbe()
			testkit.Equal(t, "the mode", model.Mode, client.SaveOff)
			testkit.Contains(t, model.Reason, "takes images")
			for _, talk := range talks {
				wantWarm(t, "the next turn", talk.Say("more"))
			}
			wantWarm(t, "a new conversation", talks[0].Afresh().Say("again"))

			var picture bytes.Buffer
			testkit.Check(t, png.Encode(&picture, image.NewGray(image.Rect(0, 0, 64, 64))))
			body := fmt.Sprintf(`{"model":%q,"stream":false,"options":{"num_predict":2},"system":%q,"prompt":"What is it?","images":[%q]}`,
				kind, system(2), base64.StdEncoding.EncodeToString(picture.Bytes()))
			for range 2 {
				harness.Send(t, harness.NewRequest(t, http.MethodPost, app.URL+"/api/generate", app.Key, body)).Want(200, `"eval_count":2`)
			}
			wantWarm(t, "after a picture", talks[1].Say("more"))
			wantNoAbort(s)
			s.Must("restart")
			// Each app's instructions are kept as tokens, to be read ahead.
			testkit.Equal(t, "files", len(promptFiles(s)), len(talks))
			for _, saved := range s.Cache().Saved {
				testkit.Equal(t, saved.Owner+" has only the tokens of its instructions", saved.Base && saved.Bytes < 8*int64(saved.Tokens), true)
			}
		})
	}
}

func TestAFirstPromptThatFillsTheContextOutlastsAnIdleStop(t *testing.T) {
	testkit.Slow(t)
	s, app := newHome(t)
	s.Must("config", "set", "lemonade_idle_timeout_minutes", "1")
	s.Must("models", "load", string(gguf.Hybrid), "--ctx-size", "2048") // which leaves the probe no room
	talk := app.NewTalk(gguf.Hybrid, system(0))
	talk.Say("hello")
	s.AwaitIdleStop()
	wantWarm(t, "after the stop", talk.Say("more"))
}
