package hardware

import (
	"strings"
	"testing"
	"testing/fstest"

	"gaiad/internal/testkit"
)

// kernelFiles takes path=text pairs.
func kernelFiles(pairs ...string) fstest.MapFS {
	files := fstest.MapFS{}
	for _, pair := range pairs {
		name, text, _ := strings.Cut(pair, "=")
		files[name] = &fstest.MapFile{Data: []byte(text + "\n")}
	}
	return files
}

func TestBatteries(t *testing.T) {
	const low = "BAT0/type=Battery BAT0/capacity=10 BAT0/status=Discharging BAT0/energy_full=20000000 "
	for files, want := range map[string]Battery{
		"AC/type=Mains AC/online=1": {},
		"mouse/type=Battery mouse/scope=Device mouse/capacity=5 mouse/status=Discharging":        {},
		low + "AC/type=Mains AC/online=0":                                                        {true, true, 10},
		low + "usb/type=USB usb/online=1":                                                        {true, false, 10},
		low + "BAT1/type=Battery BAT1/capacity=90 BAT1/status=Unknown BAT1/energy_full=60000000": {true, true, 70},
	} {
		testkit.Equal(t, files, batteryIn(kernelFiles(strings.Fields(files)...)), want)
	}
	for output, want := range map[string]Battery{
		"Now drawing from 'AC Power'\n": {},
		"Now drawing from 'AC Power'\n -InternalBattery-0 (id=4653155)\t9%; charging; 2:10 remaining present: true\n":          {true, false, 9},
		"Now drawing from 'Battery Power'\n -InternalBattery-0 (id=4653155)\t18%; discharging; 0:41 remaining present: true\n": {true, true, 18},
	} {
		testkit.Equal(t, output, batteryOfPmset(output), want)
	}
}
