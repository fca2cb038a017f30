package client

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"gaiad/internal/testkit"
)

func TestPollInstallAsksAgainAfterASilence(t *testing.T) {
	pollPastSilence := func(t *testing.T, next InstallStatus, nextErr error) (InstallStatus, error) {
		ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
		defer cancel()
		silent := true
		return PollInstall(ctx, "gaia", func(ctx context.Context, _ string) (InstallStatus, error) {
			if !silent {
				return next, nextErr
			}
			silent = false
			<-ctx.Done()
			return InstallStatus{}, ctx.Err()
		}, func(InstallStatus) {})
	}
	synctest.Test(t, func(t *testing.T) {
		status, err := pollPastSilence(t, InstallStatus{Status: InstallCompleted}, nil)
		testkit.Check(t, err)
		testkit.Equal(t, "the install of a slow daemon", status.Status, InstallCompleted)

		_, err = pollPastSilence(t, InstallStatus{}, ErrNotRunning)
		testkit.ErrorContains(t, err, "gaiad stopped before gaia was installed")
	})
}
