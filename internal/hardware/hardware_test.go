package hardware

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"

	"gaiad/internal/modelid"
	"gaiad/internal/proc"
	"gaiad/internal/testkit"
)

func machineOf(t *testing.T, ram int, devices string, host *Host) Machine {
	t.Helper()
	m := Machine{Host: host}
	testkit.Check(t, json.Unmarshal(fmt.Appendf(nil, `{"Physical Memory":"%d.00 GB","devices":{%s}}`, ram, devices), &m))
	return m
}

const (
	linuxAPU   = `"amd_gpu":[{"available":true,"integrated":true,"vram_gb":0.5,"virtual_mem_gb":62}]`
	windowsAPU = `"amd_gpu":[{"name":"Radeon 8060S","integrated":true}]`
)

func windowsWith(carveOutGiB uint64) *Host {
	return &Host{System: "windows", Adapters: []Adapter{{Name: "Basic Display", MemoryBytes: 1 << 20}, {Name: "Radeon 8060S", MemoryBytes: carveOutGiB << 30}}}
}

func TestMachinePoolAndWindow(t *testing.T) {
	for _, test := range []struct {
		name    string
		ram     int
		devices string
		host    *Host
		pool    float64
		source  string
		window  int // modelid.Qwen's
	}{
		{"an integrated GPU on Linux", 128, linuxAPU, nil, 62.5, "AMD iGPU", 262144},
		{"an integrated GPU on Windows", 128, windowsAPU, windowsWith(32), 80, "AMD iGPU", 262144},
		{"a small carve-out on Windows", 64, windowsAPU, windowsWith(2), 33, "AMD iGPU", 139264},
		{"a carve-out that cannot be read", 128, windowsAPU, nil, 0, "", 65536},
		{"one object under amd_igpu", 32, `"amd_igpu":{"vram_gb":4,"virtual_mem_gb":14}`, nil, 18, "AMD iGPU", 65536},
		{"an integrated GPU beside a larger one", 32, `"amd_dgpu":[{"vram_gb":48}],"amd_igpu":{"vram_gb":2}`, nil, 2, "AMD iGPU", 65536},
		{"a discrete AMD GPU", 64, `"amd_gpu":[{"vram_gb":32,"virtual_mem_gb":30}]`, nil, 32, "AMD GPU", 90112},
		{"the first of two GPUs", 64, `"nvidia_gpu":[{"vram_gb":48}],"amd_dgpu":[{"vram_gb":16}]`, nil, 16, "AMD GPU", 65536},
		{"an NVIDIA GPU", 64, `"nvidia_gpu":[{"available":false,"vram_gb":80},{"vram_gb":34}]`, nil, 34, "NVIDIA GPU", 180224},
		{"a Mac", 48, `"metal":{"available":true,"vram_gb":35}`, nil, 35, "Apple GPU", 221184},
		{"a GPU with no figure", 64, `"nvidia_gpu":[{"available":true}]`, nil, 0, "", 65536},
		{"no GPU", 31, `"amd_gpu":[],"nvidia_gpu":[{"available":false}],"metal":null`, nil, 31, "System RAM", 65536},
		{"no GPU and no figure", 0, ``, nil, 0, "", 65536},
		{"just enough for the largest window", 64, `"nvidia_gpu":{"vram_gb":35.8}`, nil, 35.8, "NVIDIA GPU", 262144},
	} {
		t.Run(test.name, func(t *testing.T) {
			m := machineOf(t, test.ram, test.devices, test.host)
			testkit.Equal(t, "the pool", fmt.Sprint(m.Pool().GiB, m.Pool().Source), fmt.Sprint(test.pool, test.source))
			testkit.Equal(t, "Qwen's window", m.Window(modelid.Qwen), test.window)
			testkit.Equal(t, "Gemma's window", m.Window(modelid.Gemma), 65536)
		})
	}
}

func TestMachineWithAnNPU(t *testing.T) {
	m := machineOf(t, 64, windowsAPU+`,"amd_npu":{"available":true}`, windowsWith(16))
	testkit.Equal(t, "its pool", m.PoolFor(modelid.GemmaNPU), Pool{GiB: 48, Source: "NPU, system RAM"})
	testkit.Equal(t, "without one", machineOf(t, 64, `"amd_npu":{"available":false}`, nil).PoolFor(modelid.GemmaNPU), Pool{})
	other := modelid.Model{ID: "other-FLM"}
	testkit.Equal(t, "windows", fmt.Sprint(m.Window(modelid.GemmaNPU), m.Window(other), m.Window(modelid.Model{ID: "other"})), "65536 32768 65536")
	testkit.Equal(t, "caps", fmt.Sprint(Cap(modelid.GemmaNPU, 131072), Cap(other, 131072), Cap(modelid.Gemma, 131072)), "65536 32768 131072")
}

