package model

import (
	"slices"
	"strings"
	"time"
)

// AccountOf gives the service account behind an API user name.
func AccountOf(user string) (Ref, bool) {
	rest, ok := strings.CutPrefix(user, "system:serviceaccount:")
	namespace, name, _ := strings.Cut(rest, ":")
	return Ref{Kind: ServiceAccount, Namespace: namespace, Name: name}, ok && name != ""
}

// automatic reports whether a user or manager is Kubernetes itself, following up on what somebody else asked for.
func automatic(writer string) bool {
	if account, ok := AccountOf(writer); ok {
		return account.Namespace == "kube-system" && builtInController(account.Name)
	}
	switch writer {
	case "kube-controller-manager", "kube-scheduler", "kube-apiserver", "kubelet",
		"system:kube-controller-manager", "system:kube-scheduler", "system:apiserver":
		return true
	}
	return strings.HasPrefix(writer, "system:node:")
}

// Automatic reports whether Kubernetes itself made the change.
func (c *Change) Automatic() bool { return automatic(c.Writer()) }

// builtInController knows the service accounts of kube-controller-manager.
func builtInController(name string) bool {
	switch strings.TrimSuffix(name, "-controller") {
	case "attachdetach", "certificate", "clusterrole-aggregation", "cronjob", "daemon-set", "deployment", "disruption",
		"endpoint", "endpointslice", "endpointslicemirroring", "ephemeral-volume", "expand", "generic-garbage-collector",
		"horizontal-pod-autoscaler", "job", "namespace", "node", "persistent-volume-binder", "pod-garbage-collector",
		"pv-protection", "pvc-protection", "replicaset", "replication", "resourcequota", "root-ca-cert-publisher", "route",
		"service-account", "service", "statefulset", "ttl-after-finished", "ttl":
		return true
	}
	return false
}

func (m *Model) system(namespace string) bool {
	return alwaysSystem(namespace) || namespace != "" && slices.Contains(m.SystemNamespaces, namespace)
}

func alwaysSystem(namespace string) bool {
	return strings.HasSuffix(namespace, "-system") || strings.HasPrefix(namespace, "openshift-")
}

// controls reports whether a workload with this service account is a controller.
func (m *Model) controls(account Ref) bool {
	if _, calls := m.callers[account]; calls || m.system(account.Namespace) {
		return true
	}
	return len(m.shelves[shelf{kind: RoleBinding, namespace: account.Namespace, within: account.Name}]) > 0
}

// Bindings lists the role bindings that name a service account, deleted ones included.
func (m *Model) Bindings(account Ref) []*Record {
	return m.shelved(shelf{kind: RoleBinding, namespace: account.Namespace, within: account.Name})
}

// noteCaller remembers that a service account uses the API. A rollout just before may turn out to be a controller's.
func (m *Model) noteCaller(user string, at time.Time) {
	account, ok := AccountOf(user)
	if !ok || m.system(account.Namespace) {
		return
	}
	last, known := m.callers[account]
	switch {
	case known && at.Sub(last) < time.Hour:
		return
	case !known && len(m.callers) >= maxCallers:
		m.head.Evictions["callers"]++
		return
	}
	m.callers[account] = at
	if m.Durable {
		m.dirtyCallers[account] = struct{}{}
	}
	if !known {
		m.rederiveWorkloads(account.Namespace)
	}
}

func (m *Model) rederiveWorkloads(namespace string) {
	for _, r := range m.Workloads(namespace) {
		if r.History != nil && len(r.History.Open) > 0 {
			m.touch(r)
			m.derive(r, allWrites)
		}
	}
}

// Writers lists the workloads that may be behind a caller or, without one, that have a manager's name.
func (m *Model) Writers(by Caller, manager string) []Ref {
	var found []Ref
	if by.Actor == "" {
		for r := range m.active {
			if manager != "" && r.Ref.Name == manager && IsWorkload(r.Ref) {
				found = append(found, r.Ref)
			}
		}
		slices.SortFunc(found, CompareRefs)
		return found
	}
	account, ok := AccountOf(by.Actor)
	if !ok || automatic(by.Actor) {
		return nil
	}
	if pod := (Ref{Kind: Pod, Namespace: account.Namespace, Name: by.Pod}); by.Pod != "" {
		if workload := m.WorkloadOf(pod); workload != pod && m.records[workload] != nil {
			return []Ref{workload}
		}
	}
	for _, r := range m.Workloads(account.Namespace) {
		if pod := r.Spec().Pod; pod != nil && pod.ServiceAccount == account.Name || pod == nil && r.Ref.Name == account.Name {
			found = append(found, r.Ref)
		}
	}
	return found
}
