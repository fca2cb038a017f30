package service

import (
	"bytes"
	"debug/pe"
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func TestCaptureKeepsSettingsAndWithholdsSecrets(t *testing.T) {
	for entry, want := range map[string]string{
		"GAIA_CTX_SIZE=8192":                   "kept",
		"GAIA_MAX_TOKENS=10":                   "kept",
		"TZ=Asia/Tokyo":                        "kept",
		"FLM_MODEL_PATH=/srv/flm":              "kept",
		"ROCM_PATH=/opt/rocm":                  "kept",
		"CUDA_VISIBLE_DEVICES=1":               "kept",
		"PYTHON_KEYRING_BACKEND=null":          "kept",
		"HTTPS_PROXY=http://proxy:3128":        "kept",
		"NO_PROXY=localhost,::1":               "kept",
		"HTTPS_PROXY=http://me:p/w@proxy:3128": "withheld",
		"HTTP_PROXY=me:pw@proxy:3128":          "withheld",
		"GAIA_HUB_URL=https://hub/?sig=1":      "withheld",
		"LEMONADE_API_KEY=k":                   "withheld",
		"HF_TOKEN=k":                           "withheld",
		"GAIA_GOOGLE_CLIENT_SECRET=k":          "withheld",
		"GAIA_MODEL_BROKER_TOKEN=k":            "ignored",
		"GAIA_DAEMON_EXIT_WITH_PID=7":          "ignored",
		"EDITOR=vi":                            "ignored",
	} {
		name, value, _ := strings.Cut(entry, "=")
		kept, withheld := capture([]string{entry}, home.Paths{})
		testkit.Equal(t, entry+" is kept", kept[name] == value, want == "kept")
		testkit.Equal(t, entry+" is withheld", len(withheld) == 1, want == "withheld")
	}
	kept, _ := capture([]string{"GAIA_LEMONADE_EMBEDDED=1", "LEMONADE_BASE_URL=http://127.0.0.1:5", "GAIA_HOME=~/x", "HF_HOME=models"},
		home.Paths{Root: "resolved"})
	testkit.Equal(t, "the address from Lemonade's env file", kept["LEMONADE_BASE_URL"], "")
	testkit.Equal(t, "the home", kept["GAIA_HOME"], "resolved")
	testkit.Equal(t, "a relative folder is made absolute", filepath.IsAbs(kept["HF_HOME"]), true)
}

func TestTextThatWouldAddALineIsRefused(t *testing.T) {
	testkit.ErrorContains(t, record{Environment: map[string]string{"GAIA_X": "a\nExecStart=b"}}.checkText(), "GAIA_X")
	testkit.ErrorContains(t, record{Program: "/a\xff"}.checkText(), "rename it")
}

func TestRecordOfFormatOneIsRead(t *testing.T) {
	host := t.TempDir()
	text := `{"format":1,"name":"gaiad","host":"` + filepath.ToSlash(host) + `","program":"/usr/bin/gaiad",` +
		`"environment":{"GAIA_CTX_SIZE":"8192"},"withheld":["HF_TOKEN"]}`
	path := testkit.WriteFile(t, filepath.Join(host, recordName), text)
	r, err := readRecord(host)
	testkit.Check(t, err)
	testkit.Equal(t, "record", r.Program+" "+r.Environment["GAIA_CTX_SIZE"]+" "+r.Withheld[0], "/usr/bin/gaiad 8192 HF_TOKEN")
	for _, damaged := range []string{text[:20], "{}", strings.Replace(text, `"format":1`, `"format":2`, 1)} {
		testkit.WriteFile(t, path, damaged)
		_, err = readRecord(host)
		testkit.ErrorContains(t, err, "gaiad service install")
	}
}

func TestParentRestartsCrashesButNotForEver(t *testing.T) {
	for name, c := range map[string]struct {
		life          time.Duration
		crashes, runs int
		givesUp       bool
	}{
		"a clean exit":  {time.Hour, 0, 1, false},
		"rare crashes":  {time.Hour, 50, 51, false},
		"a crash loop":  {0, 50, 10, true},
		"a brief spell": {0, 9, 10, false},
	} {
		synctest.Test(t, func(t *testing.T) {
			runs, began := 0, time.Now()
			err := keepRunning(t.Context(), events.NewJournal(io.Discard), func() error {
				time.Sleep(c.life)
				runs++
				if runs <= c.crashes {
					return errors.New("crash")
				}
				return nil
			})
			testkit.Equal(t, name+": runs", runs, c.runs)
			testkit.Equal(t, name+": gave up", err != nil, c.givesUp)
			testkit.Equal(t, name+": time", time.Since(began), time.Duration(runs)*(c.life+time.Second)-time.Second)
		})
	}
}

func TestWindowlessProgramHasNoConsole(t *testing.T) {
	if runtime.GOOS != "windows" {
		t.Skip("it needs a Windows program")
	}
	self, _ := os.Executable()
	patched, err := windowless([]byte(testkit.ReadFile(t, self)))
	testkit.Check(t, err)
	file, err := pe.NewFile(bytes.NewReader(patched))
	testkit.Check(t, err)
	testkit.Equal(t, "subsystem", file.OptionalHeader.(*pe.OptionalHeader64).Subsystem, pe.IMAGE_SUBSYSTEM_WINDOWS_GUI)
}

func FuzzWindowless(f *testing.F) {
	f.Add([]byte("MZ" + strings.Repeat("\x00", 58) + "\x40\x00\x00\x00PE" + strings.Repeat("\x00", 92)))
	f.Add([]byte("MZ" + strings.Repeat("\xff", 62)))
	f.Fuzz(func(t *testing.T, program []byte) {
		if patched, err := windowless(program); err == nil {
			testkit.Equal(t, "size", len(patched), len(program))
		}
	})
}
