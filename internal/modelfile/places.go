package modelfile

import (
	"cmp"
	"os"
	"path/filepath"
	"runtime"
	"slices"

	"gaiad/internal/safefile"
	"gaiad/internal/textfile"
)

// HuggingFaceCache is where Hugging Face's libraries keep models, and by default Lemonade too. user is the home folder.
func HuggingFaceCache(user string) string {
	root := cmp.Or(os.Getenv("HF_HOME"), filepath.Join(user, ".cache", "huggingface"))
	return cmp.Or(os.Getenv("HF_HUB_CACHE"), filepath.Join(root, "hub"))
}

// UsualFolders lists those of Ollama, LM Studio and Hugging Face that exist.
func UsualFolders(user string) []string {
	folders := []string{os.Getenv("OLLAMA_MODELS"), filepath.Join(user, ".ollama", "models")}
	if runtime.GOOS == "linux" && folders[0] == "" {
		folders = append(folders, "/usr/share/ollama/.ollama/models") // that of its system service
	}
	for _, studio := range []string{filepath.Join(user, ".lmstudio"), filepath.Join(user, ".cache", "lm-studio")} {
		var settings struct{ DownloadsFolder string }
		_ = textfile.ReadJSON(filepath.Join(studio, "settings.json"), &settings) // without them, it uses the default
		folders = append(folders, settings.DownloadsFolder, filepath.Join(studio, "models"))
	}
	folders = append(folders, HuggingFaceCache(user))
	return slices.Compact(slices.DeleteFunc(folders, func(folder string) bool {
		return !filepath.IsAbs(folder) || !safefile.IsFolder(folder)
	}))
}

// Missing returns the outermost part of a path that does not exist, which for an unplugged drive is the drive. It is "" if all do.
func Missing(path string) (missing string) {
	for path != missing {
		if _, err := os.Stat(path); err == nil {
			break
		}
		missing, path = path, filepath.Dir(path)
	}
	return missing
}
