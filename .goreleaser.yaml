# `make release` builds these archives from the work tree; `goreleaser release` publishes them from a tag.
version: 2
project_name: aftershock
dist: dist/release

builds:
  - main: ./cmd/aftershock
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: ["-s -w -X main.version={{ .Version }}"]
    goos: [linux, darwin, windows]
    goarch: [amd64, arm64]
    mod_timestamp: "{{ .CommitTimestamp }}"

archives:
  - formats: [tar.gz]
    format_overrides:
      - {goos: windows, formats: [zip]}
    files:
      - README.md
      - docs
      - deploy/audit/*
      - deploy/chart
      - deploy/manifests/aftershock.yaml
      - deploy/slack/*.yaml
      - replay/examples

snapshot:
  version_template: '{{ envOrDefault "VERSION" "dev" }}'

checksum:
  name_template: checksums.txt

changelog:
  disable: true
