// Package machine tests that gaiad gives the machine back: in a pause, under memory pressure and on a low battery.
package machine

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/client"
	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func awaitLoaded(t *testing.T, server *harness.Lemond, count int) {
	t.Helper()
	testkit.Eventually(t, "the right number of models is loaded", func() bool { return len(server.Loaded()) == count })
}

func addSoon(s *harness.Scratch, name string, more ...string) {
	s.Must(append([]string{"schedule", "add", "--name", name, "--prompt", "Suggest a tea.", "--at", "+1s"}, more...)...)
}

func TestAPauseHoldsWorkAndLosesNone(t *testing.T) {
	s, server, app := harness.OpenAIHome(t)
	batch := s.NewOpenAIApp("batch", "--priority", "background")
	s.Must("models", "load", "tiny-a", "--keep")
	s.TakeLease("app", os.Getpid())
	server.Hold(script.Answer)
	answer := app.FirstToken()
	testkit.Contains(t, s.Must("pause"), "Paused until `gaiad resume`", "unloaded when that ends: tiny-a")
	held, _ := batch.BeginChat("tiny-a")
	addSoon(s, "tea")
	server.LetGo()
	testkit.Contains(t, harness.RestOf(t, answer), "[DONE]")
	s.AwaitLog("unloaded tiny-a: gaiad is paused")
	awaitLoaded(t, server, 0)

	testkit.Equal(t, "the reason", s.AwaitSlotQueue("", 1).Waiting[0].WaitsFor, client.WaitPause)
	testkit.Eventually(t, "the schedule is due", func() bool { return strings.Contains(s.Must("ps"), "due, and waiting") })
	testkit.Contains(t, s.Must("ps"), "Paused", "free, 1 waiting", "gaiad is paused")
	testkit.Equal(t, "what holds the server", strings.Join(s.LemonadeStatus().Use.HeldBy, ", "), "the kept model tiny-a, app")
	app.Chat().Want(200)
	testkit.Eventually(t, "ps tells when the model goes", func() bool { return strings.Contains(s.Must("ps"), " 15s\n") })
	s.TakeSlot(`{"model":"tiny-a","priority":"background"}`)() // as GAIA asks, even for a person
	testkit.Contains(t, s.Must("pause", "2h"), "Paused until", "Unloaded tiny-a")

	testkit.Equal(t, "the output", s.Must("resume"), "Resumed.\n")
	(<-held).Want(200)
	s.AwaitLog(`schedule "tea" ran`)
	testkit.Equal(t, "a second resume", s.Must("resume"), "gaiad was not paused.\n")
}

func TestAPauseOutlastsARestartAndEndsByItself(t *testing.T) {
	s, server, _ := harness.OpenAIHome(t)
	s.Must("models", "load", "tiny-a", "--keep")
	s.Must("pause", "90m")
	addSoon(s, "tea")
	s.Must("restart")
	testkit.Contains(t, s.Must("status"), "Paused:", "in 1h")
	testkit.Eventually(t, "the schedule is due", func() bool { return strings.Contains(s.Must("ps"), "due, and waiting") })
	testkit.Equal(t, "loads", strings.Count(s.Log(), "model.loaded"), 1)
	s.Must("pause", "1s")
	s.AwaitLog("the time of its pause is over", `schedule "tea" ran`)
	s.Must("pause")
	s.Must("resume")
	awaitLoaded(t, server, 1)
}

func TestAPauseFreesAPersonsModelAndKeepsItsPrompt(t *testing.T) {
	testkit.Slow(t)
	t.Parallel()
	s := harness.NewScratch(t)
	server := s.InstallLemonade(harness.PinnedLemonade).Set(s.RandomModels())
	talk := s.EnableOpenAI().NewTalk(gguf.Kinds[0], harness.Letters(1, 2000))
	talk.Say("Hello")
	s.AwaitProbe()
	testkit.Contains(t, s.Must("pause"), "Unloaded")
	if turn := talk.Say("And now?"); turn.Reused < 2000 {
		t.Errorf("read %d tokens, and reused %d", turn.Read, turn.Reused)
	}
	awaitLoaded(t, server, 0)
}

func TestTheStoredPauseAndBadDurations(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	testkit.WriteFile(t, s.Paths.InHost("gaiad-pause.json"), testkit.ReadFile(t, filepath.Join("testdata", "gaiad-pause.json")))
	s.Start()
	s.Fails(2, []string{"pause", "90"}, "45m or 2h")
	s.Fails(2, []string{"pause", "0s"}, "45m or 2h")
	s.Fails(1, []string{"pause", "9000h"}, "a second to a year")
	s.Call("POST", "/host/v1/pause", `{"duration_s":-1}`).Want(422)
	testkit.Equal(t, "the pause", *harness.Parse[client.Status](t, s.Must("status", "--json")).Pause, client.Pause{Since: 1790000000.5})
}

func TestOnALowBatteryOnlyBackgroundWorkWaits(t *testing.T) {
	t.Parallel()
	s := harness.NewScratch(t)
	s.InstallLemonade(harness.PinnedLemonade)
	for name, text := range map[string]string{"type": "Battery", "status": "Discharging", "capacity": "12"} {
		testkit.WriteFile(t, filepath.Join(s.Getenv("GAIAD_POWER_SUPPLY"), "BAT0", name), text+"\n")
	}
	app, batch := s.EnableOpenAI(), s.NewOpenAIApp("batch", "--priority", "background")
	held, _ := batch.BeginChat("tiny-a")
	s.AwaitSlotQueue("", 1)
	testkit.Contains(t, s.Must("ps"), "12%, so background work waits for mains power", "the battery is low")
	app.Chat().Want(200)
	addSoon(s, "direct", "--model", "tiny-a")
	addSoon(s, "through", "--model", "tiny-a", "--agent", "assistant")
	s.AwaitLog(`schedule "direct" ran`, `schedule "through" ran`)
	s.AwaitSlotQueue("", 1)

	s.Must("config", "set", "low_battery_percent", "0")
	s.Must("restart")
	(<-held).Want(503)
	batch.Chat().Want(200)
}
