package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"

	"gaiad/internal/modelserver"
)

// commandLine is `lemonade --port N backends install RECIPE:BACKEND`.
func commandLine(args []string) error {
	if len(args) != 5 || args[0] != "--port" || args[2] != "backends" || args[3] != "install" {
		return errors.New("usage: lemonade --port N backends install RECIPE:BACKEND")
	}
	server := modelserver.Endpoint{BaseURL: "http://127.0.0.1:" + args[1] + "/api/v1", Key: os.Getenv("LEMONADE_API_KEY")}
	name, backend, _ := strings.Cut(args[4], ":")
	fmt.Println("Installing backend:", args[4])
	if err := server.Call(context.Background(), http.MethodPost, "/install", object{"recipe": name, "backend": backend}, nil); err != nil {
		return err
	}
	fmt.Println("Backend installed successfully:", args[4])
	return nil
}
