package models

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"gaiad/integration/gguf"
	"gaiad/integration/internal/harness"
	"gaiad/integration/standin/lemond/script"
	"gaiad/internal/testkit"
)

func placeModel(t *testing.T, path ...string) string {
	file := testkit.WriteFile(t, filepath.Join(path...), "")
	testkit.Check(t, gguf.Model{Reply: []string{"a"}}.Write(file))
	return file
}

func TestLinkFindsTheUsualFoldersAndRemoveLeavesThem(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	s.Setenv("OLLAMA_MODELS=" + filepath.Join(s.Dir, "none"))
	s.Fails(1, []string{"models", "link"}, "gaiad models link FOLDER")
	cached := placeModel(t, s.Paths.User, ".cache", "huggingface", "hub", "models--a--b", "snapshots", "1", "tiny-a.gguf")
	cut := placeModel(t, s.Paths.User, ".lmstudio", "models", "a", "b", "My Model.gguf")
	testkit.Contains(t, s.Fails(2, []string{"models", "link"}, "--yes").Stdout, "My-Model", "tiny-a-2")
	testkit.Contains(t, s.Must("models", "link", "--yes"), "Linked 2 models")
	testkit.Contains(t, s.Must("models", "link"), "Nothing is new")
	testkit.Contains(t, s.Must("models", "show", "tiny-a-2"), "linked", "llama", "F32", "parameters:", "32768 tokens")
	s.Must("ask", "-m", "tiny-a-2", "q")
	testkit.Contains(t, server.LastChat(), `"model":"tiny-a-2"`)

	testkit.Check(t, os.Truncate(cut, 20000))
	s.Fails(1, []string{"ask", "-m", "My-Model", "q"}, "is incomplete")
	s.Fails(1, []string{"models", "pull", "tiny-a-2", "--checkpoint", "c/d:Q4"}, "belongs to")
	testkit.Contains(t, s.Must("models", "rm", "tiny-a-2"), "Unlinked")
	s.Fails(1, []string{"models", "show", "tiny-a-2"}, "there is no model")
	testkit.Equal(t, "the other program's file is there", testkit.Exists(cached), true)
}

func TestAnUnpluggedDriveIsNamedAndItsModelsReturn(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	drive := filepath.Join(s.Dir, "drive")
	placeModel(t, drive, "models", "far.gguf")
	s.Must("models", "link", drive)
	s.Must("models", "default", "far")
	app := s.EnableOpenAI()
	s.Must("openai", "default", "tiny-a")
	testkit.Check(t, os.Rename(drive, drive+"-out"))
	for range 2 { // Lemonade first believes that the model is there, and after a restart that it is not
		for _, command := range []string{"ask q", "models load far", "models pull far"} {
			s.Fails(1, strings.Fields(command), "far needs "+drive+", which is missing", "plug its drive in")
		}
		testkit.Contains(t, s.Must("models", "list"), "needs "+drive)
		harness.Send(t, app.ChatRequest("far", false)).Want(404, "plug its drive in") // and no answer of the port's default
		s.Must("lemonade", "stop")
		s.Must("lemonade", "start")
	}
	testkit.Equal(t, "loads and downloads", server.Count("POST /load")+server.Count("POST /pull")+server.Count("POST /chat/completions"), 0)
	testkit.Check(t, os.Rename(drive+"-out", drive))
	harness.Send(t, app.ChatRequest("far", false)).Want(200) // which needs no leave to download
	s.Must("ask", "q")
	testkit.Contains(t, server.LastChat(), `"model":"far"`)
}

func TestModelsFolderMovesOnlyNewModels(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	s.MovesOnlyNewModels(placeModel(t, s.Dir, "file.gguf"), filepath.Join(s.Paths.Lemonade, "cache", "models"))
}

