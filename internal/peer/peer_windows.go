package peer

import (
	"encoding/binary"
	"errors"
	"net/netip"
	"slices"
	"unsafe"

	"golang.org/x/sys/windows"
)

type socket struct {
	mine bool
	pid  int
}

func (s socket) owner() int { return s.pid }

var getExtendedTCPTable = windows.NewLazySystemDLL("iphlpapi.dll").NewProc("GetExtendedTcpTable")

// rowLayout gives the offsets in MIB_TCPROW_OWNER_MODULE, or in its IPv6 twin.
type rowLayout struct{ family, size, local, localPort, remote, remotePort, pid, created int }

var (
	ipv4Row = rowLayout{family: windows.AF_INET, size: 160, local: 4, localPort: 8, remote: 12, remotePort: 16, pid: 20, created: 24}
	ipv6Row = rowLayout{family: windows.AF_INET6, size: 192, local: 0, localPort: 20, remote: 24, remotePort: 44, pid: 52, created: 56}
)

func findSocket(local, remote netip.AddrPort) (socket, error) {
	layout := ipv6Row
	if local.Addr().Is4() {
		layout = ipv4Row
	}
	rows, err := readTable(layout)
	if err != nil {
		return socket{}, err
	}
	for row := range slices.Chunk(rows, layout.size) {
		pid := binary.NativeEndian.Uint32(row[layout.pid:])
		if pid != 0 && names(row[layout.local:], row[layout.localPort:], local) && names(row[layout.remote:], row[layout.remotePort:], remote) {
			mine, err := isMine(pid, binary.NativeEndian.Uint64(row[layout.created:]))
			return socket{mine: mine, pid: int(pid)}, err
		}
	}
	return socket{}, errNotListed
}

func names(host, port []byte, wanted netip.AddrPort) bool {
	address, _ := netip.AddrFromSlice(host[:wanted.Addr().BitLen()/8])
	return binary.BigEndian.Uint16(port) == wanted.Port() && address == wanted.Addr()
}

func readTable(layout rowLayout) (rows []byte, err error) {
	const withOwnerModule, firstRow = 7, 8 // TCP_TABLE_OWNER_MODULE_CONNECTIONS; a count and its padding come first
	for size := uint32(64 << 10); ; size *= 2 {
		table := make([]byte, size)
		code, _, _ := getExtendedTCPTable.Call(
			uintptr(unsafe.Pointer(&table[0])), uintptr(unsafe.Pointer(&size)), 0, uintptr(layout.family), withOwnerModule, 0)
		if code == 0 {
			return table[firstRow:][:int(binary.NativeEndian.Uint32(table))*layout.size], nil
		}
		if windows.Errno(code) != windows.ERROR_INSUFFICIENT_BUFFER {
			return nil, windows.Errno(code)
		}
	}
}

// isMine takes the time at which the socket was made, since a process younger than that has only inherited the pid.
func isMine(pid uint32, socketCreated uint64) (bool, error) {
	process, err := windows.OpenProcess(windows.PROCESS_QUERY_LIMITED_INFORMATION, false, pid)
	if err != nil {
		return false, err
	}
	defer func() { _ = windows.CloseHandle(process) }()
	var started, unused windows.Filetime
	if err := windows.GetProcessTimes(process, &started, &unused, &unused, &unused); err != nil {
		return false, err
	}
	if socketCreated != 0 && uint64(started.HighDateTime)<<32|uint64(started.LowDateTime) > socketCreated {
		return false, errNotListed
	}
	var token windows.Token
	if err := windows.OpenProcessToken(process, windows.TOKEN_QUERY, &token); err != nil {
		return false, err
	}
	defer token.Close()
	theirs, theirErr := token.GetTokenUser()
	ours, ourErr := windows.GetCurrentProcessToken().GetTokenUser()
	err = errors.Join(theirErr, ourErr)
	return err == nil && theirs.User.Sid.Equals(ours.User.Sid), err
}
