//go:build openapi

// Command genopenapi writes the OpenAPI document to the file that it is given. `go generate ./daemon` runs it.
package main

import (
	"log"
	"os"

	"gaiad/daemon"
)

func main() {
	document, err := daemon.OpenAPIDocument()
	if err == nil {
		err = os.WriteFile(os.Args[1], []byte(document), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
