package hub

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/client"
	"gaiad/internal/download"
	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
	"gaiad/sidecars/internal/installed"
)

var anyDigest = strings.Repeat("ab", 32)

func manifestOf(language string, names ...string) string {
	var files []string
	for _, name := range names {
		files = append(files, fmt.Sprintf(`{"filename": %q, "path": "p", "sha256": %q}`, name, anyDigest))
	}
	return fmt.Sprintf(`{"language": %q, "versions": {"1.0.0": {"artifact": %s, "artifacts": [%s]}}}`, language, files[0], strings.Join(files[1:], ","))
}

func TestTheArtifactForAPlatform(t *testing.T) {
	for _, c := range []struct{ manifest, want string }{
		{manifestOf("cpp", "a.zip", "a-win32-x64.exe"), "cpp a.zip "},
		{manifestOf("python", "a.whl", "a.whl", "a-linux-x64", "gaia-agent-win32-x64.exe"), "binary gaia-agent-win32-x64.exe gaia-agent.exe"},
		{manifestOf("python", "a.whl", "a.whl", "a-linux-x64", "a-darwin-arm64"), "win32-x64; it has builds for darwin-arm64, linux-x64"},
		{manifestOf("python", "x", "a.tar.gz", "a.whl"), "wheel a.whl "},
		{manifestOf("python", "x", "a.tar.gz", "b.tgz"), "wheel a.tar.gz "},
		{manifestOf("typescript", "a.tgz"), "cpp a.tgz "},
		{manifestOf("go", "a-win32-x64"), "binary a-win32-x64 a"},
		{manifestOf("go", "a-linux-x64"), "no build"},
		{manifestOf("go", `..\a-win32-x64`), "not a plain file name"},
		{manifestOf("go", "C:a-win32-x64"), "not a plain file name"},
		{manifestOf("go", "Logs-win32-x64"), "cannot be given to an executable"},
		{manifestOf("go", ".-win32-x64"), "cannot be given to an executable"},
		{strings.Replace(manifestOf("go", "a-win32-x64"), "{", `{"requirements": {"platforms": ["win-x64"], "npu": "optional"},`, 1), "binary"},
	} {
		m, err := parseManifest([]byte(c.manifest))
		testkit.Check(t, err)
		r, err := m.release(server{}, "a", "1.0.0", "win32-x64")
		got := r.kind + " " + r.filename + " " + r.executable
		if err != nil {
			got = err.Error()
		}
		testkit.Contains(t, got, c.want)
	}
}

func TestTheVersionForAGAIARelease(t *testing.T) {
	m, err := parseManifest([]byte(`{"latest_version": "1.10.0", "min_gaia_version": "0.26.0", "next_versions": {"2.0.0-rc1": {"min_gaia_version": "0.25"}},
		"versions": {"1.10.0": {}, "1.9.0": {"min_gaia_version": "0.25.0"}, "1.9.0-rc2": {"min_gaia_version": "0.24.0"}}}`))
	testkit.Check(t, err)
	for _, c := range []struct{ requested, core, want string }{
		{"", "0.26.0", "1.10.0 <nil>"},
		{"", "0.25.4", "1.9.0 <nil>"},
		{"", "0.25.0-rc3", "1.9.0-rc2 <nil>"},
		{"", "0.23.0", "1.10.0 needs GAIA 0.26.0"},
		{"1.9.0", "0.24.1", "needs GAIA 0.25.0"},
		{"2.0.0-rc1", "0.26.0", "not a full version"},
	} {
		chosen, err := m.choose(c.requested, c.core)
		testkit.Contains(t, fmt.Sprint(chosen, " ", err), c.want)
	}
}

func TestTheIndexIsKeptForFiveMinutes(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var recent recentIndex
		hub := server{base: "one"}
		recent.put(hub, &index{})
		time.Sleep(5*time.Minute - time.Second)
		testkit.Equal(t, "kept", recent.get(hub) != nil, true)
		testkit.Equal(t, "kept for another hub", recent.get(server{base: "two"}) != nil, false)
		time.Sleep(time.Second)
		synctest.Wait()
		testkit.Equal(t, "kept", recent.get(hub) != nil, false)
	})
}

func TestWheelLimits(t *testing.T) {
	for _, name := range []string{"GAIA_HUB_PIP_TIMEOUT", "GAIA_HUB_PIP_MAX_SECONDS", "UV_LOCK_TIMEOUT"} {
		t.Setenv(name, "")
	}
	limits, err := readWheelLimits()
	testkit.Check(t, err)
	testkit.Equal(t, "uv's wait", limits.uvLock, 300)
	for _, c := range []struct {
		busyFor, want time.Duration
		limit         string
	}{{0, 15 * time.Minute, "GAIA_HUB_PIP_TIMEOUT"}, {time.Hour, 75 * time.Minute, "GAIA_HUB_PIP_TIMEOUT"}, {3 * time.Hour, 2 * time.Hour, "GAIA_HUB_PIP_MAX_SECONDS"}} {
		synctest.Test(t, func(t *testing.T) {
			began := time.Now()
			err := limits.watch(context.Background(), nil, func() activity { return activity{cpu: min(time.Since(began), c.busyFor)} })
			testkit.ErrorContains(t, err, c.limit)
			testkit.Equal(t, "the time allowed", time.Since(began), c.want)
		})
	}
	t.Setenv("UV_LOCK_TIMEOUT", "20")
	limits, _ = readWheelLimits()
	testkit.Equal(t, "a shorter wait of the user's", limits.uvLock, 20)
	t.Setenv("GAIA_HUB_PIP_TIMEOUT", "NaN")
	_, err = readWheelLimits()
	testkit.ErrorContains(t, err, "GAIA_HUB_PIP_TIMEOUT", "above 0")
}

