package connections

import (
	"context"
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"gaiad/internal/fault"
	"gaiad/internal/filelock"
)

// lockWait is how long GAIA waits for each lock, too.
const lockWait = 15 * time.Second

// lockRefresh keeps GAIA's programs from spending the same refresh token. Those before 0.27 refresh
// under the provider's lock and later ones under the account's, so it takes both, in GAIA's order.
func lockRefresh(ctx context.Context, dir, provider string) (unlock func(), err error) {
	if dir == "" {
		return func() {}, nil
	}
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fault.Errorf("cannot create the folder of GAIA's refresh locks: %w", err).Fix("fix its permissions")
	}
	take := func(name string) (*filelock.Lock, error) {
		lock, err := filelock.Wait(ctx, filepath.Join(dir, provider+"."+name+".lock"), lockWait)
		if err != nil {
			return nil, fmt.Errorf("cannot take GAIA's refresh lock: %w; gaiad keeps trying", err)
		}
		return lock, nil
	}
	ofProvider, err := take("refresh")
	if err != nil {
		return nil, err
	}
	digest := sha256.Sum256([]byte(slot))
	ofAccount, err := take(fmt.Sprintf("account-%x", digest[:8]))
	if err != nil {
		ofProvider.Release()
		return nil, err
	}
	return func() {
		ofAccount.Release()
		ofProvider.Release()
	}, nil
}
