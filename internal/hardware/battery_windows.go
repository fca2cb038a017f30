package hardware

import (
	"context"
	"unsafe"

	"golang.org/x/sys/windows"
)

var getSystemPowerStatus = windows.NewLazySystemDLL("kernel32.dll").NewProc("GetSystemPowerStatus")

func systemBattery(context.Context) Battery {
	const noBattery = 128 // also set in the flags for an unknown state
	var status struct {
		mains, flags, percent, _ byte
		_, _                     uint32
	}
	succeeded, _, _ := getSystemPowerStatus.Call(uintptr(unsafe.Pointer(&status)))
	if succeeded == 0 || status.flags&noBattery != 0 || status.percent > 100 {
		return Battery{}
	}
	return Battery{Present: true, InUse: status.mains == 0, Percent: int(status.percent)}
}
