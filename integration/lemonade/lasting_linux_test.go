package lemonade

import (
	"fmt"
	"os"
	"os/exec"
	"syscall"
	"testing"

	"gaiad/internal/testkit"
)

func TestTheLastingAddressRefusesAnotherUser(t *testing.T) {
	if os.Geteuid() != 0 {
		t.Skip("only root can run a program as another user")
	}
	s, port := oldGAIA(t)
	s.Start()
	const call = `exec 3<>/dev/tcp/127.0.0.1/%d; printf 'GET /api/v1/models HTTP/1.0\r\nHost: localhost\r\n\r\n' >&3; cat <&3`
	stranger := exec.Command("bash", "-c", fmt.Sprintf(call, port))
	stranger.Dir, stranger.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534}}
	reply, err := stranger.Output()
	testkit.Check(t, err)
	testkit.Contains(t, string(reply), "403 Forbidden", "belongs to another user")
}
