package trim

import (
	"cmp"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/ingest/internal/jsonx"
	"aftershock.dev/aftershock/ingest/observation"
)

const (
	// maxEndpoints is Kubernetes' own limit for one slice.
	maxEndpoints = 1000
	maxSelector  = 2 << 10
)

func replicas(kind string, spec, status gjson.Result) *int {
	switch kind {
	case "Deployment", "StatefulSet", "ReplicaSet", "ReplicationController":
		if n := spec.Get("replicas"); n.Type != gjson.Null {
			return new(int(n.Int()))
		}
	case "DaemonSet":
		if n := status.Get("desiredNumberScheduled"); n.Type != gjson.Null {
			return new(int(n.Int()))
		}
	}
	return nil
}

// spec fills in the links of a built-in kind.
func (t *Trimmer) spec(d *Document, out *observation.Spec) {
	spec, namespace := d.top.Get("spec"), d.Ref.Namespace
	switch d.Ref.Kind {
	case "Pod":
		out.Pod = pod(spec, namespace)
	case "Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job":
		out.Pod = t.template(spec.Get("template"), namespace)
	case "CronJob":
		out.Pod = t.template(spec.Get("jobTemplate.spec.template"), namespace)
	case "Node":
		out.Unschedulable = spec.Get("unschedulable").Bool()
		for taint := range jsonx.Items(spec.Get("taints")) {
			out.Taints = distinct(out.Taints, jsonx.Text(taint.Get("key")))
		}
	case "Service":
		service(spec, out)
	case "EndpointSlice":
		out.Endpoints = endpoints(d.top.Get("endpoints"))
	case "NetworkPolicy":
		networkPolicy(spec, out)
	case "PodDisruptionBudget":
		if v := spec.Get("selector"); v.IsObject() {
			out.Selector = new(selector(v))
		}
	case "MutatingWebhookConfiguration", "ValidatingWebhookConfiguration":
		for entry := range jsonx.Items(d.top.Get("webhooks")) {
			out.Webhooks = bounded(out.Webhooks, webhook(entry))
		}
	case "HorizontalPodAutoscaler":
		if target := spec.Get("scaleTargetRef"); target.IsObject() {
			out.Targets = []observation.Ref{reference(target, namespace)}
		}
	case "RoleBinding", "ClusterRoleBinding":
		if role := d.top.Get("roleRef"); role.IsObject() {
			out.Targets = []observation.Ref{reference(role, namespace)}
		}
		for subject := range jsonx.Items(d.top.Get("subjects")) {
			if ref := reference(subject, namespace); ref.Kind == "ServiceAccount" {
				out.Targets = distinct(out.Targets, ref)
			}
		}
	}
}

func service(spec gjson.Result, out *observation.Spec) {
	s := &observation.Service{
		Type:                  cmp.Or(jsonx.Text(spec.Get("type")), "ClusterIP"),
		ExternalTrafficPolicy: jsonx.Text(spec.Get("externalTrafficPolicy")),
	}
	for _, ip := range append([]gjson.Result{spec.Get("clusterIP")}, spec.Get("clusterIPs").Array()...) {
		if ip.Str != "None" {
			s.ClusterIPs = distinct(s.ClusterIPs, jsonx.Text(ip))
		}
	}
	out.Service = s
	// Unlike other selectors, a Service's empty one selects nothing.
	if terms := equalities(spec.Get("selector")); len(terms) > 0 {
		out.Selector = new(joinTerms(terms))
	}
}

func endpoints(list gjson.Result) []observation.Endpoint {
	var all []observation.Endpoint
	for entry := range jsonx.Items(list) {
		if len(all) == maxEndpoints {
			break
		}
		endpoint := observation.Endpoint{Ready: true}
		for key, member := range jsonx.Members(entry) {
			switch key {
			case "conditions":
				endpoint.Ready = member.Get("ready").Type != gjson.False
			case "nodeName":
				endpoint.Node = jsonx.Text(member)
			case "targetRef":
				if ref := reference(member, ""); ref.Kind == "Pod" {
					endpoint.Pod = ref.Name
				}
			}
		}
		all = append(all, endpoint)
	}
	return all
}

func networkPolicy(spec gjson.Result, out *observation.Spec) {
	out.Selector = new(selector(spec.Get("podSelector")))
	types := spec.Get("policyTypes")
	if !types.Get("0").Exists() {
		out.Ingress, out.Egress = true, spec.Get("egress.0").Exists()
		return
	}
	out.Ingress, out.Egress = lists(types, "Ingress"), lists(types, "Egress")
}

func webhook(entry gjson.Result) observation.Webhook {
	w := observation.Webhook{
		Name:              jsonx.Text(entry.Get("name")),
		FailClosed:        entry.Get("failurePolicy").Str != "Ignore",
		Conditional:       entry.Get("matchConditions.0").Exists(),
		NamespaceSelector: selector(entry.Get("namespaceSelector")),
		ObjectSelector:    selector(entry.Get("objectSelector")),
	}
	if target := entry.Get("clientConfig.service"); target.IsObject() {
		w.Service = reference(target, "")
		w.Service.Kind = "Service"
	}
	for rule := range jsonx.Items(entry.Get("rules")) {
		if lists(rule.Get("operations"), "CREATE", "*") && lists(rule.Get("apiGroups"), "", "*") &&
			lists(rule.Get("resources"), "pods", "*", "*/*", "pods/*") && rule.Get("scope").Str != "Cluster" {
			w.PodCreation = true
		}
	}
	return w
}

// lists reports whether a list of strings holds any of the wanted ones.
func lists(list gjson.Result, wanted ...string) bool {
	for item := range jsonx.Items(list) {
		if slices.Contains(wanted, item.Str) {
			return true
		}
	}
	return false
}

// selector writes a label selector in kubectl's syntax.
func selector(v gjson.Result) string {
	terms := equalities(v.Get("matchLabels"))
	for expression := range jsonx.Items(v.Get("matchExpressions")) {
		key := jsonx.Text(expression.Get("key"))
		var values []string
		for value := range jsonx.Items(expression.Get("values")) {
			values = bounded(values, jsonx.Text(value))
		}
		slices.Sort(values)
		switch expression.Get("operator").Str {
		case "In":
			terms = append(terms, key+" in ("+strings.Join(values, ",")+")")
		case "NotIn":
			terms = append(terms, key+" notin ("+strings.Join(values, ",")+")")
		case "Exists":
			terms = append(terms, key)
		case "DoesNotExist":
			terms = append(terms, "!"+key)
		}
	}
	return joinTerms(terms)
}

func equalities(v gjson.Result) []string {
	var terms []string
	for key, value := range labels(v) {
		terms = append(terms, key+"="+value)
	}
	return terms
}

// joinTerms drops whole terms from a selector that is too long, so that the rest still parses.
func joinTerms(terms []string) string {
	slices.Sort(terms)
	size := 0
	return strings.Join(slices.DeleteFunc(terms, func(term string) bool {
		if size+len(term) > maxSelector {
			return true
		}
		size += len(term) + 1
		return false
	}), ",")
}
