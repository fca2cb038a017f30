package setup

import (
	"maps"
	"math"
	"slices"

	"gaiad/internal/build"
	"gaiad/internal/hardware"
	"gaiad/internal/modelid"
	"gaiad/internal/plain"
	"gaiad/internal/settings"
)

// Preview is a plan that is only shown, with all that it was made from.
type Preview struct {
	Survey  Survey
	Request Request
	Plan    Plan

	Home            string
	GAIAVersion     string // of the installed package
	ServerVersion   string // the one that the home wants
	ServerInstalled bool
	AgentVersion    string
	AgentInstalled  bool
}

// SetupPlan is what a run would do, as GAIA's apps read it. Sizes are decimal, and null is unknown.
type SetupPlan struct {
	Profile  string `json:"profile"`
	Lemonade struct {
		Mode      settings.ServerMode `json:"mode"`
		URL       *string             `json:"url"`
		Reachable bool                `json:"reachable"`
	} `json:"lemonade"`
	ChatModel struct {
		ID         *string  `json:"id"`
		UserSet    bool     `json:"user_set"`
		SizeGB     *float64 `json:"size_gb"`
		Downloaded *bool    `json:"downloaded"`
	} `json:"chat_model"`
	RecommendedModel   *string  `json:"recommended_model"`
	VisionModel        *string  `json:"vision_model"`
	DecidedAfterServer bool     `json:"decided_after_server"` // the server is down, and the user has set no model
	MemoryGB           *float64 `json:"memory_gb"`
	CapacityGB         *float64 `json:"capacity_gb"`
	MemorySource       *string  `json:"memory_source"`
	Disk               struct {
		Path   *string  `json:"path"`
		FreeGB *float64 `json:"free_gb"`
		Source *string  `json:"source"`
	} `json:"disk"`
	DownloadGB    *float64         `json:"download_gb"`
	DiskWarning   *string          `json:"disk_warning"`
	SkippedModels []string         `json:"skipped_models"`
	Catalog       []SetupModel     `json:"catalog"`
	Models        []SetupModel     `json:"models"` // those that a run would use
	Options       []SetupOption    `json:"options"`
	Components    []SetupComponent `json:"components"`
	Backends      []SetupBackend   `json:"backends"`
	NPU           *SetupNPU        `json:"npu"`
	System        SetupSystem      `json:"system"`
}

// SetupOption is a chat model that a machine can get by default.
type SetupOption struct {
	ID     string   `json:"id"`
	SizeGB *float64 `json:"size_gb"`
	Fits   *bool    `json:"fits"`
	Reason *string  `json:"reason"`
}

// SetupComponent is the server, the backend or the agent.
type SetupComponent struct {
	ID        string   `json:"id"`
	Version   *string  `json:"version"`
	SizeGB    *float64 `json:"size_gb"`
	Source    string   `json:"source"`
	Installed *bool    `json:"installed"`
	Bundled   *bool    `json:"bundled,omitempty"`
}

// SetupBackend is one of Lemonade's backends.
type SetupBackend struct {
	Recipe  string  `json:"recipe"`
	Backend string  `json:"backend"`
	State   string  `json:"state"`
	Version *string `json:"version"`
	Default bool    `json:"default"`
}

// SetupNPU says whether NPU models can run. Their entries in the catalog say why not.
type SetupNPU struct {
	Present bool `json:"present"`
	Ready   bool `json:"ready"`
}

// SetupSystem describes the installation and the server's machine.
type SetupSystem struct {
	Build struct {
		Version string `json:"version"`
		Kind    string `json:"kind"`
	} `json:"gaia_build"`
	GAIAVersion     *string       `json:"gaia_version"`
	Home            string        `json:"gaia_home"`
	AgentVersion    *string       `json:"agent_version"`
	LemonadeVersion *string       `json:"lemonade_version"`
	OS              *string       `json:"os"`
	Processor       *string       `json:"processor"`
	PhysicalMemory  *string       `json:"physical_memory"`
	Devices         []SetupDevice `json:"devices"`
}

// SetupDevice is a processor, a GPU or an NPU.
type SetupDevice struct {
	Kind       string  `json:"kind"`
	Name       string  `json:"name"`
	Family     *string `json:"family"`
	Available  bool    `json:"available"`
	Integrated bool    `json:"integrated"`
	Cores      *int    `json:"cores"`
	Threads    *int    `json:"threads"`
}

