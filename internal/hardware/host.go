package hardware

import (
	"math"
	"runtime"

	"gaiad/internal/modelid"
	"gaiad/internal/proc"
)

// Host is what this computer says of itself, beyond Lemonade's report. A failed reading is zero.
type Host struct {
	System   string // as in runtime.GOOS
	Memory   proc.SystemMemory
	Adapters []Adapter // on Windows
	Cards    []Card    // on Linux
}

// Adapter is a display adapter in Windows' registry.
type Adapter struct {
	Name, Driver string
	MemoryBytes  uint64
}

// Card is an AMD GPU's memory in bytes, as Linux counts it.
type Card struct{ VRAM, VRAMUsed, GTT, GTTUsed float64 }

// ReadHost takes the readings.
func ReadHost() *Host {
	memory, _ := proc.ReadSystemMemory()
	return &Host{System: runtime.GOOS, Memory: memory, Adapters: Adapters(), Cards: cards()}
}

// Free is the memory that a load could take now.
type Free struct {
	Known   bool
	Failed  bool    // this kind of machine reports it, but the reading failed
	GB      float64 // without swap
	LimitGB float64 // with it
}

// Plus counts as free what the model holds already.
func (f Free) Plus(gb float64) Free {
	f.GB += gb
	f.LimitGB += gb
	return f
}

// Free is unknown for a server elsewhere, and for a GPU that does not report it.
func (m Machine) Free(model modelid.Model) Free {
	if m.Host == nil {
		return Free{}
	}
	pool := m.Pool()
	integrated := pool.Source == SourceIntegrated
	switch {
	case model.OnNPU(), len(m.gpus()) == 0, pool.GPU.Kind == KindMetal:
		return m.Host.free(0, math.Inf(1))
	case integrated && m.Host.System == "windows":
		carveOut := m.CarveOut(pool.GPU)
		return m.Host.free(carveOut, pool.GiB-carveOut)
	case pool.GPU.Kind != KindAMD || m.Host.System != "linux":
		return Free{}
	}
	card, found := m.Host.cardOf(pool.GPU)
	switch {
	case !found:
		return Free{Failed: true}
	case integrated:
		return m.Host.free((card.VRAM-card.VRAMUsed)/1e9, (card.GTT-card.GTTUsed)/1e9)
	}
	return m.Host.free((card.VRAM-card.VRAMUsed)/1e9, 0)
}

// free is the GPU's own memory, and as much of the system's as it may borrow.
func (h Host) free(own, shared float64) Free {
	if h.Memory.Total == 0 {
		return Free{Failed: true}
	}
	available, swap := float64(h.Memory.Available)/1e9, float64(h.Memory.SwapFree)/1e9
	return Free{Known: true, GB: own + min(shared, available), LimitGB: own + min(shared, available+swap)}
}

// cardOf goes by size, since Lemonade does not say which card a GPU is.
func (h Host) cardOf(gpu Device) (best Card, found bool) {
	distance := func(card Card) float64 { return math.Abs(card.VRAM/(1<<30) - gpu.OwnGiB) }
	for _, card := range h.Cards {
		if !found || distance(card) < distance(best) {
			best, found = card, true
		}
	}
	return best, found
}
