// Package docs is the part of the manual that the daemon serves.
package docs

import _ "embed"

// OpenAPI is openapi.json. It stays in the executable's file, and so takes no memory until it is read.
//
//go:embed openapi.json
var OpenAPI string
