package informers

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"aftershock.dev/aftershock/ingest/internal/kube"
	"aftershock.dev/aftershock/ingest/internal/source"
)

// Kind is a kind of object to watch.
type Kind struct {
	APIVersion string `json:"apiVersion"`
	Kind       string `json:"kind"`
	// Resource is the plural name, as `kubectl api-resources` shows it.
	Resource string `json:"resource"`
}

// Collection says where the kind is served.
func (k Kind) Collection() kube.Resource {
	gv, _ := schema.ParseGroupVersion(k.APIVersion) // Validate has seen it
	return kube.Resource{Group: gv.Group, Version: gv.Version, Name: k.Resource}
}

// Optional reports whether a supported cluster may lack the kind. Admission policies came with Kubernetes 1.30.
func (k Kind) Optional() bool {
	return k.APIVersion == "admissionregistration.k8s.io/v1" && strings.HasPrefix(k.Kind, "ValidatingAdmissionPolicy")
}

// Settings says which kinds to watch.
type Settings struct {
	// ExtraKinds are watched as well as the built-in ones. Secrets are refused.
	ExtraKinds []Kind `json:"extraKinds,omitempty"`
	// SkipKinds names built-in kinds not to watch, such as ConfigMap.
	SkipKinds []string `json:"skipKinds,omitempty"`
}

func builtIn() []Kind {
	return []Kind{
		{"v1", "ConfigMap", "configmaps"},
		{"v1", "Event", "events"},
		{"v1", "LimitRange", "limitranges"},
		{"v1", "Namespace", "namespaces"},
		{"v1", "Node", "nodes"},
		{"v1", "PersistentVolumeClaim", "persistentvolumeclaims"},
		{"v1", "Pod", "pods"},
		{"v1", "ResourceQuota", "resourcequotas"},
		{"v1", "Service", "services"},
		{"v1", "ServiceAccount", "serviceaccounts"},
		{"admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", "mutatingwebhookconfigurations"},
		{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies"},
		{"admissionregistration.k8s.io/v1", "ValidatingAdmissionPolicyBinding", "validatingadmissionpolicybindings"},
		{"admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", "validatingwebhookconfigurations"},
		{"apps/v1", "DaemonSet", "daemonsets"},
		{"apps/v1", "Deployment", "deployments"},
		{"apps/v1", "ReplicaSet", "replicasets"},
		{"apps/v1", "StatefulSet", "statefulsets"},
		{"autoscaling/v2", "HorizontalPodAutoscaler", "horizontalpodautoscalers"},
		{"batch/v1", "CronJob", "cronjobs"},
		{"batch/v1", "Job", "jobs"},
		{"discovery.k8s.io/v1", "EndpointSlice", "endpointslices"},
		{"networking.k8s.io/v1", "NetworkPolicy", "networkpolicies"},
		{"policy/v1", "PodDisruptionBudget", "poddisruptionbudgets"},
		{"rbac.authorization.k8s.io/v1", "ClusterRole", "clusterroles"},
		{"rbac.authorization.k8s.io/v1", "ClusterRoleBinding", "clusterrolebindings"},
		{"rbac.authorization.k8s.io/v1", "Role", "roles"},
		{"rbac.authorization.k8s.io/v1", "RoleBinding", "rolebindings"},
		{"scheduling.k8s.io/v1", "PriorityClass", "priorityclasses"},
	}
}

// Kinds lists every kind that is watched.
func (s Settings) Kinds() []Kind {
	kinds := slices.DeleteFunc(builtIn(), func(k Kind) bool { return slices.Contains(s.SkipKinds, k.Kind) })
	return append(kinds, s.ExtraKinds...)
}

// Validate says what is wrong with the settings, beginning with the path of the setting.
func (s Settings) Validate() error {
	known := builtIn()
	for i, name := range s.SkipKinds {
		if !slices.ContainsFunc(known, func(k Kind) bool { return k.Kind == name }) {
			return source.Invalid(fmt.Sprintf("skipKinds[%d]", i), fmt.Errorf("%q is not one of the built-in kinds, which are written like ConfigMap", name))
		}
	}
	for i, kind := range s.ExtraKinds {
		if err := kind.validate(known); err != nil {
			return source.Invalid(fmt.Sprintf("extraKinds[%d]", i), err)
		}
		known = append(known, kind)
	}
	return nil
}

func (k Kind) validate(known []Kind) error {
	if !regexp.MustCompile(`^([a-z0-9][a-z0-9.-]*/)?v[a-z0-9]+$`).MatchString(k.APIVersion) {
		return fmt.Errorf("apiVersion %q is not like v1 or example.com/v1", k.APIVersion)
	}
	if k.Kind == "" || !regexp.MustCompile(`^[a-z0-9-]+$`).MatchString(k.Resource) {
		return errors.New("needs a kind and a resource, such as Ingress and ingresses")
	}
	name := k.Collection().String()
	if name == "secrets" {
		return errors.New("secrets are never watched")
	}
	// The two Event APIs serve the same objects.
	name = strings.TrimSuffix(name, ".events.k8s.io")
	if slices.ContainsFunc(known, func(other Kind) bool { return other.Collection().String() == name }) {
		return fmt.Errorf("%s is built in or listed twice", name)
	}
	return nil
}
