package hardware

import (
	"cmp"
	"math"

	"gaiad/internal/modelid"
)

// Context sizes, in tokens.
const (
	LeastWindow = 32768 // what GAIA's agents need
	windowStep  = 8192
)

// Window is the context that a chat model gets on this machine while its memory is free.
func (m Machine) Window(model modelid.Model) int {
	switch {
	case model.MaxWindow > modelid.UsualWindow:
		return min(max(tokensIn(model, 0.9*m.Pool().GiB-modelid.Embedder.Need(0)), modelid.UsualWindow), model.MaxWindow)
	case model.MaxWindow == 0 && model.OnNPU():
		return LeastWindow
	}
	return cmp.Or(model.MaxWindow, modelid.UsualWindow)
}

// Shrink cuts a window to what free memory holds, with a margin of 1 GB and room for the embedder.
func Shrink(m modelid.Model, window int, free Free, embedderLoaded bool) int {
	if !free.Known || m.BytesPerToken == 0 {
		return window
	}
	room := free.GB - 1
	if !embedderLoaded {
		room -= modelid.Embedder.Need(0)
	}
	return min(window, max(tokensIn(m, room), LeastWindow))
}

// Cap holds an NPU model to the largest window that it runs with.
func Cap(m modelid.Model, window int) int {
	if !m.OnNPU() {
		return window
	}
	return min(window, cmp.Or(m.MaxWindow, LeastWindow))
}

func tokensIn(m modelid.Model, gb float64) int {
	return int(math.Floor((gb-m.Need(0))*1e9/m.BytesPerToken/windowStep)) * windowStep
}
