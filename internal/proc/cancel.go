//go:build darwin || windows

package proc

import "context"

// onCancel calls wake when ctx ends. Once stop returns, wake is not running, so its handle may be closed.
func onCancel(ctx context.Context, wake func()) (stop func()) {
	woken := make(chan struct{})
	prevent := context.AfterFunc(ctx, func() {
		wake()
		close(woken)
	})
	return func() {
		if !prevent() {
			<-woken
		}
	}
}