// View is the preview on the wire.
func (p Preview) View() SetupPlan {
	s := p.Survey
	view := SetupPlan{
		Profile: p.Request.Profile.Name, VisionModel: plain.OrNull(s.Choices.VisionModel),
		SkippedModels:      append([]string{}, s.Choices.SkippedModels...),
		DecidedAfterServer: !s.Reachable && s.Choices.DefaultModel == "",
		Catalog:            p.Catalog(), Components: p.components(), Backends: p.backends(), System: p.system(), Options: p.options(),
	}
	view.Lemonade.Mode, view.Lemonade.URL, view.Lemonade.Reachable = settings.ModeGAIA, plain.OrNull(s.Server.BaseURL), s.Reachable
	if s.Server.External {
		view.Lemonade.Mode = settings.ModeExternal
	}
	if s.Reachable && !s.NotLemonade {
		recommended, _ := s.Recommended()
		view.RecommendedModel = &recommended
		view.NPU = &SetupNPU{s.Machine.HasNPU(), s.CheckRuns(s.Model(modelid.GemmaNPUID)) == nil}
	}
	pool := s.Machine.Pool()
	shown := pool.GiB * hardware.GBPerGiB
	view.MemoryGB, view.CapacityGB, view.MemorySource = plain.OrNull(math.Round(shown)), plain.OrNull(tenths(shown)), plain.OrNull(pool.Source)
	if disk := s.Disk(); disk.Free != nil {
		view.Disk.Path, view.Disk.FreeGB, view.Disk.Source = &disk.Path, new(inGB(*disk.Free)), &disk.Source
	}
	if low := s.CheckDisk(p.Plan.Models); low != nil {
		view.DiskWarning = &low.Message
	}
	p.addModels(&view)
	return view
}

func (p Preview) addModels(view *SetupPlan) {
	view.Models, view.DownloadGB = []SetupModel{}, new(inGB(PendingBytes(p.Plan.Models)))
	for _, m := range p.Plan.Models {
		entry := p.entry(m)
		entry.Role = m.Job
		view.Models = append(view.Models, entry)
		if entry.SizeGB == nil {
			view.DownloadGB = nil
		}
		if m.ID == p.Plan.Chat {
			chat := &view.ChatModel
			chat.ID, chat.UserSet, chat.SizeGB, chat.Downloaded = &m.ID, p.Plan.UserSet, entry.SizeGB, entry.Downloaded
		}
	}
}

func (p Preview) options() []SetupOption {
	large, small := p.entry(p.Survey.Model(modelid.Qwen.ID)), p.entry(p.Survey.Model(gemma))
	if _, passedOver := p.Survey.Recommended(); passedOver != "" && p.Survey.Reachable {
		large.Fits, large.FitReason = new(false), &passedOver
	}
	return []SetupOption{{large.ID, large.FullSizeGB, large.Fits, large.FitReason}, {small.ID, small.FullSizeGB, small.Fits, small.FitReason}}
}

func (p Preview) components() (components []SetupComponent) {
	if !p.Survey.Server.External {
		components = append(components, SetupComponent{
			ID: "server", Version: plain.OrNull(p.ServerVersion), Source: "Lemonade's releases", Installed: &p.ServerInstalled, Bundled: new(false),
		})
	}
	backend := SetupComponent{ID: "backend", Source: "Lemonade"}
	if p.Survey.Reachable {
		backend.Installed = new(len(p.Plan.Backends) == 0 && p.Plan.HardRefusal() == nil)
	}
	return append(components, backend,
		SetupComponent{ID: "agent", Version: plain.OrNull(p.AgentVersion), Source: "GAIA's agent hub", Installed: &p.AgentInstalled})
}

func (p Preview) backends() []SetupBackend {
	backends, recipes := []SetupBackend{}, p.Survey.Machine.Recipes
	for _, name := range slices.Sorted(maps.Keys(recipes)) {
		for _, device := range slices.Sorted(maps.Keys(recipes[name].Backends)) {
			found := recipes[name].Backends[device]
			backends = append(backends, SetupBackend{name, device, found.State, plain.OrNull(found.Version), device == recipes[name].Default})
		}
	}
	return backends
}

func (p Preview) system() SetupSystem {
	machine := p.Survey.Machine
	system := SetupSystem{
		GAIAVersion: plain.OrNull(p.GAIAVersion), Home: p.Home,
		AgentVersion: plain.OrNull(p.AgentVersion), LemonadeVersion: plain.OrNull(p.Survey.Health.Version),
		OS: plain.OrNull(machine.OS), Processor: plain.OrNull(machine.Processor),
		PhysicalMemory: plain.OrNull(machine.PhysicalMemory), Devices: []SetupDevice{},
	}
	system.Build.Version, system.Build.Kind = build.Version, "gaiad"
	for _, d := range machine.AllDevices() {
		system.Devices = append(system.Devices,
			SetupDevice{d.Kind, d.Name, plain.OrNull(d.Family), d.IsAvailable(), d.Integrated, plain.OrNull(d.Cores), plain.OrNull(d.Threads)})
	}
	return system
}
