package lemonade

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gaiad/internal/clock"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/proc"
	"gaiad/internal/settings"
	"gaiad/internal/testkit"
)

const gaiaRecord = `{"pid": 40412, "port": 52118, "api_key": "key", "version": "2026.40.0",
 "owner_pid": 31877, "owner_started": 1793001233.91, "started_at": 1793001236.2}`

func TestRecordAsGAIAWritesIt(t *testing.T) {
	r, err := parseRecord([]byte(gaiaRecord))
	testkit.Check(t, err)
	testkit.Equal(t, "record", fmt.Sprint(r.State, r.Version, *r.OwnerPID, *r.OwnerStarted), "{40412 52118 key}2026.40.031877 1.79300123391e+09")
	testkit.Equal(t, "address", r.baseURL(), "http://localhost:52118/api/v1")
}

func FuzzRecord(f *testing.F) {
	for _, seed := range []string{gaiaRecord, `null`, `{"pid":-1,"port":70000,"api_key":"$(x)"}`, `{"pid":1,"port":1,"api_key":"k","owner_pid":null}`} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		r, err := parseRecord(text)
		if err != nil {
			return
		}
		if r.PID < 1 || r.Port < 1 || r.Port > 65535 || r.APIKey == "" {
			t.Fatalf("accepted %+v", r)
		}
		written, err := json.Marshal(r)
		testkit.Check(t, err)
		again, err := parseRecord(written)
		testkit.Check(t, err)
		testkit.Equal(t, "state after a rewrite", again.State, r.State)
	})
}

func TestOrphanedMeansThatVeryOwnerHasGone(t *testing.T) {
	self, err := proc.Self()
	testkit.Check(t, err)
	started := clock.Seconds(self.Started)
	testkit.Equal(t, "no owner", record{}.orphaned(), false)
	testkit.Equal(t, "a dead owner", record{OwnerPID: new(2147483000)}.orphaned(), true)
	testkit.Equal(t, "a live owner", record{OwnerPID: &self.PID, OwnerStarted: new(started + 0.9)}.orphaned(), false)
	testkit.Equal(t, "a reused pid", record{OwnerPID: &self.PID, OwnerStarted: new(started - 60)}.orphaned(), true)
}

func TestOnlyOurOwnCommandLineHasAPort(t *testing.T) {
	s := Standalone(home.Paths{Lemonade: home.Real(t.TempDir())})
	ours := s.inRoot("dist", "1.0", "lemond")
	for want, commands := range map[int][][]string{
		8123: {{ours, "cache", "--port", "8123"}, {s.inRoot("dist", "1.0", "LEMOND.exe"), "--port", "8123"}},
		0: {
			nil, {ours}, {ours, "--port"}, {ours, "--port=8123"}, {"lemond", "--port", "8123"}, {"sh", ours, "--port", "8123"},
			{s.inRoot("dist", "1.0", "lemonade"), "--port", "8123"}, {s.inRoot("dist-old", "lemond"), "--port", "8123"},
		},
	} {
		for _, args := range commands {
			testkit.Equal(t, fmt.Sprint(args), s.portIn(args), want)
		}
	}
}

func TestAnchor(t *testing.T) {
	now := time.Now()
	model := proc.Entry{Started: now, Session: 7, Parent: 7}
	starter := func(started time.Time, err error) func(int) (proc.Entry, error) {
		return func(int) (proc.Entry, error) { return proc.Entry{Started: started}, err }
	}
	testkit.Equal(t, "gone", isOrphan(model, starter(now, proc.ErrGone)), true)
	testkit.Equal(t, "its pid reused", isOrphan(model, starter(now.Add(time.Second), nil)), true)
	testkit.Equal(t, "alive", isOrphan(model, starter(now, nil)), false)
	testkit.Equal(t, "hidden", isOrphan(model, starter(now, errors.New("denied"))), false)
	testkit.Equal(t, "outside the container", isOrphan(proc.Entry{}, starter(now, proc.ErrGone)), false)
}

func TestBlockedServerIsStuckOnlyAfterFiveMinutesWithoutWork(t *testing.T) {
	var st stall
	at := func(elapsed time.Duration, pid int, used time.Duration) bool {
		return st.observe(time.Unix(1e9, 0).Add(elapsed), map[proc.Process]time.Duration{{PID: pid}: used})
	}
	testkit.Equal(t, "at first sight", at(0, 1, 1), false)
	testkit.Equal(t, "still computing", at(10*time.Minute, 1, 2), false)
	testkit.Equal(t, "a new process", at(20*time.Minute, 2, 2), false)
	testkit.Equal(t, "quiet for five minutes", at(25*time.Minute, 2, 2), false)
	testkit.Equal(t, "quiet for longer", at(25*time.Minute+time.Second, 2, 2), true)
}

