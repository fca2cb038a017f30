// Package docs is the part of the manual that the daemon serves.
package docs

import (
	_ "embed"
	"fmt"
	"hash/crc32"
	"io"
	"strings"
	"sync"
)

// OpenAPI is openapi.json. It stays in the executable's file, and so takes no memory until it is read.
//
//go:embed openapi.json
var OpenAPI string

// OpenAPITag is the document's ETag, which is the same for two programs with the same API.
var OpenAPITag = sync.OnceValue(func() string {
	sum := crc32.NewIEEE()
	_, _ = io.Copy(sum, io.LimitReader(strings.NewReader(OpenAPI), int64(len(OpenAPI)))) // in pieces, so as not to copy it whole
	return fmt.Sprintf(`"%d-%08x"`, len(OpenAPI), sum.Sum32())
})
