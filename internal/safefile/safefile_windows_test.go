package safefile

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"unsafe"

	"golang.org/x/sys/windows"

	"gaiad/internal/testkit"
)

func TestFilesArePrivateEvenInAFolderOpenToEveryone(t *testing.T) {
	descriptor, err := windows.SecurityDescriptorFromString("D:(A;OICI;FA;;;WD)")
	testkit.Check(t, err)
	attributes := windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(attributes))
	public := filepath.Join(t.TempDir(), "public")
	testkit.Check(t, windows.CreateDirectory(windows.StringToUTF16Ptr(public), &attributes))

	file, folder := filepath.Join(public, "token"), filepath.Join(public, "secrets")
	testkit.Check(t, errors.Join(Write(file, []byte("secret")), Mkdir(folder)))
	for path, want := range map[string]bool{public: false, file: true, folder: true} {
		private, err := IsPrivate(path)
		testkit.Check(t, err)
		testkit.Equal(t, path+" is private", private, want)
	}
}

func TestARenameOutlastsAReader(t *testing.T) {
	dir := t.TempDir()
	from, to := testkit.WriteFile(t, filepath.Join(dir, "new"), "new"), testkit.WriteFile(t, filepath.Join(dir, "old"), "old")
	reader, err := os.Open(to)
	testkit.Check(t, err)
	defer reader.Close()

	tries := 0
	testkit.Check(t, whileShared(func() error {
		tries++
		if tries == 2 {
			_ = reader.Close()
		}
		return os.Rename(from, to)
	}))
	testkit.Equal(t, "the first try was refused", tries > 1, true)
	testkit.Equal(t, "the content", testkit.ReadFile(t, to), "new")
}

func TestAWriteThatAReaderBlocksForGoodLosesNothing(t *testing.T) {
	dir := t.TempDir()
	path := testkit.WriteFile(t, filepath.Join(dir, "record"), "old")
	reader, err := os.Open(path)
	testkit.Check(t, err)
	defer reader.Close()

	testkit.ErrorContains(t, Write(path, []byte("new")), path)
	testkit.Equal(t, "the content", testkit.ReadFile(t, path), "old")
	left, _ := os.ReadDir(dir)
	testkit.Equal(t, "files in the folder", len(left), 1)
}