func TestModelNeeds(t *testing.T) {
	var needs []string
	for _, model := range modelid.ChatModels {
		needs = append(needs, fmt.Sprintf("%.1f", model.Need(modelid.UsualWindow)))
	}
	testkit.Equal(t, "needs", strings.Join(needs, " "), "26.8 8.3 15.3 70.0 89.6 10.6 24.2")
	testkit.Equal(t, "Qwen in 26.80 and 26.81", fmt.Sprint(modelid.Qwen.FitsIn(26.80), modelid.Qwen.FitsIn(26.81)), "false true")
}

func TestMachineFreeMemory(t *testing.T) {
	memory := proc.SystemMemory{Total: 128e9, Available: 30e9, SwapFree: 8e9}
	linux := &Host{System: "linux", Memory: memory, Cards: []Card{{VRAM: 34e9, VRAMUsed: 4e9, GTT: 64e9}, {VRAM: 0.5e9, GTT: 64e9, GTTUsed: 30e9}}}
	windows := windowsWith(32)
	windows.Memory = memory
	for _, test := range []struct {
		name, devices string
		host          *Host
		want          Free
		window        int // of modelid.Qwen's 262144
	}{
		{"no GPU", ``, linux, Free{Known: true, GB: 30, LimitGB: 38}, 106496},
		{"a Mac", `"metal":{"vram_gb":96}`, &Host{System: "darwin", Memory: memory}, Free{Known: true, GB: 30, LimitGB: 38}, 106496},
		{"integrated on Linux", linuxAPU, linux, Free{Known: true, GB: 30.5, LimitGB: 34.5}, 131072},
		{"integrated on Windows", windowsAPU, windows, Free{Known: true, GB: 62, LimitGB: 70}, 262144},
		{"discrete on Linux", `"amd_gpu":[{"vram_gb":32}]`, linux, Free{Known: true, GB: 30, LimitGB: 30}, 106496},
		{"a full machine", ``, &Host{Memory: proc.SystemMemory{Total: 32e9, Available: 1e9}}, Free{Known: true, GB: 1, LimitGB: 1}, 32768},
		{"a failed reading", linuxAPU, &Host{System: "linux", Memory: memory}, Free{Failed: true}, 262144},
		{"NVIDIA", `"nvidia_gpu":[{"vram_gb":48}]`, linux, Free{}, 262144},
		{"another machine", linuxAPU, nil, Free{}, 262144},
	} {
		t.Run(test.name, func(t *testing.T) {
			free := machineOf(t, 128, test.devices, test.host).Free(modelid.Qwen)
			testkit.Equal(t, "free", free, test.want)
			testkit.Equal(t, "the window", Shrink(modelid.Qwen, 262144, free, false), test.window)
		})
	}
}

func TestMachineBackend(t *testing.T) {
	for _, test := range []struct {
		gpu                               bool
		own, device, chosen, states, want string
	}{
		{false, "", "gpu", "", "cpu=installable vulkan=installable", "llamacpp:cpu"},
		{false, "vulkan", "gpu", "", "cpu=installable vulkan=installable", "llamacpp:vulkan"},
		{false, "", "gpu", "", "cpu=installable metal=installable", "llamacpp:metal"},
		{true, "cpu", "gpu", "", "cpu=installable vulkan=installable rocm=installable", "llamacpp:vulkan"},
		{true, "cuda", "gpu", "", "cpu=installable vulkan=installable cuda=installable", "llamacpp:cuda"},
		{true, "vulkan", "cpu", "", "cpu=installable vulkan=installable", "llamacpp:cpu"},
		{true, "", "gpu", "", "cpu=installable vulkan=unsupported", "llamacpp:cpu"},
		{true, "", "gpu", "", "vulkan=update_required", "llamacpp:vulkan"},
		{true, "", "gpu", "", "rocm=update_available vulkan=installable", ""},
		{true, "", "gpu", "rocm", "rocm=installable vulkan=installed", "llamacpp:rocm"},
	} {
		backends := map[string]Backend{}
		for pair := range strings.FieldsSeq(test.states) {
			name, state, _ := strings.Cut(pair, "=")
			backends[name] = Backend{State: state}
		}
		m := Machine{Recipes: map[string]Recipe{"llamacpp": {test.own, backends}}}
		m.Devices.AMD = devices{{Available: &test.gpu}}
		got, err := m.BackendFor("llamacpp", test.device, test.chosen)
		testkit.Check(t, err)
		testkit.Equal(t, fmt.Sprint(test), got, test.want)
	}
}