func TestBackoffDoublesUntilTheServerStaysUp(t *testing.T) {
	var h history
	var pauses []time.Duration
	for range 8 {
		pauses = append(pauses, h.nextBackoff(59*time.Second))
	}
	testkit.Equal(t, "pauses", fmt.Sprint(append(pauses, h.nextBackoff(time.Minute))), "[500ms 1s 2s 4s 8s 16s 30s 30s 500ms]")
}

func TestShellText(t *testing.T) {
	r := record{State: State{Port: 81, APIKey: "a$b\"c`d"}}
	testkit.Equal(t, "env.sh", string(envScript(r, posixShell)), `export LEMONADE_BASE_URL="http://localhost:81/api/v1"
export LEMONADE_API_KEY="a\$b\"c\`+"`"+`d"
export GAIA_LEMONADE_EMBEDDED="1"
`)
	testkit.Equal(t, "env.ps1", string(envScript(r, powerShell)), "$env:LEMONADE_BASE_URL = \"http://localhost:81/api/v1\"\n"+
		"$env:LEMONADE_API_KEY = \"a`$b`\"c``d\"\n$env:GAIA_LEMONADE_EMBEDDED = \"1\"\n")
	testkit.Equal(t, "loading it", powerShell.source(`C:\Zoë’s $x\O'Neil\env.ps1`), `. 'C:\Zoë’’s $x\O''Neil\env.ps1'`)
}

func TestEmbedderOptionsKeepEverythingElse(t *testing.T) {
	const model = `"user.embeddinggemma-300m-GGUF"`
	for before, want := range map[string]string{
		`{` + model + `:{"llamacpp_args":"-ub 512"}}`:                                   `{` + model + `:{"llamacpp_args":"-ub 512"}}`,
		`{"other":{"ctx_size":12345678901234567890}}`:                                   `{"other":{"ctx_size":12345678901234567890},` + model + `:{"llamacpp_args":"--ubatch-size 2048"}}`,
		`{` + model + `:{"llamacpp_backend":"cpu","llamacpp_args":"-t 2"}}`:             `{` + model + `:{"llamacpp_args":"-t 2 --ubatch-size 2048"}}`,
		`{` + model + `:{"llamacpp_backend":"rocm","llamacpp_args":"--ubatch-size 9"}}`: `{` + model + `:{"llamacpp_args":"--ubatch-size 9","llamacpp_backend":"rocm"}}`,
	} {
		path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "recipe_options.json"), "\ufeff"+before+"\r\n")
		testkit.Check(t, errors.Join(tuneEmbedder(path), tuneEmbedder(path)))
		after, err := os.ReadFile(path)
		testkit.Check(t, err)
		compact, err := json.Marshal(json.RawMessage(after))
		testkit.Check(t, err)
		testkit.Equal(t, before, string(compact), want)
	}
}

func TestRequestBudget(t *testing.T) {
	budget := func(device, contextSize, override string) string {
		t.Setenv("GAIA_CTX_SIZE", contextSize)
		t.Setenv("GAIA_LEMONADE_REQUEST_BUDGET", override)
		return fmt.Sprint(requestBudget(settings.Config{DefaultDevice: device}))
	}
	testkit.Equal(t, "gpu", budget("gpu", "", " "), "2048 <nil>")
	testkit.Equal(t, "npu", budget("npu", "", ""), "1024 <nil>")
	testkit.Equal(t, "a small context", budget("gpu", "4096", ""), "900 <nil>")
	testkit.Equal(t, "a large context", budget("gpu", "262144", ""), "3600 <nil>")
	testkit.Equal(t, "overridden", budget("gpu", "", "7"), "7 <nil>")
	testkit.Contains(t, budget("gpu", "", "soon"), "GAIA_LEMONADE_REQUEST_BUDGET must be a whole number")
}

func TestCoopmatIsOffForOldRadeonDrivers(t *testing.T) {
	for adapter, want := range map[[2]string]bool{
		{"AMD Radeon(TM) 8060S Graphics", "32.0.12078.30"}: true,
		{"AMD Radeon(TM) 8050S Graphics", "31.0.24002.92"}: true,
		{"AMD Radeon(TM) 8060S Graphics", "32.0.13031.1"}:  false,
		{"AMD Radeon(TM) 8060S Graphics", ""}:              false,
		{"AMD Radeon(TM) 890M Graphics", "32.0.12078.30"}:  false,
	} {
		testkit.Equal(t, fmt.Sprint(adapter), breaksCoopmat(hardware.Adapter{Name: adapter[0], Driver: adapter[1]}), want)
	}
}

func TestPortWithAListenerIsNotFree(t *testing.T) {
	listener, err := loopback.Listen(0)
	testkit.Check(t, err)
	defer listener.Close()
	testkit.Equal(t, "free", PortFree(loopback.Port(listener)), false)
}
