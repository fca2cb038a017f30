// Package gpumemory describes how an integrated AMD GPU shares the machine's memory, and how a person can change that.
// It never changes a setting itself. Sizes are decimal GB.
package gpumemory

import (
	"cmp"
	"math"
	"net/http"
	"runtime"
	"strings"

	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/modelid"
)

const (
	reserveGB = 16 // always left to the system
	minGB     = 4
	presetGB  = 16
)

// GPUMemory is the description that GAIA's apps read. Unless it applies, only the fields up to method_reason are sent.
type GPUMemory struct {
	Applies      bool    `json:"applies"`
	ShowInSetup  bool    `json:"show_in_setup"` // a setting would allow a larger default model
	HiddenReason *string `json:"hidden_reason"`
	OS           string  `json:"os"`
	Method       string  `json:"method"` // guided or unsupported
	MethodReason string  `json:"method_reason"`
	*Details
}

// Details are the rest of a description that applies.
type Details struct {
	TotalGB float64 `json:"total_gb"`
	GPUGB   float64 `json:"gpu_gb"`
	CPUGB   float64 `json:"cpu_gb"`
	Setting struct {
		Name      string  `json:"name"`
		CurrentGB float64 `json:"current_gb"`
		MinGB     float64 `json:"min_gb"`
		MaxGB     float64 `json:"max_gb"`
	} `json:"setting"`
	ReserveGB     float64     `json:"reserve_gb"`
	NeedsAdmin    bool        `json:"needs_admin"`
	NeedsRestart  bool        `json:"needs_restart"`
	Models        []GPUModel  `json:"models"`
	Presets       []GPUPreset `json:"presets"`
	RecommendedGB *float64    `json:"recommended_setting_gb"`
	GuidedSteps   []string    `json:"guided_steps"`
	GuidedValue   *string     `json:"guided_value"` // what to type: pages on Linux, GiB on Windows
	Pending       *GPUPending `json:"pending"`
	Revert        struct {
		Available  bool     `json:"available"`
		PreviousGB *float64 `json:"previous_setting_gb"`
	} `json:"revert"`
}

// GPUModel says at which setting a model fits.
type GPUModel struct {
	ID       string   `json:"id"`
	SizeGB   float64  `json:"size_gb"`
	NeedGB   float64  `json:"need_gb"`
	Default  bool     `json:"default"`
	FitsNow  bool     `json:"fits_now"`
	FitsAtGB *float64 `json:"fits_at_setting_gb"` // null if it fits now or never
}

// GPUPreset is a setting worth offering.
type GPUPreset struct {
	SettingGB float64  `json:"setting_gb"`
	GPUGB     float64  `json:"gpu_gb"`
	Unlocks   []string `json:"unlocks"`
}

// split is how one machine divides its memory. The setting is the shared limit on Linux, and the carve-out on Windows.
type split struct {
	system              string
	total, current, max float64
	poolAt              func(setting float64) float64
}

// notApplicable says why a machine has no setting.
type notApplicable string

func (n notApplicable) Error() string { return string(n) }

func splitOf(machine hardware.Machine) (split, error) {
	pool := machine.Pool()
	switch {
	case machine.Host == nil:
		return split{}, notApplicable("the model server runs on another machine")
	case machine.Host.System != "linux" && machine.Host.System != "windows":
		return split{}, notApplicable("only Linux and Windows have such a setting")
	case pool.GiB == 0:
		return split{}, fault.New(http.StatusServiceUnavailable, "Lemonade reports no usable memory figure for this machine")
	case pool.Source == hardware.SourceRAM:
		return split{}, notApplicable("this machine has no GPU")
	case pool.Source != hardware.SourceIntegrated:
		return split{}, notApplicable("this machine's GPU has memory of its own")
	}
	carveOut, shared := machine.CarveOut(pool.GPU)*hardware.GBPerGiB, pool.GPU.SharedGiB*hardware.GBPerGiB
	usable := float64(machine.Host.Memory.Total) / 1e9
	total := cmp.Or(machine.RAM()*hardware.GBPerGiB, usable+carveOut)
	s := split{system: machine.Host.System, total: total, current: carveOut}
	switch {
	case s.system == "linux":
		s.current, s.max = shared, min(total-carveOut, usable)-reserveGB
		s.poolAt = func(setting float64) float64 { return carveOut + setting }
	case pool.GPU.OwnGiB > 0:
		s.max = min(0.75*total, total-reserveGB-shared)
		s.poolAt = func(setting float64) float64 { return setting + shared }
	default:
		s.max = min(0.75*total, total-2*reserveGB)
		s.poolAt = func(setting float64) float64 { return setting + (total-setting)/2 }
	}
	s.max = max(math.Floor(s.max), 0)
	return s, nil
}

