package archive

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

type members = []testkit.Member

var formats = map[string]func(testing.TB, ...testkit.Member) []byte{"tar": testkit.Tar, "tar.gz": testkit.TarGz, "zip": testkit.Zip}

func file(name string) testkit.Member { return testkit.Member{Name: name, Content: "text"} }

func link(name, target string) testkit.Member {
	return testkit.Member{Name: name, Content: target, Mode: fs.ModeSymlink}
}

// unpack also requires that nothing appears beside the folder, and that a failure leaves no folder.
func unpack(t *testing.T, content []byte, options Options) (string, error) {
	t.Helper()
	dir := t.TempDir()
	top, err := Unpack(t.Context(), testkit.WriteFile(t, filepath.Join(dir, "archive"), string(content)), filepath.Join(dir, "out"), options)
	entries, _ := os.ReadDir(dir)
	testkit.Equal(t, "entries beside the archive", len(entries)-1, map[bool]int{true: 1}[err == nil])
	return top, err
}

func TestEveryFormatUnpacks(t *testing.T) {
	for name, build := range formats {
		content := build(t, testkit.Member{Name: "./", Mode: fs.ModeDir}, file("./wrap/a/Zoë.txt"), file(`wrap\b\c`),
			testkit.Member{Name: "wrap/run", Mode: 0o4777})
		top, err := unpack(t, content, Options{Unwrap: true})
		testkit.Check(t, err)
		testkit.Equal(t, name, testkit.ReadFile(t, filepath.Join(top, "a", "Zoë.txt"))+testkit.ReadFile(t, filepath.Join(top, "b", "c")), "texttext")
		info, err := os.Stat(filepath.Join(top, "run"))
		testkit.Check(t, err)
		if runtime.GOOS != "windows" {
			testkit.Equal(t, "the mode", info.Mode()&(fs.ModeSetuid|0o722), 0o700)
		}
		top, err = unpack(t, content, Options{})
		testkit.Check(t, err)
		testkit.Equal(t, "the wrapper is kept", testkit.Exists(filepath.Join(top, "wrap")), true)
	}
}

func TestUnsafeMembersAreRefusedInEveryFormat(t *testing.T) {
	for _, test := range []struct {
		want    string
		members members
	}{
		{"leads outside", members{file("ok"), file("../escape")}},
		{"leads outside", members{file("a/../../escape")}},
		{"leads outside", members{file(`..\escape`)}},
		{"leads outside", members{file("/escape")}},
		{"leads outside", members{file("C:escape")}},
		{"only files and folders", members{{Name: "disk", Mode: fs.ModeDevice}}},
		{"allowed", members{file("a"), link("b", "a")}},
		{"exists", members{file("twice"), file("twice")}},
		{"not a folder", members{file("a"), file("a/b")}},
		{"over 1024 bytes", members{file(strings.Repeat("a/", 600) + "b")}},
		{"more than 3 members", members{file("a"), file("b"), file("c"), file("d")}},
		{"more than 100 B", members{file("a"), {Name: "b", Content: strings.Repeat("x", 97)}}},
	} {
		for _, build := range formats {
			_, err := unpack(t, build(t, test.members...), Options{MaxBytes: 100, MaxMembers: 3})
			testkit.ErrorContains(t, err, test.want)
		}
	}
}

func TestLinksMustStayInside(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("making a link needs a privilege on Windows")
	}
	options := Options{Links: true, Unwrap: true}
	top, err := unpack(t, testkit.Tar(t, file("w/lib.so.1"), link("w/lib.so", "./lib.so.1"), link("w/bin/lib", "../lib.so"),
		testkit.Member{Name: "w/hard", Content: "w/lib.so.1", HardLink: true}), options)
	testkit.Check(t, err)
	testkit.Equal(t, "through the links", testkit.ReadFile(t, filepath.Join(top, "bin/lib"))+testkit.ReadFile(t, filepath.Join(top, "hard")), "texttext")

	for _, unsafe := range []members{
		{link("a", "..")},
		{link("a", "/absolute")},
		{link("here", "."), link("a", "here/..")},
		{link("here", "."), link("here/a", "..")},
		{link("wrap/a", "../beside-the-wrapper")},
		{{Name: "a", Content: "../archive", HardLink: true}},
		{link("d/up", ".."), {Name: "a", Content: "d/up", HardLink: true}},
	} {
		_, err := unpack(t, testkit.Tar(t, unsafe...), options)
		testkit.ErrorContains(t, err, "member")
	}
	_, err = unpack(t, testkit.Zip(t, file("a"), link("b", "a")), options)
	testkit.ErrorContains(t, err, "only files and folders")
}

func TestDamageIsAnError(t *testing.T) {
	flipped := bytes.Replace(testkit.TarGz(t, file("a")), []byte("text"), []byte("test"), 1)
	for _, content := range [][]byte{nil, []byte("<html>Sign in to the network</html>"), testkit.Zip(t, file("a"))[:60], flipped} {
		_, err := unpack(t, content, Options{})
		testkit.ErrorContains(t, err, "damaged, or not a zip")
	}
}

func FuzzUnpack(f *testing.F) {
	for _, build := range formats {
		f.Add(build(f, file("w/a"), link("w/d/b", "../a")))
	}
	f.Fuzz(func(t *testing.T, content []byte) {
		top, err := unpack(t, content, Options{Links: true, Unwrap: true, MaxBytes: 1 << 20, MaxMembers: 50})
		if err != nil {
			return
		}
		_ = filepath.WalkDir(top, func(path string, _ fs.DirEntry, _ error) error {
			if home.Real(path) != home.Real(top) && !home.Contains(top, path) {
				t.Errorf("%s leads outside", path)
			}
			return nil
		})
	})
}
