package setup

import (
	"cmp"
	"slices"

	"gaiad/internal/fault"
)

// machine is what Lemonade's system-info says of the computer that it runs on.
type machine struct {
	Devices struct {
		AMD    []gpu `json:"amd_gpu"`
		NVIDIA []gpu `json:"nvidia_gpu"`
	} `json:"devices"`
	Storage struct {
		Path string `json:"path"`
		Free *int64 `json:"free_bytes"`
	} `json:"model_storage"`
	Recipes map[string]recipe `json:"recipes"`
}

type gpu struct {
	Available  bool    `json:"available"`
	Integrated bool    `json:"integrated"`
	OwnGB      float64 `json:"vram_gb"`
	SharedGB   float64 `json:"virtual_mem_gb"`
}

type recipe struct {
	Default  string             `json:"default_backend"`
	Backends map[string]backend `json:"backends"`
}

type backend struct {
	State   string `json:"state"`
	Message string `json:"message"`
}

func (b backend) usable() bool { return b.State == "installed" || b.State == "update_available" }

func (b backend) installable() bool { return b.State == "installable" || b.State == "update_required" }

func (m machine) gpus() []gpu {
	return slices.DeleteFunc(slices.Concat(m.Devices.AMD, m.Devices.NVIDIA), func(g gpu) bool { return !g.Available })
}

// graphicsMemoryGB is the most that one GPU can give a model. Only an integrated one can use shared memory at speed.
func (m machine) graphicsMemoryGB() (most float64) {
	for _, g := range m.gpus() {
		if g.Integrated {
			g.OwnGB += g.SharedGB
		}
		most = max(most, g.OwnGB)
	}
	return most
}

// backendFor returns the recipe:backend to install for a recipe's models, or "" if it has one
// already. device is the default_device setting.
func (m machine) backendFor(name, device string) (string, error) {
	recipe, listed := m.Recipes[name]
	if !listed {
		return "", nil // Lemonade installs what a load turns out to need
	}
	reason := ""
	for _, backend := range recipe.Backends {
		if backend.usable() {
			return "", nil
		}
	}
	for _, candidate := range m.preference(recipe.Default, device) {
		if recipe.Backends[candidate].installable() {
			return name + ":" + candidate, nil
		}
		reason = cmp.Or(reason, recipe.Backends[candidate].Message)
	}
	return "", fault.Errorf("Lemonade has no %s backend for this machine (%s)",
		name, cmp.Or(reason, "none is supported")).
		Fix("choose another --profile, or use a server elsewhere with --lemonade-url")
}

// preference leads with Lemonade's own choice, which is the backend that it loads a model with.
func (m machine) preference(own, device string) []string {
	accelerated := []string{"npu", "metal", "vulkan", "rocm", "cuda", "cpu"}
	switch hasGPU := len(m.gpus()) > 0; {
	case device == "cpu":
		return append([]string{"cpu", own}, accelerated...)
	case !hasGPU:
		return append([]string{own, "metal", "cpu"}, accelerated...)
	case own == "cpu":
		return accelerated
	}
	return append([]string{own}, accelerated...)
}
