package model

import (
	"cmp"
	"regexp"
	"strings"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/ingest/observation"
)

var commitHash = regexp.MustCompile(`^(?:.*@sha1:|.*/)?([0-9a-f]{7,64})$`)

// KeyOf gives the label or annotation key in a path such as metadata.labels[KEY], for the section "labels".
func KeyOf(path, section string) (string, bool) {
	rest, ok := strings.CutPrefix(path, "metadata.")
	if rest, inSection := strings.CutPrefix(rest, section); ok && inSection && strings.HasPrefix(rest, "[") {
		return strings.CutSuffix(rest[1:], "]")
	}
	return "", false
}

func label(intent []observation.Field, key string) string {
	return lookup(intent, "metadata.labels["+key+"]")
}

func annotation(intent []observation.Field, key string) string {
	return lookup(intent, "metadata.annotations["+key+"]")
}

// Annotation gives the newest value of one of the object's annotations.
func (r *Record) Annotation(key string) string { return annotation(r.Intent(), key) }

func labelsOf(intent []observation.Field) map[string]string {
	var labels map[string]string
	for _, f := range intent {
		if key, ok := KeyOf(f.Path, "labels"); ok {
			if labels == nil {
				labels = map[string]string{}
			}
			labels[key] = strings.Trim(f.Value, `"`)
		}
	}
	return labels
}

// originOf reads what deployment tools leave in labels and annotations.
func originOf(intent []observation.Field) incident.Origin {
	application, _, _ := strings.Cut(annotation(intent, "argocd.argoproj.io/tracking-id"), ":")
	origin := incident.Origin{
		HelmRelease: qualified(annotation(intent, "meta.helm.sh/release-namespace"), annotation(intent, "meta.helm.sh/release-name")),
		HelmChart:   label(intent, "helm.sh/chart"),
		ArgoCD:      cmp.Or(application, label(intent, "argocd.argoproj.io/instance")),
		Flux: cmp.Or(
			qualified(label(intent, "helm.toolkit.fluxcd.io/namespace"), label(intent, "helm.toolkit.fluxcd.io/name")),
			qualified(label(intent, "kustomize.toolkit.fluxcd.io/namespace"), label(intent, "kustomize.toolkit.fluxcd.io/name"))),
		ChangeCause: Display(annotation(intent, "kubernetes.io/change-cause")),
	}
	// No key is standard for a commit, so take any that says so and holds a hash.
	for _, f := range intent {
		if len(f.Value) >= 7 && strings.Contains(f.Path, "metadata.") && ContainsAny(f.Path, "commit", "Commit", "git", "vcs-ref", "revision") {
			if found := commitHash.FindStringSubmatch(f.Value); found != nil {
				origin.Commit = found[1]
				break
			}
		}
	}
	return origin
}

func qualified(namespace, name string) string {
	if namespace == "" || name == "" {
		return name
	}
	return namespace + "/" + name
}
