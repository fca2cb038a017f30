package hardware

import "gaiad/internal/proc"

// smallestCard leaves out the carve-out of an integrated GPU, which is always full and spills into the machine's memory.
const smallestCard = 3 << 30

// Gauge is one store of memory that can run short, in bytes.
type Gauge struct {
	Name             string // for a person
	Card             int    // from 1 for a GPU's own memory, which is in no process's account
	Total, Available int64
}

// ReadGauges reads the machine's memory, each limit that a cgroup sets on this process, and each AMD card on Linux.
func ReadGauges() (gauges []Gauge) {
	total, available, err := proc.AvailableMemory()
	if err == nil {
		gauges = append(limitsBelow(total), Gauge{Name: "the machine", Total: total, Available: available})
	}
	for i, card := range cards() {
		if card.VRAM >= smallestCard {
			gauges = append(gauges, Gauge{Name: "the GPU", Card: i + 1, Total: int64(card.VRAM), Available: int64(card.VRAM - card.VRAMUsed)})
		}
	}
	return gauges
}