func writeVersion(t *testing.T, dir, number string) {
	digest, _ := download.Digest(testkit.WriteFile(t, filepath.Join(dir, "echo"), number))
	testkit.Check(t, safefile.WriteJSON(filepath.Join(dir, installed.SentinelName),
		installed.Sentinel{Version: number, Kind: installed.KindBinary, Executable: "echo", SHA256: digest}))
}

// readyToSwap has version 1 installed and version 2 staged.
func readyToSwap(t *testing.T) installSite {
	root := t.TempDir()
	s := installSite{"echo", filepath.Join(root, "echo"), filepath.Join(root, workName, "echo")}
	writeVersion(t, s.dir, "1")
	writeVersion(t, s.in(stagedName), "2")
	return s
}

func wantSettled(t *testing.T, s installSite, number string) {
	t.Helper()
	_, err := s.settle()
	testkit.Check(t, err)
	record, err := inspect(s.dir)
	testkit.Check(t, err)
	testkit.Equal(t, "the version", record.Version, number)
	testkit.Equal(t, "unsettled", s.unsettled(), false)
}

func TestARecoveryThatIsCutShortIsRecoveredToo(t *testing.T) {
	for undone := range 5 {
		s := readyToSwap(t)
		plan := s.plan(stagedName)
		testkit.Check(t, s.exchange(plan))
		moves := s.moves(plan)
		for i := range undone {
			m := moves[len(moves)-1-i]
			testkit.Check(t, os.Rename(m.to, m.from))
		}
		wantSettled(t, s, "1")
	}
}

func TestRecoveryLeavesWhatGAIAHasInstalledSince(t *testing.T) {
	s := readyToSwap(t)
	testkit.Check(t, s.exchange(s.plan(stagedName)))
	writeVersion(t, s.dir, "3")
	wantSettled(t, s, "3")
}

func TestSwapRecordsOfEveryKind(t *testing.T) {
	const format1 = `{"format": 1, "folder": "echo", "from": "new", "outgoing": [".installed", "echo"], "incoming": [".installed", "echo"],
		"keep_old": true, "records": []}`
	s := readyToSwap(t)
	testkit.Check(t, os.Rename(s.dir, s.in(asideName)))
	testkit.Check(t, os.Mkdir(s.dir, 0o700))
	testkit.WriteFile(t, s.in(pendingName), strings.Replace(format1, "1", "2", 1))
	_, err := s.settle()
	testkit.ErrorContains(t, err, "newer gaiad")
	testkit.WriteFile(t, s.in(pendingName), format1)
	wantSettled(t, s, "1")
	for _, damaged := range []string{"{", strings.Replace(format1, `"echo"`, `".."`, 1)} {
		testkit.WriteFile(t, s.in(pendingName), damaged)
		wantSettled(t, s, "1")
	}
}

// FuzzDocuments holds that no manifest, lock file or index makes us fail badly, or name a file outside the agent's folder.
func FuzzDocuments(f *testing.F) {
	f.Add(manifestOf("python", "a.whl", "a-linux-x64"))
	f.Add(`{"agentVersion": "1.0.0", "baseUrl": "u", "binaries": {"linux-x64": {"filename": "a", "executable": "b", "sha256": "` + anyDigest + `"}}}`)
	f.Add(`{"agents": [{"id": "a", "latest_version": "1.0.0", "min_gaia_versions": {"1.0.0": "0.1.0"}}, null]}`)
	f.Fuzz(func(t *testing.T, text string) {
		check := func(r release, err error) {
			for _, name := range []string{r.filename, r.executable} {
				if err == nil && name != "" && filepath.Dir(filepath.Join("folder", name)) != "folder" {
					t.Errorf("%q leaves the folder", name)
				}
			}
		}
		if m, err := parseManifest([]byte(text)); err == nil {
			chosen, _ := m.choose("", "0.25.4")
			check(m.release(server{}, "a", chosen, "linux-x64"))
		}
		if pins, err := parseLock("lock", []byte(text)); err == nil {
			check(pins.release("linux-x64"))
		}
		listed, _ := parseIndex([]byte(text))
		for _, e := range listed.entries {
			testkit.Equal(t, "installed", string(e.with(e.offer(client.InstallState{}, "0.25.4"))["installed"]), "false")
		}
	})
}
