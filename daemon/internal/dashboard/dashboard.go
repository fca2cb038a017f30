// Package dashboard is the page that `gaiad dashboard` opens: its files, who may use it, and the logs that it shows.
package dashboard

import (
	"embed"
	"net/http"
	"path"
)

//go:embed page
var files embed.FS

const (
	contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
		"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"
)

// contentTypes are fixed, since Windows' registry can give others.
var contentTypes = map[string]string{
	".html": "text/html; charset=utf-8", ".css": "text/css; charset=utf-8", ".js": "text/javascript; charset=utf-8", ".svg": "image/svg+xml",
}

// File returns one of the page's files.
func File(name string) (content []byte, contentType string, err error) {
	content, err = files.ReadFile("page/" + name)
	return content, contentTypes[path.Ext(name)], err
}

// SetSecurityHeaders keeps a response from caches and from other pages.
func SetSecurityHeaders(header http.Header) {
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "same-origin")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Cache-Control", "no-store")
}
