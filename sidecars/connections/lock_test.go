package connections

import (
	"errors"
	"os"
	"path/filepath"
	"testing"
	"time"

	"gaiad/internal/filelock"
	"gaiad/internal/testkit"
)

func TestRefreshLocks(t *testing.T) {
	for _, name := range []string{"google.refresh.lock", "google.account-37a8eec1ce19687d.lock"} {
		run := func(claim string, test func(w *world, path string)) {
			t.Run(name+" "+claim, func(t *testing.T) {
				inWorld(t, func(w *world) {
					dir := filepath.Join(w.Paths.User, ".gaia", "connectors")
					testkit.Check(w.t, os.MkdirAll(dir, 0o700))
					test(w, filepath.Join(dir, name))
				})
			})
		}
		run("is waited for, and its holder's new token used", func(w *world, path string) {
			lock, err := filelock.Try(path)
			testkit.Check(w.t, err)
			w.refreshes = 1 // GAIA has spent the stored token
			time.AfterFunc(14*time.Second, func() {
				w.do(func() { w.stored["google:default"] = storedConnection("refresh-1", 1) })
				lock.Release()
			})
			w.welcome()
			w.want("access-2")
			w.wantStored(storedConnection("refresh-2", 1))
		})
		run("is held during a refresh and no longer", func(w *world, path string) {
			w.delay = 2 * time.Second
			during := make(chan error, 1)
			time.AfterFunc(time.Second, func() {
				_, err := filelock.Try(path)
				during <- err
			})
			w.welcome()
			testkit.Equal(w.t, "held", errors.Is(<-during, filelock.ErrHeld), true)
			lock, err := filelock.Try(path)
			testkit.Check(w.t, err)
			lock.Release()
		})
		run("held for minutes costs the sidecar nothing", func(w *world, path string) {
			w.welcome()
			lock, err := filelock.Try(path)
			testkit.Check(w.t, err)
			w.pass(49 * time.Minute)
			w.staysSupplied(2 * time.Minute)
			w.want("access-1")
			testkit.Contains(w.t, w.log.String(), "refresh lock", name)
			lock.Release()
			w.staysSupplied(time.Minute)
			w.want("access-2")
		})
	}
}
