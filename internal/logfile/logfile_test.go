package logfile

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/safefile"
	"gaiad/internal/testkit"
)

func TestAWriterKeepsOneOlderCopyAndOthersGoOnAppending(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	launchers, err := Append(path)
	testkit.Check(t, err)
	defer launchers.Close()
	log, err := Open(path)
	testkit.Check(t, err)
	defer log.Close()

	_, _ = log.Write(bytes.Repeat([]byte("a"), MaxSize))
	_, _ = log.Write([]byte("ours\n"))
	_, _ = launchers.WriteString("theirs\n")
	testkit.Equal(t, "the log", testkit.ReadFile(t, path), "ours\ntheirs\n")
	testkit.Equal(t, "the older copy", safefile.Size(path+".1"), MaxSize)
}

func TestWatchCapsAWriterThatDoesNotAppendOnlyOncePerLimit(t *testing.T) {
	path := filepath.Join(t.TempDir(), "log")
	synctest.Test(t, func(t *testing.T) {
		file, err := os.Create(path)
		testkit.Check(t, err)
		defer file.Close()
		go Watch(t.Context(), path)
		for _, c := range []struct{ size, sizeAfter int64 }{{MaxSize + 1, 0}, {5, MaxSize + 6}, {MaxSize, 0}} {
			_, _ = file.Write(bytes.Repeat([]byte("a"), int(c.size)))
			time.Sleep(6 * time.Second)
			testkit.Equal(t, "its size", safefile.Size(path), c.sizeAfter)
		}
	})
}

func TestLastLinesThenFollowAcrossARotation(t *testing.T) {
	path := testkit.WriteFile(t, filepath.Join(t.TempDir(), "log"), "one\ntwo\nthree")
	for count, want := range map[int]string{0: "", 2: "two\nthree", 9: "one\ntwo\nthree"} {
		lines, end, err := LastLines(path, count)
		testkit.Check(t, err)
		testkit.Equal(t, "lines", string(lines), want)
		testkit.Equal(t, "end", end, 13)
	}
	synctest.Test(t, func(t *testing.T) {
		var followed testkit.Buffer
		ctx, cancel := context.WithCancel(t.Context())
		defer cancel()
		go Follow(ctx, func() string { return path }, 13, func(text []byte) { _, _ = followed.Write(text) })
		for _, content := range []string{"one\ntwo\nthree!\n", "new\n"} {
			synctest.Wait() // a look between the truncation and the write would see a rotation
			testkit.WriteFile(t, path, content)
			time.Sleep(time.Second)
		}
		testkit.Equal(t, "followed", followed.String(), "!\nnew\n")
	})
}
