package peer

import (
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"gaiad/internal/testkit"
)

func TestAnotherUsersConnectionIsRefusedBeforeAndAfterItCloses(t *testing.T) {
	listener := listen(t, "127.0.0.1")
	caller := exec.Command("bash", "-c", fmt.Sprintf("exec 3<>/dev/tcp/127.0.0.1/%d; read", listener.Addr().(*net.TCPAddr).Port))
	caller.Dir, caller.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uint32(os.Geteuid() + 1)}}
	input, err := caller.StdinPipe()
	testkit.Check(t, err)
	if err := caller.Start(); err != nil {
		t.Skipf("cannot run a program as another user: %v", err)
	}
	accepted := accept(t, listener)
	if _, err := Prove(accepted); !errors.Is(err, ErrOtherUser) {
		t.Errorf("while it is open: %v", err)
	}
	testkit.Check(t, input.Close())
	_ = caller.Wait()
	_, _ = io.Copy(io.Discard, accepted)
	if _, err := Prove(accepted); !errors.Is(err, errNotListed) {
		t.Errorf("once it is closed: %v", err)
	}
}
