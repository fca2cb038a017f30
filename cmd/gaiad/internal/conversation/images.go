package conversation

import (
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"gaiad/internal/fault"
)

const maxImages = 16 << 20 // for all of a question's files

// ReadImages turns image files into data URLs.
func ReadImages(paths []string) (images []string, err error) {
	room := maxImages
	for _, path := range paths {
		content, err := readAtMost(path, room+1)
		if err != nil {
			return nil, fmt.Errorf("cannot read the image: %w", err)
		}
		room -= len(content)
		kind := http.DetectContentType(content)
		switch {
		case !strings.HasPrefix(kind, "image/"):
			return nil, fault.Errorf("%s is not an image", path).Fix("give a PNG, JPEG, GIF, WebP or BMP file")
		case room < 0:
			return nil, fault.Errorf("the images are over the limit of %d MiB", maxImages>>20).Fix("send fewer or smaller ones")
		}
		images = append(images, "data:"+kind+";base64,"+base64.StdEncoding.EncodeToString(content))
	}
	return images, nil
}

func readAtMost(path string, size int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	return io.ReadAll(io.LimitReader(file, int64(size)))
}