// fits judges as the setup plan does, so that a model promised here is then chosen.
func (s split) fits(model modelid.Model, setting float64) bool {
	return model.FitsIn(s.poolAt(setting) / hardware.GBPerGiB)
}

func (s split) checkRange(setting float64) error {
	if !(setting >= minGB && setting <= s.max) {
		return fault.New(http.StatusUnprocessableEntity, "setting_gb must be from %d to %g on this machine", minGB, s.max)
	}
	return nil
}

// describe gives the steps for the setting asked for, else the recommended one, else the highest.
func (s split) describe(asked float64) *Details {
	pool := s.poolAt(s.current)
	d := &Details{
		TotalGB: tenths(s.total), GPUGB: tenths(pool), CPUGB: tenths(max(s.total-pool, 0)),
		ReserveGB: reserveGB, NeedsAdmin: true, NeedsRestart: true,
		Presets: []GPUPreset{}, GuidedSteps: []string{},
	}
	d.Setting.Name, d.Setting.CurrentGB, d.Setting.MinGB, d.Setting.MaxGB = settingNames[s.system], tenths(s.current), minGB, s.max
	for _, model := range modelid.ChatModels {
		if !model.OnNPU() {
			d.Models = append(d.Models, s.judge(model))
		}
	}
	for step := float64(presetGB); step < s.max+presetGB; step += presetGB {
		if setting := min(step, s.max); setting > s.current+1 {
			d.addPreset(setting, s.poolAt(setting))
		}
	}
	target := s.max
	if d.RecommendedGB != nil {
		target = *d.RecommendedGB
	}
	target = cmp.Or(asked, target)
	if target >= minGB {
		value, steps := guide(s.system, target)
		d.GuidedValue, d.GuidedSteps = &value, steps
	}
	return d
}

func (s split) judge(model modelid.Model) GPUModel {
	judged := GPUModel{
		ID: model.ID, SizeGB: model.SizeGB, NeedGB: tenths(model.Need(modelid.UsualWindow)),
		Default: model == modelid.Qwen || model == modelid.Gemma, FitsNow: s.fits(model, s.current),
	}
	for setting := float64(minGB); setting <= s.max && !judged.FitsNow; setting++ {
		if s.fits(model, setting) {
			judged.FitsAtGB = new(setting)
			break
		}
	}
	return judged
}

func (d *Details) addPreset(setting, pool float64) {
	preset := GPUPreset{SettingGB: setting, GPUGB: tenths(pool), Unlocks: []string{}}
	for _, model := range d.Models {
		if model.FitsAtGB == nil || *model.FitsAtGB > setting {
			continue
		}
		preset.Unlocks = append(preset.Unlocks, model.ID)
		if model.Default && d.RecommendedGB == nil {
			d.RecommendedGB = &setting
		}
	}
	d.Presets = append(d.Presets, preset)
}

func unsupported(reason string) GPUMemory {
	return GPUMemory{HiddenReason: &reason, OS: runtime.GOOS, Method: "unsupported", MethodReason: reason}
}

// Advise says which setting would allow a larger default model, with the steps as its remedy. It is nil if none would.
func Advise(machine hardware.Machine) *fault.Error {
	s, err := splitOf(machine)
	if err != nil {
		return nil //nolint:nilerr // this machine has no such setting
	}
	d := s.describe(0)
	for _, model := range d.Models {
		if model.Default && model.FitsAtGB != nil && d.RecommendedGB != nil && *model.FitsAtGB <= *d.RecommendedGB {
			return fault.Errorf("with %s at %g GB instead of %g, this machine could run %s",
				d.Setting.Name, *d.RecommendedGB, d.Setting.CurrentGB, model.ID).
				Fix("to change it: %s Then run `gaiad init`", strings.Join(d.GuidedSteps, " "))
		}
	}
	return nil
}

func tenths(value float64) float64 { return math.Round(value*10) / 10 }
