package daemon

import (
	"net/http"
	"strconv"

	"github.com/gin-gonic/gin"

	"gaiad/docs"
)

func (d *daemon) documentRoutes() []route {
	return []route{{http.MethodGet, "/openapi.json", hostOnly, daemonToken, stream(serveOpenAPI)}}
}

func serveOpenAPI(c *gin.Context) error {
	c.Header("Content-Type", "application/json")
	c.Header("Content-Length", strconv.Itoa(len(docs.OpenAPI)))
	_, err := c.Writer.WriteString(docs.OpenAPI)
	return err
}
