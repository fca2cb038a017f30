// Package hardware holds GAIA's rules for which model suits a machine, and how large a context it gets.
//
// The rules compare Lemonade's memory figures, which are GiB, with needs that are worked out in GB.
// GAIA does the same, and the two must agree.
package hardware

import (
	"bytes"
	"encoding/json"
	"slices"
	"strconv"
	"strings"

	"gaiad/internal/modelid"
)

// GBPerGiB converts Lemonade's figures to those of the API.
const GBPerGiB = 1.073741824

// Machine is what Lemonade's system-info says of the computer that it runs on.
type Machine struct {
	OS             string `json:"OS Version"`
	Processor      string `json:"Processor"`
	PhysicalMemory string `json:"Physical Memory"`
	Devices        struct {
		CPU           devices `json:"cpu"`
		AMD           devices `json:"amd_gpu"`
		AMDIntegrated devices `json:"amd_igpu"`
		AMDDiscrete   devices `json:"amd_dgpu"`
		NVIDIA        devices `json:"nvidia_gpu"`
		Metal         devices `json:"metal"`
		NPU           devices `json:"amd_npu"`
	} `json:"devices"`
	Storage struct {
		Path string `json:"path"`
		Free *int64 `json:"free_bytes"`
	} `json:"model_storage"`
	Recipes map[string]Recipe `json:"recipes"`

	Host *Host `json:"-"` // nil if the server is on another computer
}

// Device is a processor, a GPU or an NPU.
type Device struct {
	Kind       string  `json:"-"`
	Name       string  `json:"name"`
	Family     string  `json:"family"`
	Available  *bool   `json:"available"`
	Integrated bool    `json:"integrated"`
	Cores      int     `json:"cores"`
	Threads    int     `json:"threads"`
	OwnGiB     float64 `json:"vram_gb"`
	SharedGiB  float64 `json:"virtual_mem_gb"`
}

// The kinds of device.
const (
	KindCPU    = "cpu"
	KindAMD    = "amd_gpu"
	KindNVIDIA = "nvidia_gpu"
	KindMetal  = "metal"
	KindNPU    = "amd_npu"
)

// IsAvailable is true of a device that does not say.
func (d Device) IsAvailable() bool { return d.Available == nil || *d.Available }

// devices is a list, which Lemonade may write as one object.
type devices []Device

func (d *devices) UnmarshalJSON(text []byte) error {
	if bytes.HasPrefix(text, []byte("{")) {
		text = slices.Concat([]byte("["), text, []byte("]"))
	}
	return json.Unmarshal(text, (*[]Device)(d))
}

// AllDevices lists the devices, with the GPUs in the order in which the rules consider them.
func (m Machine) AllDevices() (all []Device) {
	add := func(kind string, integrated bool, found devices) {
		for _, device := range found {
			device.Kind, device.Integrated = kind, device.Integrated || integrated
			all = append(all, device)
		}
	}
	add(KindCPU, false, m.Devices.CPU)
	add(KindAMD, false, m.Devices.AMD)
	add(KindAMD, true, m.Devices.AMDIntegrated)
	add(KindAMD, false, m.Devices.AMDDiscrete)
	add(KindNVIDIA, false, m.Devices.NVIDIA)
	add(KindMetal, false, m.Devices.Metal)
	add(KindNPU, false, m.Devices.NPU)
	return all
}

func (m Machine) gpus() []Device {
	return slices.DeleteFunc(m.AllDevices(), func(d Device) bool { return !d.IsAvailable() || d.Kind == KindCPU || d.Kind == KindNPU })
}

// HasNPU reports whether Lemonade has found one.
func (m Machine) HasNPU() bool { return slices.ContainsFunc(m.Devices.NPU, Device.IsAvailable) }

// RAM is the installed memory in GiB, or 0 if unknown.
func (m Machine) RAM() float64 {
	number, _, found := strings.Cut(m.PhysicalMemory, "GB")
	size, err := strconv.ParseFloat(strings.TrimSpace(number), 64)
	if !found || err != nil || !(size > 0 && size < 1e9) {
		return 0
	}
	return size
}

// Pool is the memory that models can use.
type Pool struct {
	GiB    float64 // 0 if unknown
	Source string  // its label in GAIA's apps
	GPU    Device  // the zero value for system memory
}

// The labels of the pools that are not a GPU's own.
const (
	SourceIntegrated = "AMD iGPU"
	SourceRAM        = "System RAM"
	SourceNPU        = "NPU, system RAM"
)

var gpuSources = map[string]string{KindAMD: "AMD GPU", KindNVIDIA: "NVIDIA GPU", KindMetal: "Apple GPU"}

// Pool is where llama.cpp's models go. An integrated AMD GPU wins over any other.
func (m Machine) Pool() Pool {
	gpus := m.gpus()
	for _, gpu := range gpus {
		switch carveOut := m.CarveOut(gpu); {
		case carveOut == 0:
			continue
		case gpu.OwnGiB > 0:
			return Pool{gpu.OwnGiB + gpu.SharedGiB, SourceIntegrated, gpu}
		case m.RAM() > carveOut: // Windows lends the GPU half of the rest
			return Pool{carveOut + (m.RAM()-carveOut)/2, SourceIntegrated, gpu}
		}
	}
	for _, gpu := range gpus {
		if gpu.OwnGiB > 0 {
			return Pool{gpu.OwnGiB, gpuSources[gpu.Kind], gpu}
		}
	}
	if len(gpus) > 0 || m.RAM() == 0 {
		return Pool{}
	}
	return Pool{GiB: m.RAM(), Source: SourceRAM}
}

// CarveOut is the memory in GiB that is reserved for an integrated AMD GPU. It is 0 for any other, and if unknown.
func (m Machine) CarveOut(gpu Device) float64 {
	if gpu.Kind != KindAMD || !gpu.Integrated {
		return 0
	}
	if gpu.OwnGiB > 0 || m.Host == nil {
		return gpu.OwnGiB
	}
	for _, adapter := range m.Host.Adapters {
		if adapter.Name == gpu.Name && adapter.MemoryBytes > 0 {
			return float64(adapter.MemoryBytes) / (1 << 30)
		}
	}
	return 0
}

// PoolFor is where one model goes.
func (m Machine) PoolFor(model modelid.Model) Pool {
	if !model.OnNPU() {
		return m.Pool()
	}
	if !m.HasNPU() || m.RAM() == 0 {
		return Pool{}
	}
	return Pool{GiB: m.RAM() - m.CarveOut(m.Pool().GPU), Source: SourceNPU}
}
