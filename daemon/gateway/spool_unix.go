//go:build unix

package gateway

import "os"

// createSpool returns a private file that has lost its name before anything is written to it,
// so that no crash can leave a body behind.
func createSpool(dir string) (*os.File, error) {
	file, err := os.CreateTemp(dir, "gaiad-openai-upload-")
	if err != nil {
		return nil, err
	}
	if err := os.Remove(file.Name()); err != nil {
		_ = file.Close()
		return nil, err
	}
	return file, nil
}
