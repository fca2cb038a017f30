package daemon

import (
	"context"
	"net/http"
	"strconv"
	"time"

	"github.com/gin-gonic/gin"

	"gaiad/internal/fault"
	"gaiad/internal/hardware"
	"gaiad/internal/home"
	"gaiad/lemonade"
	"gaiad/lemonade/setup/gpumemory"
)

type gpuMemoryAPI struct{ paths home.Paths }

func (a gpuMemoryAPI) routes() []route {
	return []route{
		{http.MethodGet, "/gpu-memory", both, daemonToken, reply(a.describe)},
		{http.MethodPost, "/gpu-memory/pending", both, daemonToken, reply(taking(decode, a.record))},
		{http.MethodDelete, "/gpu-memory/pending", both, daemonToken, reply(a.dismiss)},
		{http.MethodPost, "/gpu-memory/apply", both, daemonToken, stream(refuseToChangeGPUMemory)},
		{http.MethodPost, "/gpu-memory/revert", both, daemonToken, stream(refuseToChangeGPUMemory)},
	}
}

type (
	// GPUSetting is the memory to give the GPU.
	GPUSetting struct {
		SettingGB float64 `json:"setting_gb"`
	}
	// GPUChange asks for that setting to be made.
	GPUChange struct {
		GPUSetting
		Confirm bool `json:"confirm"`
	}
)

// machine starts no server.
func (a gpuMemoryAPI) machine(c *gin.Context) (machine hardware.Machine, err error) {
	ctx, cancel := context.WithTimeout(c.Request.Context(), 15*time.Second)
	defer cancel()
	server, err := lemonade.Locate(a.paths)
	if err == nil {
		machine, err = server.Machine(ctx)
	}
	if err != nil {
		return machine, fault.New(http.StatusServiceUnavailable, "cannot ask Lemonade about the GPU: %w", err).Fix("see `gaiad lemonade status`")
	}
	return machine, nil
}

func (a gpuMemoryAPI) describe(c *gin.Context) (none gpumemory.GPUMemory, err error) {
	var asked *float64
	if text := c.Query("setting_gb"); text != "" {
		setting, err := strconv.ParseFloat(text, 64)
		if err != nil {
			return none, fault.New(http.StatusUnprocessableEntity, "setting_gb must be a number, found %.40q", text)
		}
		asked = &setting
	}
	machine, err := a.machine(c)
	if err != nil {
		return none, err
	}
	return gpumemory.Describe(a.paths, machine, asked)
}

func (a gpuMemoryAPI) record(c *gin.Context, request GPUSetting) (none gpumemory.GPUMemory, err error) {
	machine, err := a.machine(c)
	if err == nil {
		err = gpumemory.Record(a.paths, machine, request.SettingGB)
	}
	if err != nil {
		return none, err
	}
	return gpumemory.Describe(a.paths, machine, &request.SettingGB)
}

func (a gpuMemoryAPI) dismiss(c *gin.Context) (none gpumemory.GPUMemory, err error) {
	machine, err := a.machine(c)
	if err == nil {
		err = gpumemory.Dismiss(a.paths)
	}
	if err != nil {
		return none, err
	}
	return gpumemory.Describe(a.paths, machine, nil)
}

func refuseToChangeGPUMemory(c *gin.Context) error {
	request, err := decode[GPUChange](c)
	switch {
	case err != nil:
		return err
	case !request.Confirm:
		return fault.New(http.StatusBadRequest, "confirm must be true")
	}
	return fault.New(http.StatusConflict, "gaiad changes no system setting itself").Fix("follow the guided steps")
}
