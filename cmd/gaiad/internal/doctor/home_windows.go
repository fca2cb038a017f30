package doctor

import (
	"errors"
	"io/fs"

	"golang.org/x/sys/windows"

	"gaiad/internal/remedy"
)

// usable asks for the right to read and write, and uses neither.
func usable(path string, _ fs.FileInfo) bool {
	name, err := windows.UTF16PtrFromString(path)
	if err != nil {
		return false
	}
	const share = windows.FILE_SHARE_READ | windows.FILE_SHARE_WRITE | windows.FILE_SHARE_DELETE
	handle, err := windows.CreateFile(name, windows.FILE_READ_DATA|windows.FILE_WRITE_DATA, share, nil,
		windows.OPEN_EXISTING, windows.FILE_FLAG_BACKUP_SEMANTICS, 0)
	if err == nil {
		_ = windows.CloseHandle(handle)
	}
	return !errors.Is(err, windows.ERROR_ACCESS_DENIED)
}

// openToAll has nothing to go by: a mode here says nothing of other users.
func openToAll(fs.FileInfo) bool { return false }

// fullControl is icacls' grant of every right to the user.
const fullControl = `"${env:USERNAME}:F"`

func regainCommand(path string, _ fs.FileInfo) string {
	return "icacls " + remedy.Quote(path) + " /grant " + fullControl + " /T"
}

// hideCommand joins its steps with a semicolon, since the PowerShell that comes with Windows has no &&.
func hideCommand(path string) string {
	return "icacls " + remedy.Quote(path) + " /reset; icacls " + remedy.Quote(path) + " /inheritance:r /grant:r " + fullControl
}

func usageCommand(folder string) string {
	return "Get-ChildItem -LiteralPath " + remedy.Quote(folder) +
		" -Recurse -File | Sort-Object Length | Select-Object -Last 20 Length, FullName"
}

func exportCommand(upper, _, value string) string {
	return "$env:" + upper + " = " + remedy.Quote(value)
}

func unsetCommand(name string) string { return "Remove-Item Env:" + name }
