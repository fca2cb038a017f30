package statefile

import (
	"errors"
	"testing"

	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

type sample struct {
	Format int    `json:"format"`
	Name   string `json:"name"`
}

func TestFile(t *testing.T) {
	file := File[sample]{Name: "sample.json", Format: 1}
	with := func(t *testing.T, content string) home.Paths {
		paths := home.Paths{Host: t.TempDir()}
		testkit.WriteFile(t, file.Path(paths), content)
		return paths
	}
	t.Run("a missing file is empty", func(t *testing.T) {
		content, err := file.Load(home.Paths{Host: t.TempDir()})
		testkit.Check(t, err)
		testkit.Equal(t, "content", content, sample{})
	})
	t.Run("a newer one is neither read, renamed nor replaced", func(t *testing.T) {
		const newer = `{"format": 99, "name": ["another shape"]}`
		paths := with(t, newer)
		_, err := file.Recover(paths)
		testkit.Equal(t, "the load is refused", errors.Is(err, ErrNewer), true)
		testkit.Equal(t, "the save is refused", errors.Is(file.Save(paths, sample{1, "x"}), ErrNewer), true)
		testkit.Equal(t, "the file", testkit.ReadFile(t, file.Path(paths)), newer)
	})
	t.Run("a damaged one is kept under another name", func(t *testing.T) {
		paths := with(t, `{"format": 1, "na`)
		_, err := file.Recover(paths)
		testkit.ErrorContains(t, err, "sample.json.damaged")
		testkit.Equal(t, "it is still there", file.Exists(paths), false)
	})
}