func TestImportTakesAFolderWithPartsAndCompanions(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	for _, name := range []string{"big-00001-of-00002", "big-00002-of-00002", "mtp-big"} {
		placeModel(t, s.Dir, "repo", name+".gguf")
	}
	testkit.Contains(t, s.Must("models", "import", "repo", "--name", "own"), "Imported own")
	testkit.Contains(t, s.Must("models", "show", "own"), "mtp")
	copies, _ := os.ReadDir(filepath.Join(s.Paths.Lemonade, "cache", "models", "models--own"))
	testkit.Equal(t, "the copies", fmt.Sprint(copies), "[- mtp-own.gguf - own-00001-of-00002.gguf - own-00002-of-00002.gguf]")
	placeModel(t, s.Dir, "repo", "other.gguf")
	s.Fails(1, []string{"models", "import", "repo"}, "holds 2 models", "gaiad models link")
}

func TestSearchSaysWhatFitsAndWorksOffline(t *testing.T) {
	t.Parallel()
	s, server := harness.RunningLemonade(t, script.Behaviour{})
	found := strings.Join(strings.Fields(s.Must("models", "search", "qwen3")), " ")
	testkit.Contains(t, found, "Qwen3-0.6B-GGUF", "maker/qwen3:Q4_K_M 954 MiB yes Hugging Face maker/qwen3:F16 838 GiB no")
	server.Set(script.Behaviour{Offline: true})
	offline := s.Run("models", "search", "0.6b", "QWEN3")
	testkit.Contains(t, offline.Stdout, "Qwen3-0.6B-GGUF")
	testkit.Contains(t, offline.Stderr, "offline mode")
}

func TestInitOffersWhatIsThereBeforeADownload(t *testing.T) {
	t.Parallel()
	harness.NeedTerminal(t)
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	s.Setenv("OLLAMA_MODELS=" + filepath.Join(s.Dir, "none"))
	placeModel(t, s.Paths.User, ".lmstudio", "models", "had.gguf")
	terminal := s.OpenTerminal("init", "--profile", "chat")
	for _, question := range []string{"Link 1 model?", "Chat with had, and not download Gemma", "Download about"} {
		terminal.Until(question)
		terminal.Type("y\r")
	}
	terminal.Until("Ready.")
	testkit.Equal(t, "the default", s.Must("models", "default"), "had\n")
	testkit.Contains(t, s.Must("models", "show", "Gemma-4-E4B-it-GGUF"), "not downloaded")
}

func TestInitOffersAModelThatWasLinkedEarlier(t *testing.T) {
	t.Parallel()
	harness.NeedTerminal(t)
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	s.Setenv("OLLAMA_MODELS=" + filepath.Join(s.Dir, "none"))
	s.Must("models", "link", placeModel(t, s.Paths.User, ".lmstudio", "models", "had.gguf"))
	terminal := s.OpenTerminal("init", "--profile", "chat")
	terminal.Until("Chat with had, and not download Gemma")
	terminal.Type("y\r").Until("Download about")
	terminal.Type("y\r").Until("Ready.")
	testkit.Equal(t, "the default", s.Must("models", "default"), "had\n")
}

func TestAModelThatOllamaHasUpdatedKeepsItsName(t *testing.T) {
	t.Parallel()
	s, _ := harness.RunningLemonade(t, script.Behaviour{})
	store := filepath.Join(s.Dir, "models")
	pull := func(digit string) (blob string) {
		digest := strings.Repeat(digit, 64)
		testkit.WriteFile(t, filepath.Join(store, "manifests", "registry.ollama.ai", "library", "owl", "latest"),
			`{"layers":[{"mediaType":"application/vnd.ollama.image.model","digest":"sha256:`+digest+`"}]}`)
		return placeModel(t, store, "blobs", "sha256-"+digest)
	}
	old := pull("1")
	s.Must("models", "link", store)
	pull("2")
	testkit.Check(t, os.Remove(old))
	s.Fails(1, []string{"ask", "-m", "owl", "q"}, "gaiad models link")
	s.Must("models", "link", store)
	s.Must("ask", "-m", "owl", "q")
	testkit.Equal(t, "it has a second name", strings.Contains(s.Must("models", "list"), "owl-2"), false)
}
