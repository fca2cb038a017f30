package hardware

import (
	"cmp"

	"gaiad/internal/fault"
)

// Recipe is one way to run models, with its backends by name.
type Recipe struct {
	Default  string             `json:"default_backend"`
	Backends map[string]Backend `json:"backends"`
}

// Backend is a recipe's build for one kind of device.
type Backend struct {
	State   string `json:"state"`
	Message string `json:"message"`
	Version string `json:"version"`
}

func (b Backend) usable() bool { return b.State == "installed" || b.State == "update_available" }

func (b Backend) installable() bool { return b.State == "installable" || b.State == "update_required" }

// BackendFor returns the recipe:backend to install for a recipe's models, or "" if it has one already.
// device is the default_device setting, and chosen a backend that the user has named, if any.
func (m Machine) BackendFor(name, device, chosen string) (string, error) {
	recipe, listed := m.Recipes[name]
	if !listed {
		return "", nil // Lemonade installs what a load turns out to need
	}
	for backendName, backend := range recipe.Backends {
		if backend.usable() && (chosen == "" || chosen == backendName) {
			return "", nil
		}
	}
	candidates, reason := m.preference(recipe.Default, device), ""
	if chosen != "" {
		candidates = []string{chosen}
	}
	for _, candidate := range candidates {
		if recipe.Backends[candidate].installable() {
			return name + ":" + candidate, nil
		}
		reason = cmp.Or(reason, recipe.Backends[candidate].Message)
	}
	if chosen != "" {
		return "", fault.Errorf("Lemonade cannot run the backend %s:%s on this machine (%s)",
			name, chosen, cmp.Or(reason, "it has none of that name")).
			Fix("change llamacpp_backend with `gaiad config set`")
	}
	return "", fault.Errorf("Lemonade has no %s backend for this machine (%s)", name, cmp.Or(reason, "none is supported")).
		Fix("choose another --profile, or use a server elsewhere with --lemonade-url")
}

// preference leads with Lemonade's own choice, which is the backend that it loads a model with.
func (m Machine) preference(own, device string) []string {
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
