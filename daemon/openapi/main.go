// Command openapi writes the OpenAPI document to the file that it is given. `go generate ./daemon` runs it.
package main

import (
	"log"
	"os"
)

func main() {
	text, err := document()
	if err == nil {
		err = os.WriteFile(os.Args[1], []byte(text), 0o644)
	}
	if err != nil {
		log.Fatal(err)
	}
}
