package cache

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gaiad/client"
	"gaiad/internal/events"
	"gaiad/internal/home"
	"gaiad/internal/testkit"
)

func newStore(t *testing.T) *store {
	return &store{paths: home.Paths{Host: t.TempDir(), Lemonade: t.TempDir()}}
}

func put(t *testing.T, s *store, owner string, limit int64, now time.Time) {
	t.Helper()
	e := entry{Owner: owner, Model: "tiny", Fingerprint: "f", StateBytes: 5}
	state := testkit.WriteFile(t, filepath.Join(t.TempDir(), "state"), "state")
	testkit.Check(t, s.add(addition{saved: saved{e, []int32{1, 2, 3}}, state: state, era: s.era(), limit: limit}, now))
}

func wantOwners(t *testing.T, s *store, want string) {
	t.Helper()
	var owners []string
	for _, e := range s.list() {
		owners = append(owners, e.Owner)
	}
	files, _ := filepath.Glob(filepath.Join(s.folder(), "*.[st]*"))
	testkit.Equal(t, "the owners", fmt.Sprint(owners), want)
	testkit.Equal(t, "their files", len(files), 2*len(owners))
}

func TestFormat1Opens(t *testing.T) {
	s := newStore(t)
	testkit.Check(t, os.CopyFS(s.paths.Host, os.DirFS("testdata/format1")))
	found := s.find("openai:editor", "f")
	testkit.Equal(t, "the tokens", fmt.Sprint(found[0].tokens), "[1 2 3]")
	testkit.Check(t, s.lend(found[0].entry, filepath.Join(s.paths.Host, "lent")))
	v, _ := s.verdict("f")
	testkit.Equal(t, "the verdict", fmt.Sprint(v.Mode, " ", v.Read), "boundary 2ms")
	handed, err := seatsFile.Load(s.paths)
	testkit.Check(t, err)
	testkit.Equal(t, "a handed seat", handed.Seats["1 b"][0].extendedBy(claim{owner: "openai:editor", chain: chain{7, 8, 9}}), true)
}

func TestTheStoreIsBounded(t *testing.T) {
	const twoEntries = 2 * (5 + 3*4)
	s := newStore(t)
	for i, owner := range []string{"a", "b", "c"} {
		put(t, s, owner, twoEntries, noon.Add(time.Duration(i)*time.Hour))
	}
	wantOwners(t, s, "[c b]")
	_, today := s.room(twoEntries, noon)
	_, tomorrow := s.room(twoEntries, noon.AddDate(0, 0, 1))
	testkit.Equal(t, "written today", tomorrow-today, 3*twoEntries/2)
	testkit.Check(t, s.tidy(twoEntries, noon.Add(maxAge+90*time.Minute)))
	wantOwners(t, s, "[c]")
}

func TestNothingDamagedOrErasedIsKept(t *testing.T) {
	s := newStore(t)
	put(t, s, "a", 1e6, noon)
	e := s.list()[0]
	testkit.WriteFile(t, s.path(e, "state"), "stale")
	testkit.Equal(t, "a changed state", s.lend(e, filepath.Join(s.paths.Host, "lent")), errDamaged)
	s.index.Entries[0].Owner = "b"
	testkit.Equal(t, "found under another owner", len(s.find("b", "f")), 0)
	wantOwners(t, s, "[]")

	late := addition{era: s.era(), limit: 1e6}
	s.erasures.Add(1)
	testkit.Equal(t, "a save that an erasure overtook", errors.Is(s.add(late, noon), errErased), true)

	put(t, s, "a", 1e6, noon)
	testkit.WriteFile(t, indexFile.Path(s.paths), "{")
	s = &store{paths: s.paths}
	testkit.Check(t, s.tidy(1e6, noon))
	wantOwners(t, s, "[]")
}

func TestThreeMissesInARowTurnSavingOff(t *testing.T) {
	c := New(Options{Paths: newStore(t).paths, Events: events.NewJournal(io.Discard)})
	s := &server{pinned: true, folder: "set", fingerprint: "f"}
	c.store.judge("f", func(v *verdict) { v.Mode = client.SaveBoundary })
	for _, reused := range []int{0, 0, 2000, 0, 0} {
		c.check(s, saved{}, 2000, reused)
	}
	testkit.Equal(t, "after a hit between them", c.verdictOf(s).Mode, client.SaveBoundary)
	c.check(s, saved{}, 2000, 0)
	testkit.Equal(t, "after the third", c.verdictOf(s).Mode, client.SaveOff)
}
