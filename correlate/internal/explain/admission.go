package explain

import (
	"slices"
	"strings"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

// fromAdmission explains a refused write by what refused it, and by what was asked.
func (s *search) fromAdmission(signal *rules.Signal) {
	a, namespace := signal.Admission, signal.Namespace
	const refuses = "it refuses the writes"
	switch a.Outcome {
	case model.WebhookUnreachable, model.FailedOpen:
		s.webhookSettings(signal)
		if len(s.hints.Fields) == 0 && strings.Contains(signal.Text, "x509: ") {
			// A certificate is wrong. A rollout that brought none only made the server read one, perhaps from an unseen Secret.
			s.hints.Fields = []string{"volume", "].image", "].args", "].command", "CERT", "TLS"}
		}
		if a.Service != "" {
			s.service(model.ParseRef(model.Service+" "+a.Service), true)
		}
		return
	case model.WebhookDenied:
		s.webhookSettings(signal)
		s.webhookServer(signal)
		s.asked(signal, nil)
	case model.OverQuota:
		s.weigh(model.Ref{Kind: "ResourceQuota", Namespace: namespace, Name: a.By}, refuses, scaled(certain/direct, tightens))
		s.asked(signal, []string{".resources."})
		s.neighbours(signal)
	case model.OverLimit:
		for _, limits := range s.model.List("LimitRange", namespace) {
			s.weigh(limits.Ref, refuses, tightens)
		}
		s.asked(signal, []string{".resources."})
	case model.PodSecurity:
		s.namespaceLabels(namespace, "its labels set the Pod Security level", "pod-security.kubernetes.io/enforce")
		s.asked(signal, []string{"securityContext", ".host", "volumes["})
	case model.PolicyDenied:
		s.weigh(model.Ref{Kind: "ValidatingAdmissionPolicy", Name: a.By}, refuses, tightens)
		for _, binding := range s.model.List("ValidatingAdmissionPolicyBinding", "") {
			if strings.Contains(s.text, "'"+binding.Ref.Name+"'") {
				s.weigh(binding.Ref, refuses, tightens)
			}
		}
		s.asked(signal, nil)
	case model.NoAccount:
		s.weigh(model.Ref{Kind: model.ServiceAccount, Namespace: namespace, Name: a.By}, "the pods run as it", specChange)
		s.asked(signal, []string{"serviceAccount"})
	case model.NoPriorityClass:
		s.weigh(model.Ref{Kind: "PriorityClass", Name: a.By}, "the pods ask for it", specChange)
		s.asked(signal, []string{"priorityClassName"})
	case model.OverBudget:
		s.weigh(model.Ref{Kind: model.Budget, Namespace: namespace, Name: a.By}, "it refuses the evictions", tightens)
		s.needWorkload(s.model.WorkloadRef(signal))
	case model.Unauthorized:
		if account, ok := model.AccountOf(signal.Actor); ok {
			s.identity(account, "the refused callers", atFault)
		}
		s.fromClient(signal)
	}
	if a.Pods {
		s.need(creationNeed(signal.Workload))
	}
}

// tightens judges a change to something that can only refuse while it exists.
func tightens(c *model.Change) verdict {
	if c.Verb == model.Delete {
		return verdict{}
	}
	return specChange(c)
}

// asked weighs the changes to the workload whose pods are refused. Without fields, any of its template may matter.
func (s *search) asked(signal *rules.Signal, fields []string) {
	ref := s.model.WorkloadRef(signal)
	if !signal.Admission.Pods || !s.once("asked", ref) {
		return
	}
	// What is refused to several workloads at once is not the doing of one of them.
	several := slices.ContainsFunc(s.match.Samples, func(other *rules.Signal) bool { return other.Workload != signal.Workload })
	pods := s.model.PodsOf(ref)
	s.weigh(ref, "it asks for the pods that are refused", func(c *model.Change) verdict {
		from, to, scales := replicas(c)
		switch quota := signal.Admission.Outcome == model.OverQuota; {
		case quota && scales && to > from:
			return verdict{weight: plausible}
		case c.Rollout == nil:
			return verdict{}
		case several && !quota:
			return verdict{weight: unlikely, doubt: "other workloads are refused too"}
		case !quota && slices.ContainsFunc(pods, func(pod *model.Record) bool { return startedAfter(pod, c) }):
			return verdict{weight: unlikely, doubt: "pods made from it were admitted"}
		case c.Verb == model.Create || len(c.Diff) == 0:
			return verdict{weight: plausible}
		case c.Touches(fields...):
			return verdict{weight: direct}
		case fields == nil && (c.Rollout.NewImage || !c.Touches(".env[", ".annotations[")):
			return verdict{weight: plausible}
		}
		return verdict{weight: unlikely, doubt: "it only made new pods necessary"}
	})
}

// neighbours weighs the other workloads that draw on a namespace's quota.
func (s *search) neighbours(signal *rules.Signal) {
	for _, r := range s.model.Workloads(signal.Namespace) {
		if s.once("neighbour", r.Ref) {
			s.weigh(r.Ref, "it draws on the same quota", scaled(plausible, growth))
		}
	}
}

// webhookSettings weighs a webhook's configuration, and the namespace labels that decide where it applies.
func (s *search) webhookSettings(signal *rules.Signal) {
	a := signal.Admission
	configuration, webhook := s.model.Webhook(a.By)
	if configuration == nil || !s.once("webhook "+signal.Namespace, configuration.Ref) {
		return
	}
	link := "it decides which writes wait for the webhook " + a.By
	if signal.State.Deadlock {
		link = "the webhook now refuses its own pods while they are down"
	}
	s.weigh(configuration.Ref, link, func(c *model.Change) verdict {
		others := len(c.Diff) > 0 && all(c.Diff, func(d incident.Diff) bool {
			return strings.HasPrefix(d.Path, "webhooks[") && !strings.HasPrefix(d.Path, "webhooks["+a.By+"]")
		})
		switch {
		case c.Verb == model.Delete, c.Verb == model.Update && others && c.Exact:
			return verdict{}
		case a.Outcome == model.WebhookUnreachable && c.Verb == model.Update && c.Touches("failurePolicy", "Selector", "rules") && !c.Touches("clientConfig"):
			// It decides what an outage of the server blocks. What took the server down comes first.
			return verdict{weight: plausible + 0.05, factor: true}
		case signal.State.Deadlock && c.Verb == model.Update && len(c.Diff) > 0 && !c.Touches("failurePolicy", "Selector", "rules", "service"):
			return verdict{}
		}
		return specChange(c)
	})
	namespace := signal.Namespace
	if signal.State.Deadlock {
		namespace = webhook.Service.Namespace
	}
	if a.Outcome != model.FailedOpen {
		keys := strings.FieldsFunc(webhook.NamespaceSelector, func(r rune) bool { return strings.ContainsRune(" ,()!=", r) })
		s.namespaceLabels(namespace, "its labels decide whether the webhook "+a.By+" applies", keys...)
	}
}

// webhookServer weighs the version and settings of a webhook that answers, but says no.
func (s *search) webhookServer(signal *rules.Signal) {
	if signal.Admission.Service == "" {
		return
	}
	service := model.ParseRef(model.Service + " " + signal.Admission.Service)
	for _, backend := range s.backends(service) {
		if !s.once("server", backend) {
			continue
		}
		w := s.newWorkload(backend, "behind the webhook "+signal.Admission.By)
		w.pods = nil // That they run well says nothing of what they refuse.
		s.weigh(backend, "it makes the pods "+w.role, func(c *model.Change) verdict { return s.workloadChange(w, c) })
		if w.spec != nil {
			s.configuration(w)
		}
	}
}

func (s *search) namespaceLabels(namespace, link string, keys ...string) {
	s.weigh(model.Ref{Kind: model.Namespace, Name: namespace}, link, func(c *model.Change) verdict {
		for _, d := range c.Diff {
			if key, ok := model.KeyOf(d.Path, "labels"); ok && c.Verb == model.Update && slices.Contains(keys, key) {
				return verdict{weight: atFault}
			}
		}
		return verdict{}
	})
}
