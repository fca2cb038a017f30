package lemonade

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"gaiad/client"
	"gaiad/internal/clock"
	"gaiad/internal/fault"
	"gaiad/internal/proc"
)

const (
	versionCheck  = 10 * time.Second // while a server runs
	swapCheck     = time.Second      // while the wanted version waits for it to be idle
	pinMaxAge     = time.Second      // saves a burst of requests the search for GAIA
	downloadWait  = 20 * time.Second // before a start makes do with another version
	downloadRetry = time.Hour
)

// upgrade is the progress towards the wanted version. Server.mu guards it.
type upgrade struct {
	pin     gaiaPin
	pinRead time.Time

	download *releaseDownload // the latest
	unusable string           // a version that did not start, and is not swapped to again
}

// releaseDownload is one try at fetching the wanted version.
type releaseDownload struct {
	version string
	slow    context.Context // ends when a start should wait for it no longer
	endWait context.CancelFunc

	// Server.mu guards these.
	ended time.Time
	err   error
}

func (s *Server) wanted() wanted {
	var state upgrade
	s.update(func() { state = s.upgrade })
	if time.Since(state.pinRead) > pinMaxAge {
		state.pin = readGAIAPin(s.paths)
		s.update(func() { s.upgrade.pin, s.upgrade.pinRead = state.pin, time.Now() })
	}
	return wantedBy(s.paths, state.pin)
}

// startOrder lists the versions to try: the wanted one, and the newest of the others.
func (s *Server) startOrder(want wanted) []string {
	others := Installed(s.paths)
	i := slices.Index(others, want.version)
	if i < 0 {
		return others[:min(1, len(others))]
	}
	others = slices.Delete(others, i, i+1)
	return append([]string{want.version}, others[:min(1, len(others))]...)
}

// swapDue reports whether the wanted version is ready to replace the one that runs.
func (s *Server) swapDue(running string, want wanted) bool {
	var unusable string
	s.update(func() { unusable = s.upgrade.unusable })
	return running != want.version && unusable != want.version && HoldsServer(ReleaseFolder(s.paths, want.version))
}

// outdated returns why a server should be replaced now, or "".
func (s *Server) outdated(ctx context.Context, found *lemond) string {
	want := s.wanted()
	if !s.swapDue(found.Version, want) || !found.proven || found.ownedByAnotherDaemon() {
		return ""
	}
	activity, _ := found.activity(ctx)
	if activity.InFlight != "" || s.Hooks.Idle == nil || !s.Hooks.Idle() {
		return ""
	}
	return "it is idle, and is replaced by " + want.String()
}

// followWanted notices a new wanted version, or a hand edit that chooses another server, for as long as
// this one runs. An ensure does the swap.
func (s *Server) followWanted(running context.Context, version string) {
	for pause := swapCheck; clock.AwaitTick(running, pause); {
		if s.displaced() {
			pause = swapCheck
			s.stopDisplaced(running)
			continue
		}
		want := s.wanted()
		pause = versionCheck
		if s.downloadWanted(want) != nil {
			pause = swapCheck
		}
		if s.swapDue(version, want) {
			pause = swapCheck
			_, _, _ = s.begin(running, client.LaunchRequest{}, "it is the wanted version") // refused only if it is not in use
		}
	}
}

func (s *Server) stopDisplaced(ctx context.Context) {
	_, _ = s.StopIf(ctx, "an external server is now in use", func() bool { // a failure is tried again
		activity, _ := s.supervisedServer().activity(ctx)
		return activity.InFlight == ""
	})
}

// awaitWanted gives a missing version a short time to arrive, so that another is not started only to be replaced.
func (s *Server) awaitWanted(ctx context.Context) {
	if held := s.supervisedServer(); held != nil && held.process.Alive() {
		return
	}
	download := s.downloadWanted(s.wanted())
	if download == nil || s.find(ctx) != nil {
		return
	}
	select {
	case <-download.slow.Done():
	case <-ctx.Done():
	}
}

// downloadWanted returns the download in progress, beginning one if it is due.
func (s *Server) downloadWanted(want wanted) *releaseDownload {
	if !want.needsDownload(Installed(s.paths)) || s.external() {
		return nil
	}
	var last releaseDownload
	var current *releaseDownload
	s.update(func() {
		current = s.upgrade.download
		if current != nil {
			last = *current
		}
	})
	switch {
	case current != nil && last.ended.IsZero():
		return current
	case last.version == want.version && last.err != nil && time.Since(last.ended) < downloadRetry, s.gaiaInit() != nil:
		return nil
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.upgrade.download == current {
		download := &releaseDownload{version: want.version}
		download.slow, download.endWait = context.WithTimeout(s.life, downloadWait)
		s.upgrade.download = download
		s.goLocked(func() { s.download(download, want) })
	}
	return s.upgrade.download
}

func (s *Server) download(download *releaseDownload, want wanted) {
	defer download.endWait()
	s.events.Info("lemonade.downloading", "", "downloading %s", want)
	release := Release{Version: want.version, SHA256: want.digestOf(want.version)}
	_, err := release.install(s.life, s.paths, silentProgress{}, func(error) { download.endWait() })
	s.update(func() { download.ended, download.err = time.Now(), err })
	if err != nil && s.life.Err() == nil {
		s.events.Warn("lemonade.download", "", "another version serves in place of %s: %v", want, err)
	}
}

type silentProgress struct{}

func (silentProgress) Say(string, ...any) {}
func (silentProgress) Bar(int64, int64)   {}

// gaiaInit refuses while GAIA's own init runs in this home. That stops the old version, and fails if
// someone starts it again before the new one is downloaded.
func (s *Server) gaiaInit() error {
	for _, command := range proc.GAIACommands("init") {
		if paths, _ := command.Home(); paths.Lemonade == s.paths.Lemonade && !command.RunsThisProgram() {
			return unavailable("`gaia init` (pid %d) is installing Lemonade", command.PID).Fix("wait for it").Retry(2 * time.Second)
		}
	}
	return nil
}

// versionNote says why the wanted version does not serve, if it does not.
func (s *Server) versionNote(serving string, want wanted, installed []string) (note, fix string) {
	var download releaseDownload
	var unusable string
	s.update(func() {
		unusable = s.upgrade.unusable
		if s.upgrade.download != nil && s.upgrade.download.version == want.version {
			download = *s.upgrade.download
		}
	})
	var why string
	switch {
	case serving == "" || serving == want.version:
		return "", ""
	case unusable == want.version:
		why, fix = "did not start", "read "+s.LogPath()
	case slices.Contains(installed, want.version):
		why, fix = "takes over once Lemonade is idle", "to switch now, run `gaiad lemonade stop`"
	case download.err != nil && !errors.Is(download.err, context.Canceled):
		why, fix = "could not be installed: "+fault.Explain(download.err).Cause, "run `gaiad lemonade install`"
	case download.version != "":
		why = "is being downloaded"
	default:
		why, fix = "is not installed", "run `gaiad lemonade install`"
	}
	return fmt.Sprintf("%s serves, and %s, %s", serving, want, why), fix
}
