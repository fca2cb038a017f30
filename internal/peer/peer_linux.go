package peer

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strconv"

	"golang.org/x/sys/unix"
)

type socket struct {
	mine  bool
	inode uint32
}

// socketID, diagRequest and diagReply are the structures of sock_diag(7), behind their netlink header.
type socketID struct {
	LocalPort, RemotePort [2]byte
	Local, Remote         [16]byte
	Interface             uint32
	Cookie                uint64
}

type diagRequest struct {
	Header                 unix.NlMsghdr
	Family, Protocol, _, _ uint8
	States                 uint32
	ID                     socketID
}

type diagReply struct {
	Header              unix.NlMsghdr
	_                   [4]uint8
	ID                  socketID
	_, _, _, UID, Inode uint32
}

func findSocket(local, remote netip.AddrPort) (socket, error) {
	const anyState, anyCookie = ^uint32(0), ^uint64(0)
	request := diagRequest{Family: unix.AF_INET6, Protocol: unix.IPPROTO_TCP, States: anyState, ID: socketID{Cookie: anyCookie}}
	request.Header = unix.NlMsghdr{Len: uint32(binary.Size(request)), Type: unix.SOCK_DIAG_BY_FAMILY, Flags: unix.NLM_F_REQUEST}
	if local.Addr().Is4() {
		request.Family = unix.AF_INET
	}
	binary.BigEndian.PutUint16(request.ID.LocalPort[:], local.Port())
	binary.BigEndian.PutUint16(request.ID.RemotePort[:], remote.Port())
	copy(request.ID.Local[:], local.Addr().AsSlice())
	copy(request.ID.Remote[:], remote.Addr().AsSlice())

	reply, err := askKernel(request)
	if err != nil {
		return socket{}, err
	}
	// A closed socket has no inode, and passes for root's. For one that has gone, the kernel offers a listener on its port.
	if reply.Inode == 0 || reply.ID.RemotePort != request.ID.RemotePort {
		return socket{}, errNotListed
	}
	return socket{mine: int(reply.UID) == os.Geteuid(), inode: reply.Inode}, nil
}

func askKernel(request diagRequest) (reply diagReply, err error) {
	link, err := unix.Socket(unix.AF_NETLINK, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, unix.NETLINK_SOCK_DIAG)
	if err != nil {
		return reply, os.NewSyscallError("socket", err)
	}
	defer func() { _ = unix.Close(link) }()
	message, _ := binary.Append(nil, binary.NativeEndian, request)
	_, sendErr := unix.Write(link, message) // the kernel has replied when this returns
	received := make([]byte, 1024)
	_, readErr := unix.Read(link, received)
	_, _ = binary.Decode(received, binary.NativeEndian, &reply)
	err = errors.Join(sendErr, readErr)
	if err == nil && reply.Header.Type != unix.SOCK_DIAG_BY_FAMILY {
		err = errNotListed
	}
	return reply, err
}

func (s socket) owner() int {
	wanted := fmt.Sprintf("socket:[%d]", s.inode)
	processes, _ := filepath.Glob("/proc/[0-9]*")
	for _, process := range slices.Backward(processes) { // a caller is more often new than old
		files, _ := os.ReadDir(process + "/fd")
		for _, file := range files {
			target, _ := os.Readlink(process + "/fd/" + file.Name())
			if target == wanted {
				pid, _ := strconv.Atoi(filepath.Base(process))
				return pid
			}
		}
	}
	return 0
}
