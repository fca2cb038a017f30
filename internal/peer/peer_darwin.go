package peer

import (
	"encoding/binary"
	"net/netip"
	"os"

	"golang.org/x/sys/unix"
)

type socket struct {
	mine bool
	pid  int
}

func (s socket) owner() int { return s.pid }

// The table is a header and then records, each with its length and kind. A connection's record comes before its socket's.
const (
	headerSize     = 24
	connectionKind = 0x10 // XSO_INPCB
	socketKind     = 0x01 // XSO_SOCKET
)

// connectionRecord is the start of xinpcb_n, in netinet/in_pcb.h.
type connectionRecord struct {
	_                     [16]byte
	RemotePort, LocalPort [2]byte
	_                     [24]byte
	Versions              uint8
	_                     [3]byte
	Remote, Local         [16]byte
}

// socketRecord is the start of xsocket_n, in sys/socketvar.h.
type socketRecord struct {
	_        [64]byte
	UID, PID uint32
}

func findSocket(local, remote netip.AddrPort) (socket, error) {
	table, err := unix.SysctlRaw("net.inet.tcp.pcblist_n")
	if err != nil {
		return socket{}, err
	}
	matched := false
	for at := headerSize; at+8 <= len(table); {
		size, kind := int(binary.NativeEndian.Uint32(table[at:])), binary.NativeEndian.Uint32(table[at+4:])
		if size <= headerSize || at+size > len(table) { // the header is repeated at the end
			break
		}
		record := table[at : at+size]
		at += (size + 7) &^ 7
		if kind == connectionKind {
			var c connectionRecord
			_, err = binary.Decode(record, binary.NativeEndian, &c)
			matched = err == nil && c.address(c.Local, c.LocalPort) == local && c.address(c.Remote, c.RemotePort) == remote
		} else if kind == socketKind && matched {
			var s socketRecord
			_, err = binary.Decode(record, binary.NativeEndian, &s)
			return socket{mine: int(s.UID) == os.Geteuid(), pid: int(s.PID)}, err
		}
	}
	return socket{}, errNotListed
}

func (c connectionRecord) address(host [16]byte, port [2]byte) netip.AddrPort {
	const ipv4 = 1 // INP_IPV4
	address := netip.AddrFrom16(host)
	if c.Versions&ipv4 != 0 {
		address = netip.AddrFrom4([4]byte(host[12:]))
	}
	return netip.AddrPortFrom(address, binary.BigEndian.Uint16(port[:]))
}
