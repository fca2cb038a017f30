package gpumemory

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"testing/fstest"
	"time"

	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func machineOf(t *testing.T, system string, ram int, gpu string) hardware.Machine {
	t.Helper()
	m := hardware.Machine{Host: &hardware.Host{
		System: system, Memory: proc.SystemMemory{Total: uint64(ram-2) << 30}, Adapters: []hardware.Adapter{{Name: "Radeon", MemoryBytes: 2 << 30}},
	}}
	testkit.Check(t, json.Unmarshal(fmt.Appendf(nil, `{"Physical Memory":"%d GB","devices":{%s}}`, ram, gpu), &m))
	return m
}

const (
	linuxAPU   = `"amd_igpu":{"vram_gb":0.5,"virtual_mem_gb":15}`
	windowsAPU = `"amd_igpu":{"name":"Radeon"}`
)

func TestDescribe(t *testing.T) {
	for _, test := range []struct {
		name, system string
		ram          int
		gpu, want    string
	}{
		{"Linux", "linux", 64, linuxAPU, "pool 16.6, setting 16.1 of 50, presets 32 48 50, Qwen at 29, recommends 32, type 7812500"},
		{"Windows", "windows", 48, windowsAPU, "pool 26.8, setting 2.1 of 19, presets 16 19, Qwen at 7, recommends 16, type 15"},
		{"Windows, where Lemonade reports it", "windows", 64, linuxAPU, "pool 16.6, setting 0.5 of 36, presets 16 32 36, Qwen at 13, recommends 16, type 15"},
		{"large enough already", "windows", 128, windowsAPU, "pool 69.8, setting 2.1 of 103, presets 16 32 48 64 80 96 103, type 96"},
		{"too small for any setting", "windows", 32, windowsAPU, "pool 18.3, setting 2.1 of 2, presets"},
		{"a discrete GPU", "linux", 64, `"nvidia_gpu":{"vram_gb":24}`, "this machine's GPU has memory of its own"},
		{"no GPU", "linux", 64, ``, "this machine has no GPU"},
		{"a Mac", "darwin", 64, `"metal":{"vram_gb":48}`, "only Linux and Windows have such a setting"},
	} {
		t.Run(test.name, func(t *testing.T) {
			machine := machineOf(t, test.system, test.ram, test.gpu)
			d, err := Describe(home.Paths{Root: t.TempDir()}, machine, nil)
			testkit.Check(t, err)
			testkit.Equal(t, "the description", summary(d), test.want)
			testkit.Equal(t, "there is advice", Advise(machine) != nil, d.ShowInSetup)
		})
	}
}

func summary(d GPUMemory) string {
	if !d.Applies {
		return *d.HiddenReason
	}
	words := []string{fmt.Sprintf("pool %g, setting %g of %g, presets", d.GPUGB, d.Setting.CurrentGB, d.Setting.MaxGB)}
	for _, preset := range d.Presets {
		words = append(words, fmt.Sprint(preset.SettingGB))
	}
	text := strings.Join(words, " ")
	if d.ShowInSetup {
		text += fmt.Sprintf(", Qwen at %g, recommends %g", *d.Models[0].FitsAtGB, *d.RecommendedGB)
	}
	if d.GuidedValue != nil {
		text += ", type " + *d.GuidedValue
	}
	return text
}

func TestLinuxStepsNameWhereTheLimitComesFrom(t *testing.T) {
	const module = "sys/module/ttm/parameters/pages_limit sys/module/ttm/initstate"
	for _, test := range []struct{ files, commandLine, want string }{
		{module, "quiet", "`options ttm pages_limit=9`"},
		{"sys/module/amdttm/parameters/pages_limit sys/module/amdttm/initstate", "quiet", "`options amdttm pages_limit=9`"},
		{"", "amdgpu.gttsize=1", "/etc/modprobe.d/ttm.conf"},
		{"sys/module/ttm/parameters/pages_limit", "quiet", "`ttm.pages_limit=9` on the kernel command line"},
		{module, "amdgpu.gttsize=1", "kernel command line"},
		{module + " run/ostree-booted", "quiet", "rpm-ostree kargs"},
	} {
		root := fstest.MapFS{"proc/cmdline": {Data: []byte(test.commandLine)}}
		for name := range strings.FieldsSeq(test.files) {
			root[name] = &fstest.MapFile{Data: []byte("100\n")}
		}
		testkit.Contains(t, linuxSteps(root, "9")[0], test.want)
	}
}

func TestRecordState(t *testing.T) {
	for _, test := range []struct {
		system                 string
		previous, target, live float64
		booted                 int64
		want                   string
	}{
		{"linux", 16, 32, 32, 50, "restart_required"},
		{"linux", 16, 32, 32.9, 150, "took_effect"},
		{"linux", 16, 32, 48, 150, "not_applied"},
		{"windows", 16, 32, 48, 150, "took_effect"},
		{"windows", 48, 16.11, 17.18, 150, "took_effect"},
		{"windows", 48, 16, 48, 150, "not_applied"},
	} {
		r := record{SettingGB: &test.target, PreviousGB: &test.previous, Epoch: 100}
		testkit.Equal(t, fmt.Sprint(test), r.state(split{system: test.system, current: test.live}, time.Unix(test.booted, 0)), test.want)
	}
}

func TestRecordKeepsWhatGAIANeedsToRevert(t *testing.T) {
	paths, machine := home.Paths{Root: t.TempDir()}, machineOf(t, "linux", 64, linuxAPU)
	testkit.WriteFile(t, recordPath(paths), `{"setting_gb":48,"source":"apply","linux":{"module":"ttm","previous_conf":"# mine"}}`)
	testkit.Check(t, Record(paths, machine, 32))
	testkit.Check(t, Dismiss(paths))
	testkit.Contains(t, testkit.ReadFile(t, recordPath(paths)), `"# mine"`, `"dismissed": true`, `"pages": 7812500`)
	d, err := Describe(paths, machine, nil)
	testkit.Check(t, err)
	testkit.Equal(t, "pending", d.Pending, nil)

	testkit.WriteFile(t, recordPath(paths), `{}`)
	testkit.ErrorContains(t, Record(paths, machine, 32), "has no setting_gb")
}
