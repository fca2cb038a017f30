package instance

import (
	"errors"
	"net/url"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/home"
	"gaiad/internal/loopback"
	"gaiad/internal/testkit"
)

func TestMissesCountAsOneSpellOnlyWithinAMinuteOfEachOther(t *testing.T) {
	paths := home.Paths{Host: t.TempDir()}
	synctest.Test(t, func(t *testing.T) {
		for range 2 {
			noteMiss(paths, 7)
			time.Sleep(60 * time.Second)
		}
		testkit.Equal(t, "busy for", busyFor(paths, 7), hungAfter)
		testkit.Equal(t, "another daemon is busy for", busyFor(paths, 8), 0)
		time.Sleep(time.Second)
		testkit.Equal(t, "after a longer gap", busyFor(paths, 7), 0)
	})
}

func TestAnotherMajorVersionIsAHardError(t *testing.T) {
	testkit.ErrorContains(t, Record{APIVersion: "2.0"}.checkVersion(), "2.0", "gaiad restart")
	testkit.Check(t, Record{APIVersion: "1.1"}.checkVersion())
}

// FuzzRecord shows that no record can send the token to another machine.
func FuzzRecord(f *testing.F) {
	f.Add(`{"pid": 31877, "port": 49731, "token": "t", "host": "127.0.0.1", "api_version": "1.5", "started_at": 1793001234.5}`)
	f.Add(`{"pid": 1, "port": 1, "token": "t", "host": "localhost:1@example.com"}`)
	paths := home.Paths{Host: f.TempDir()}
	f.Fuzz(func(t *testing.T, content string) {
		testkit.WriteFile(t, paths.InHost(recordName), content)
		testkit.WriteFile(t, paths.InHost(busyName), content)
		if busy := busyFor(paths, 1); busy < -time.Second {
			t.Errorf("busy for %s", busy)
		}
		record, err := Read(paths)
		if errors.Is(err, ErrNotRunning) {
			return
		}
		if address, err := url.Parse(record.URL()); err != nil || !loopback.IsHost(address.Hostname()) {
			t.Errorf("the address is %s", record.URL())
		}
	})
}
