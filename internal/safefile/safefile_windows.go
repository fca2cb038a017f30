package safefile

import (
	"errors"
	"os"
	"time"
	"unsafe"

	"golang.org/x/sys/windows"
)

// Create makes a new file that only its owner can open. It fails if path exists.
func Create(path string) (*os.File, error) {
	name, attributes, err := ownerOnly(path, "")
	if err != nil {
		return nil, err
	}
	handle, err := windows.CreateFile(name, windows.GENERIC_WRITE, windows.FILE_SHARE_READ|windows.FILE_SHARE_WRITE,
		attributes, windows.CREATE_NEW, windows.FILE_ATTRIBUTE_NORMAL, 0)
	if err != nil {
		return nil, &os.PathError{Op: "create", Path: path, Err: err}
	}
	return os.NewFile(uintptr(handle), path), nil
}

// Mkdir makes a new folder that only its owner can enter. It fails if path exists.
func Mkdir(path string) error {
	name, attributes, err := ownerOnly(path, "OICI")
	if err != nil {
		return err
	}
	if err := windows.CreateDirectory(name, attributes); err != nil {
		return &os.PathError{Op: "mkdir", Path: path, Err: err}
	}
	return nil
}

// IsPrivate reports whether other users are kept out of path. Some file systems have no ACLs.
func IsPrivate(path string) (bool, error) {
	user, err := currentUser()
	if err != nil {
		return false, err
	}
	descriptor, err := windows.GetNamedSecurityInfo(path, windows.SE_FILE_OBJECT, windows.DACL_SECURITY_INFORMATION)
	if err != nil {
		return false, &os.PathError{Op: "read the ACL of", Path: path, Err: err}
	}
	acl, _, err := descriptor.DACL()
	if err != nil || acl == nil {
		return false, nil //nolint:nilerr // having no ACL lets everyone in
	}
	for i := range uint32(acl.AceCount) {
		var entry *windows.ACCESS_ALLOWED_ACE
		if err := windows.GetAce(acl, i, &entry); err != nil {
			return false, err
		}
		sid := (*windows.SID)(unsafe.Pointer(&entry.SidStart))
		trusted := sid.Equals(user) || sid.IsWellKnown(windows.WinLocalSystemSid) ||
			sid.IsWellKnown(windows.WinBuiltinAdministratorsSid)
		if entry.Header.AceType == windows.ACCESS_ALLOWED_ACE_TYPE && !trusted {
			return false, nil
		}
	}
	return true, nil
}

// ownerOnly builds a protected ACL for the current user, since a file mode sets none here.
func ownerOnly(path, inheritance string) (*uint16, *windows.SecurityAttributes, error) {
	user, err := currentUser()
	if err != nil {
		return nil, nil, err
	}
	descriptor, err := windows.SecurityDescriptorFromString("D:P(A;" + inheritance + ";FA;;;" + user.String() + ")")
	if err != nil {
		return nil, nil, err
	}
	attributes := &windows.SecurityAttributes{SecurityDescriptor: descriptor}
	attributes.Length = uint32(unsafe.Sizeof(*attributes))
	name, err := windows.UTF16PtrFromString(path)
	return name, attributes, err
}

func currentUser() (*windows.SID, error) {
	user, err := windows.GetCurrentProcessToken().GetTokenUser()
	if err != nil {
		return nil, err
	}
	return user.User.Sid, nil
}

// whileShared retries for a moment, because any reader or virus scanner blocks a rename or a delete.
func whileShared(try func() error) error {
	deadline := time.Now().Add(2 * time.Second)
	for {
		err := try()
		shared := errors.Is(err, windows.ERROR_SHARING_VIOLATION) || errors.Is(err, windows.ERROR_ACCESS_DENIED)
		if !shared || time.Now().After(deadline) {
			return err
		}
		time.Sleep(10 * time.Millisecond)
	}
}

// syncDir has nothing to do: NTFS journals renames.
func syncDir(string) {}
