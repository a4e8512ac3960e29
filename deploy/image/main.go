// Command image builds Aftershock's container image as an OCI archive. It needs no daemon and pulls nothing:
// the image holds the static binary, the CA roots and an empty data folder.
package main

import (
	"flag"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

func main() {
	name := flag.String("name", "aftershock:dev", "the image's `name:tag`")
	version := flag.String("version", "", "what `aftershock version` prints")
	platforms := flag.String("platforms", "linux/amd64,linux/arm64", "the platforms, separated by commas")
	out := flag.String("o", "aftershock-image.tar", "the archive to write")
	flag.Parse()
	if err := run(*name, *version, strings.Split(*platforms, ","), *out); err != nil {
		fmt.Fprintln(os.Stderr, "image:", err)
		os.Exit(1)
	}
}

func run(name, version string, platforms []string, out string) error {
	var images []v1.Image
	for _, text := range platforms {
		platform, err := v1.ParsePlatform(text)
		if err != nil || platform.OS != "linux" || platform.Architecture == "" {
			return fmt.Errorf("-platforms: want linux/ARCH, got %q", text)
		}
		binary, err := compile(platform.Architecture, version)
		if err != nil {
			return fmt.Errorf("compile for %s: %w", text, err)
		}
		image, err := assemble(binary, platform.Architecture, version)
		if err != nil {
			return fmt.Errorf("assemble for %s: %w", text, err)
		}
		images = append(images, image)
	}
	if err := writeArchive(out, name, images); err != nil {
		return fmt.Errorf("write %s: %w", out, err)
	}
	fmt.Printf("%s holds %s for %s\n", out, name, strings.Join(platforms, " and "))
	return nil
}

func compile(arch, version string) ([]byte, error) {
	dir, err := os.MkdirTemp("", "aftershock-binary")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(dir) }()
	binary := filepath.Join(dir, "aftershock")
	build := exec.Command("go", "build", "-trimpath", "-ldflags", "-s -w -X main.version="+version,
		"-o", binary, "aftershock.dev/aftershock/cmd/aftershock")
	build.Env = append(os.Environ(), "CGO_ENABLED=0", "GOOS=linux", "GOARCH="+arch)
	build.Stderr = os.Stderr
	if err := build.Run(); err != nil {
		return nil, err
	}
	return os.ReadFile(binary)
}
