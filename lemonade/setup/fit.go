package setup

import (
	"fmt"
	"math"

	"gaiad/client"
	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/modelid"
	"gaiad/internal/plain"
	"gaiad/internal/version"
)

// Confirmation is a refusal that a client can overrule, by repeating its request with the field Acknowledge true.
type Confirmation struct {
	Code        string `json:"code"`
	Acknowledge string `json:"acknowledge"`
	Message     string `json:"message"`
}

func (c *Confirmation) Error() string { return c.Message }

// NoFit is the refusal of a model that is too large for the machine's memory.
type NoFit struct {
	Confirmation
	ModelID    string  `json:"model_id"`
	NeedGB     float64 `json:"need_gb"`
	CapacityGB float64 `json:"capacity_gb"`
}

// Why a model cannot run. Only a lack of memory can be overruled.
const (
	lacksMemory  = "memory"
	lacksNPU     = "npu"
	lacksBackend = "backend"
)

// obstacle is what keeps a model from running on the machine, or the zero value.
type obstacle struct {
	code string
	err  error
}

func (s Survey) obstacle(m Model) obstacle {
	if !s.Reachable || s.NotLemonade {
		return obstacle{}
	}
	if err := s.checkNPU(m); err != nil {
		return obstacle{lacksNPU, err}
	}
	if _, err := s.backendFor(m); err != nil {
		return obstacle{lacksBackend, err}
	}
	if m.MinLemonade != "" && version.Valid(s.Health.Version) && version.Compare(s.Health.Version, m.MinLemonade) < 0 {
		return obstacle{lacksBackend, fault.Errorf("%s needs Lemonade %s or later, and this is %s", m.ID, m.MinLemonade, s.Health.Version).
			Fix("upgrade Lemonade, or choose another model")}
	}
	pool, need := s.Machine.PoolFor(m.Model), m.Need(modelid.UsualWindow)
	tooLarge := pool.GiB > 0 && !m.FitsIn(pool.GiB)
	if tooLarge && !m.Obtainable() { // Lemonade hides a model that is far too large, so nothing can overrule this
		return obstacle{lacksBackend, fault.Errorf("Lemonade does not offer %s on this machine, which has %.1f of the %.1f GiB that it needs",
			m.ID, pool.GiB, need).Fix("choose another model")}
	}
	if tooLarge {
		return obstacle{lacksMemory, &NoFit{
			Confirmation: Confirmation{
				Code: "no_fit", Acknowledge: "acknowledge_no_fit",
				Message: fmt.Sprintf("%s needs %.1f GiB of memory, and this machine has %.1f GiB (%s)", m.ID, need, pool.GiB, pool.Source),
			},
			ModelID: m.ID, NeedGB: tenths(need), CapacityGB: tenths(pool.GiB * hardware.GBPerGiB),
		}}
	}
	return obstacle{}
}

// CheckRuns says why a model cannot run on the machine. The error is a *NoFit if only memory is lacking.
func (s Survey) CheckRuns(m Model) error { return s.obstacle(m).err }

func (s Survey) checkNPU(m Model) error {
	switch {
	case m.Recipe != "flm":
		return nil
	case !s.Machine.HasNPU():
		return fault.Errorf("%s needs an NPU, and Lemonade finds none on this machine", m.ID).Fix("choose another model or --profile")
	case s.LockLimit > 0 && s.LockLimit < m.Bytes:
		return fault.Errorf("the NPU locks %s for %s, and Lemonade may lock only %s", plain.Bytes(m.Bytes), m.ID, plain.Bytes(s.LockLimit)).
			Fix("add the line `* - memlock unlimited` to /etc/security/limits.conf, and restart the machine")
	}
	return nil
}

// backendFor is the backend to install for a model, if any. Those of an external server are left to its owner.
func (s Survey) backendFor(m Model) (string, error) {
	if s.Server.External {
		return "", nil
	}
	chosen := ""
	if m.Recipe == "llamacpp" && m.Job == client.JobChat {
		chosen = s.Choices.LlamaCppBackend
	}
	return s.Machine.BackendFor(m.Recipe, s.Choices.DefaultDevice, chosen)
}

// Recommended is the chat model that the machine gets unless the user has chosen one, and why it is not the larger.
func (s Survey) Recommended() (id, passedOver string) {
	if reason := s.whyNotLarge(); reason != "" {
		return gemma, reason
	}
	return modelid.Qwen.ID, ""
}

func (s Survey) whyNotLarge() string {
	large, pool, disk := s.Model(modelid.Qwen.ID), s.Machine.Pool(), s.Disk()
	free := s.Health.FreeFor(s.Machine, large.Model)
	switch {
	case pool.GiB == 0:
		return "the machine's graphics memory is unknown"
	case pool.Source == hardware.SourceRAM:
		return "it is too slow without a GPU"
	case !large.FitsIn(pool.GiB):
		return fmt.Sprintf("it needs %.1f GiB of memory, and the %s has %.1f GiB", large.Need(modelid.UsualWindow), pool.Source, pool.GiB)
	case disk.Free != nil && large.PendingBytes() > *disk.Free:
		return fmt.Sprintf("it needs %s on disk, and %s is free", plain.Bytes(large.PendingBytes()), plain.Bytes(*disk.Free))
	case !version.Valid(s.Health.Version) || version.Compare(s.Health.Version, large.MinLemonade) < 0:
		return "it needs Lemonade " + large.MinLemonade + " or later"
	case !large.Listed:
		return "Lemonade's catalog lacks it"
	case free.Failed:
		return "the free memory cannot be read"
	case free.Known && large.Need(hardware.LeastWindow) > free.LimitGB:
		return fmt.Sprintf("it needs %.1f GB of memory, and only %.1f GB is free now", large.Need(hardware.LeastWindow), free.LimitGB)
	}
	return ""
}

func tenths(value float64) float64 { return math.Round(value*10) / 10 }
