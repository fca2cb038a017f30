package hardware

import (
	"cmp"
	"math"
)

// Context sizes, in tokens.
const (
	UsualWindow = 65536
	LeastWindow = 32768 // what GAIA's agents need
	windowStep  = 8192
)

// Window is the context that a chat model gets on this machine while its memory is free.
func (m Machine) Window(model Model) int {
	switch {
	case model.MaxWindow > UsualWindow:
		return min(max(model.tokensIn(0.9*m.Pool().GiB-Embedder.Need(0)), UsualWindow), model.MaxWindow)
	case model.MaxWindow == 0 && model.OnNPU():
		return LeastWindow
	}
	return cmp.Or(model.MaxWindow, UsualWindow)
}

// Shrink cuts a window to what free memory holds, with a margin of 1 GB and room for the embedder.
func (m Model) Shrink(window int, free Free, embedderLoaded bool) int {
	if !free.Known || m.BytesPerToken == 0 {
		return window
	}
	room := free.GB - 1
	if !embedderLoaded {
		room -= Embedder.Need(0)
	}
	return min(window, max(m.tokensIn(room), LeastWindow))
}

// Cap holds an NPU model to the largest window that it runs with.
func (m Model) Cap(window int) int {
	if !m.OnNPU() {
		return window
	}
	return min(window, cmp.Or(m.MaxWindow, LeastWindow))
}

func (m Model) tokensIn(gb float64) int {
	return int(math.Floor((gb-m.Need(0))*1e9/m.BytesPerToken/windowStep)) * windowStep
}
