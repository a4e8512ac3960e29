package main

import (
	"archive/tar"
	"crypto/x509"
	"errors"
	"io"
	"os"
	"path/filepath"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/validate"
	"github.com/stretchr/testify/require"
)

func untar(t *testing.T, r io.ReadCloser) map[string][]byte {
	files := map[string][]byte{}
	for archive := tar.NewReader(r); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			require.NoError(t, r.Close())
			return files
		}
		require.NoError(t, err)
		if header.Typeflag == tar.TypeReg {
			files[header.Name], err = io.ReadAll(archive)
			require.NoError(t, err)
		}
	}
}

func TestArchiveHoldsANonRootImageForEachPlatform(t *testing.T) {
	var images []v1.Image
	for _, arch := range []string{"amd64", "arm64"} {
		image, err := assemble([]byte("binary for "+arch), arch, "1.2.3")
		require.NoError(t, err)
		images = append(images, image)
	}
	out := filepath.Join(t.TempDir(), "image.tar")
	require.NoError(t, writeArchive(out, "example.test/aftershock:1.2.3", images))
	require.ErrorContains(t, writeArchive(out, "untagged", images), "want NAME:TAG")

	file, err := os.Open(out)
	require.NoError(t, err)
	dir := t.TempDir()
	for name, data := range untar(t, file) {
		require.NoError(t, os.MkdirAll(filepath.Dir(filepath.Join(dir, name)), 0o700))
		require.NoError(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	top, err := layout.ImageIndexFromPath(dir)
	require.NoError(t, err)
	require.NoError(t, validate.Index(top))
	listed, err := top.IndexManifest()
	require.NoError(t, err)
	require.Equal(t, "example.test/aftershock:1.2.3", listed.Manifests[0].Annotations["io.containerd.image.name"])
	index, err := top.ImageIndex(listed.Manifests[0].Digest)
	require.NoError(t, err)
	platforms, err := index.IndexManifest()
	require.NoError(t, err)
	require.Len(t, platforms.Manifests, 2)

	for _, descriptor := range platforms.Manifests {
		image, err := index.Image(descriptor.Digest)
		require.NoError(t, err)
		config, err := image.ConfigFile()
		require.NoError(t, err)
		require.Equal(t, "65532:65532", config.Config.User)
		files := untar(t, mutate.Extract(image))
		require.Equal(t, "binary for "+descriptor.Platform.Architecture, string(files[config.Config.Entrypoint[0][1:]]))
		require.True(t, x509.NewCertPool().AppendCertsFromPEM(files["etc/ssl/certs/ca-certificates.crt"]))
	}
}
