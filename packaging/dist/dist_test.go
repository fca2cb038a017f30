package main

import (
	"debug/macho"
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"gaiad/internal/archive"
	"gaiad/internal/testkit"
)

var sample = []member{
	{name: "gaiad", content: []byte("the program"), program: true},
	{name: "man/man1/gaiad.1", content: []byte("the page")},
	{name: "completions/_gaiad", content: []byte("zsh")},
	{name: "completions/gaiad.ps1", content: []byte("PowerShell")},
	{name: "LICENSE", content: []byte("MIT")},
}

func scratchRelease(t *testing.T) release {
	return release{version: "1.2.3", date: time.Unix(1700000000, 0).UTC(), out: t.TempDir(), work: t.TempDir()}
}

func TestArchivesUnpackAndDependOnlyOnTheirContent(t *testing.T) {
	reversed := slices.Clone(sample)
	slices.Reverse(reversed)
	for system, name := range map[string]string{"linux": "gaiad_1.2.3_linux_arm64.tar.gz", "windows": "gaiad_1.2.3_windows_arm64.zip"} {
		first, err := scratchRelease(t).writeArchive(system, "arm64", sample)
		testkit.Check(t, err)
		second, err := scratchRelease(t).writeArchive(system, "arm64", reversed)
		testkit.Check(t, err)
		testkit.Equal(t, "the name", filepath.Base(first), name)
		testkit.Equal(t, "two builds are alike", testkit.ReadFile(t, first) == testkit.ReadFile(t, second), true)

		top, err := archive.Unpack(t.Context(), first, filepath.Join(t.TempDir(), "unpacked"), archive.Options{Unwrap: true})
		testkit.Check(t, err)
		testkit.Equal(t, "the folder", filepath.Base(top), "gaiad_1.2.3_"+system+"_arm64")
		for _, m := range sample {
			testkit.Equal(t, m.name, testkit.ReadFile(t, filepath.Join(top, m.name)), string(m.content))
			if info, _ := os.Stat(filepath.Join(top, m.name)); runtime.GOOS != "windows" {
				testkit.Equal(t, m.name+" is executable", info.Mode()&0o100 != 0, m.program)
			}
		}
	}
}

func TestPackagesPutFilesWhereEachSystemLooks(t *testing.T) {
	for format, want := range map[string][]string{
		"deb": {"/usr/bin/gaiad", "/usr/share/man/man1/gaiad.1.gz", "/usr/share/zsh/vendor-completions/_gaiad", "/usr/share/doc/gaiad/copyright"},
		"rpm": {"/usr/bin/gaiad", "/usr/share/man/man1/gaiad.1.gz", "/usr/share/zsh/site-functions/_gaiad", "/usr/share/doc/gaiad/LICENSE"},
	} {
		written, err := scratchRelease(t).stage(format, "amd64", sample)
		testkit.Check(t, err)
		var config nfpmConfig
		testkit.Check(t, json.Unmarshal([]byte(testkit.ReadFile(t, written)), &config))
		files := slices.DeleteFunc(config.Contents, func(file nfpmFile) bool { return file.Type == "dir" })
		if !slices.EqualFunc(files, want, func(file nfpmFile, place string) bool { return file.Destination == place }) {
			t.Fatalf("%s holds %v, want %v", format, files, want)
		}
		testkit.Equal(t, "the program's mode", files[0].Info.Mode, 0o755)
		testkit.Equal(t, "the man page is compressed", strings.HasPrefix(testkit.ReadFile(t, files[1].Source), "\x1f\x8b"), true)
	}
}

func TestChecksumsAreInSha256sumsFormat(t *testing.T) {
	dir := t.TempDir()
	sums, err := checksums([]string{testkit.WriteFile(t, filepath.Join(dir, "b.zip"), ""), testkit.WriteFile(t, filepath.Join(dir, "a.deb"), "abc")})
	testkit.Check(t, err)
	testkit.Equal(t, "the sums", sums, "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad  a.deb\n"+
		"e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855  b.zip\n")
}

func TestVersionAndDateAreChecked(t *testing.T) {
	for text, want := range map[string]string{"v1.2.3": "1.2.3", "1.2.3-rc.1": "1.2.3-rc.1", "1.2": "", "1.2.3 -X a=b": "", "1.2.3/..": ""} {
		got, err := parseVersion(text)
		testkit.Equal(t, text, got, want)
		testkit.Equal(t, text+" is refused", err != nil, want == "")
	}
	t.Setenv("SOURCE_DATE_EPOCH", "1")
	date, err := sourceDate(t.Context())
	testkit.Check(t, err)
	testkit.Equal(t, "the earliest year that a zip can hold", date.Year(), 1980)
	t.Setenv("SOURCE_DATE_EPOCH", "yesterday")
	_, err = sourceDate(t.Context())
	testkit.ErrorContains(t, err, "SOURCE_DATE_EPOCH")
}

func TestAModuleWithoutALicenceStopsTheRelease(t *testing.T) {
	dir := t.TempDir()
	testkit.WriteFile(t, filepath.Join(dir, "license.go"), "package x")
	_, err := licencesIn(dir)
	testkit.ErrorContains(t, err, "no licence file")
	testkit.WriteFile(t, filepath.Join(dir, "LICENSE.md"), "the terms")
	text, err := licencesIn(dir)
	testkit.Check(t, err)
	testkit.Equal(t, "the licences", string(text), "the terms\n\n")
}

func TestTheMacProgramHasAUUIDAndIsReproducible(t *testing.T) {
	testkit.Slow(t)
	testkit.NotUnderWine(t, "there is no go command")
	build := func() string {
		r := scratchRelease(t)
		testkit.WriteFile(t, filepath.Join(r.work, "go.mod"), "module sample\n")
		testkit.WriteFile(t, filepath.Join(r.work, "main.go"), "package main\n\nfunc main() {}\n")
		_, err := r.goTool(t.Context(), []string{"GOOS=darwin", "GOARCH=arm64"}, "build", "-C", r.work, "-trimpath", r.linkerFlags())
		testkit.Check(t, err)
		return testkit.ReadFile(t, filepath.Join(r.work, "sample"))
	}
	built := build()
	program, err := macho.NewFile(strings.NewReader(built))
	testkit.Check(t, err)
	const loadUUID = 0x1b
	testkit.Equal(t, "it has LC_UUID", slices.ContainsFunc(program.Loads, func(load macho.Load) bool {
		return program.ByteOrder.Uint32(load.Raw()) == loadUUID
	}), true)
	testkit.Equal(t, "a build in another folder is the same", build() == built, true)
}
