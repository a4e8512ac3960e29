package explain

import (
	"slices"
	"strconv"
	"strings"
	"time"

	"aftershock.dev/aftershock/correlate/incident"
	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/ingest/observation"
	"aftershock.dev/aftershock/rules"
)

// A change is less suspect the longer pods that started after it ran well.
const (
	brieflyProven = 15 * time.Second
	proven        = 45 * time.Second
)

// workload is a workload that is failing, or that the failing thing depends on.
type workload struct {
	ref  model.Ref
	pods []*model.Record
	// failing holds the pods that show the symptom, where it is the pods that fail.
	failing []*model.Record
	spec    *observation.Pod
	labels  map[string]string
	// role completes "the pods ...", as in "behind Service a/b".
	role string
	// share is how sure the link to it is.
	share Weight
	// serves says that others depend on it having enough pods.
	serves bool
}

func (s *search) newWorkload(ref model.Ref, role string) *workload {
	r := s.model.Get(ref)
	w := &workload{ref: ref, pods: s.model.PodsOf(ref), spec: r.Spec().Pod, labels: r.PodLabels(), role: role, share: 1}
	for _, pod := range w.pods {
		if w.spec == nil && pod.Known() {
			w.spec, w.labels = pod.Spec().Pod, pod.Labels()
		}
	}
	return w
}

// fromWorkload explains failing pods, or a workload that lacks them.
func (s *search) fromWorkload(signal *rules.Signal) {
	ref := s.model.WorkloadRef(signal)
	if signal.Node != "" {
		s.need(nodeNeed(signal.Node))
	}
	if !s.once("workload", ref) {
		return
	}
	w := s.newWorkload(ref, "that are failing")
	if signal.Kind == model.Pod {
		s.need(podsNeed(signal.Workload))
		for _, sample := range s.match.Samples {
			if pod := s.model.Get(model.RefOf(sample)); sample.Workload == signal.Workload && sample.Kind == model.Pod && pod.Known() {
				w.failing, w.spec = append(w.failing, pod), pod.Spec().Pod
			}
		}
	} else {
		s.needWorkload(ref)
		for _, pod := range w.pods {
			if pod.Live() && pod.Node() != "" {
				s.need(nodeNeed(pod.Node()))
			}
		}
	}
	if preemptor := model.ParseRef(signal.Event.Related); signal.Event.Reason == "Preempted" {
		s.weigh(preemptor, "its pods took the place of those preempted", growth)
		return
	}
	s.dependencies(w)
}

// dependencies weighs what a workload's pods are made from and may reach.
func (s *search) dependencies(w *workload) {
	if s.follows(rules.ViaTemplate) {
		s.weigh(w.ref, "it makes the pods "+w.role, scaled(w.share, func(c *model.Change) verdict { return s.workloadChange(w, c) }))
	}
	if w.spec != nil && s.follows(rules.ViaConfig) {
		s.configuration(w)
	}
	if w.spec != nil && s.follows(rules.ViaIdentity) {
		account := model.Ref{Kind: model.ServiceAccount, Namespace: w.ref.Namespace, Name: w.spec.ServiceAccount}
		s.identity(account, "the pods "+w.role, w.share*likely)
	}
	if s.follows(rules.ViaNetwork) {
		s.policies(w, false, w.share*plausible)
	}
}

func (s *search) workloadChange(w *workload, c *model.Change) verdict {
	switch {
	case c.Verb == model.Delete:
		return verdict{weight: certain}
	case c.Rollout != nil:
		return s.rollout(w, c)
	case len(c.Diff) == 0:
		return verdict{weight: possible}
	}
	from, to, ok := replicas(c)
	switch {
	case !ok || !w.serves:
		return verdict{}
	case to == 0:
		return verdict{weight: atFault}
	case to < from:
		return verdict{weight: possible}
	}
	return verdict{}
}

// replicas reads a change of scale. The old number is -1 where it is unknown.
func replicas(c *model.Change) (from, to int, ok bool) {
	d, ok := c.Find("spec.replicas")
	from, err := strconv.Atoi(d.Old)
	if err != nil {
		from = -1
	}
	to, _ = strconv.Atoi(d.New) // An absent value is zero.
	return from, to, ok && c.Verb == model.Update
}

// growth judges a change by whether it asks for more room.
func growth(c *model.Change) verdict {
	from, to, scales := replicas(c)
	if c.Verb == model.Create || scales && to > from || c.Rollout != nil && c.Touches("priority", ".resources.") {
		return verdict{weight: direct}
	}
	return verdict{}
}

func (s *search) rollout(w *workload, c *model.Change) verdict {
	startedAfter := func(pod *model.Record) bool { return pod.Created().IsZero() || startedAfter(pod, c) }
	switch pointed := len(s.hints.Fields) > 0 && c.Verb == model.Update && len(c.Diff) > 0; {
	case len(w.failing) > 0 && !slices.ContainsFunc(w.failing, startedAfter):
		return verdict{weight: unlikely, doubt: "the failing pods are older than it"}
	case len(w.pods) > 0 && !slices.ContainsFunc(w.pods, startedAfter):
		return verdict{weight: unlikely, doubt: "no pod was ever made from it"}
	case c.Rollout.Restart:
		return verdict{weight: unlikely, doubt: "a restart changes nothing by itself"}
	case pointed && c.Touches(s.hints.Fields...):
		return s.pointedRollout(c)
	case pointed:
		return verdict{weight: unlikely, doubt: "it touched no field that bears on this symptom"}
	}
	weight := direct
	template := slices.DeleteFunc(slices.Clone(c.Diff), func(d incident.Diff) bool { return !model.InTemplate(d.Path) })
	if c.Verb == model.Update && all(template, func(d incident.Diff) bool { return model.ContainsAny(d.Path, ".env[", ".annotations[") }) {
		weight = likely
	}
	return s.unlessProven(w, c, weight)
}

// pointedRollout weighs a rollout that touched a field which the rule knows. Earlier fields count for more.
func (s *search) pointedRollout(c *model.Change) verdict {
	place := slices.IndexFunc(s.hints.Fields, func(part string) bool { return c.Touches(part) })
	if place == 0 {
		return verdict{weight: certain}
	}
	return verdict{weight: direct}
}

// startedAfter allows for creation times being whole seconds.
func startedAfter(pod *model.Record, c *model.Change) bool {
	return !pod.Created().Before(c.Time.Add(-watchSkew).Truncate(time.Second))
}

// unlessProven lowers a weight where pods that started after the change then ran well.
func (s *search) unlessProven(w *workload, c *model.Change, weight Weight) verdict {
	var longest time.Duration
	for _, pod := range w.pods {
		end := s.match.Began
		if !pod.Live() && pod.Gone.Before(end) {
			end = pod.Gone
		}
		if !pod.Ready.IsZero() && startedAfter(pod, c) {
			longest = max(longest, end.Sub(pod.Ready))
		}
	}
	doubt := "pods that started after it ran well for " + longest.Round(time.Second).String()
	switch {
	case longest >= proven:
		return verdict{weight: weight * 0.45, doubt: doubt}
	case longest >= brieflyProven:
		return verdict{weight: weight * 0.8, doubt: doubt}
	}
	return verdict{weight: weight}
}

// configuration weighs the ConfigMaps, Secrets and claims that the pods use.
func (s *search) configuration(w *workload) {
	missing := func(ref model.Ref) bool {
		return s.quotes(ref.Name) && strings.Contains(s.text, "not found") || strings.Contains(s.text, ref.Kind+" "+ref.Namespace+"/"+ref.Name)
	}
	pinned := slices.ContainsFunc(w.spec.Uses, missing)
	for _, ref := range w.spec.Uses {
		s.weigh(ref, "the pods "+w.role+" use it", scaled(w.share, func(c *model.Change) verdict {
			switch v := specChange(c); {
			case pinned && !missing(ref):
				return verdict{weight: unlikely, doubt: "the error names another object"}
			case v.weight != direct:
				return v
			case pinned:
				return verdict{weight: certain}
			case c.Verb == model.Create:
				return s.unlessProven(w, c, plausible)
			}
			return s.unlessProven(w, c, probable)
		}))
	}
}

// identity weighs what grants a service account its rights.
func (s *search) identity(account model.Ref, holder string, weight Weight) {
	if !s.once("identity", account) {
		return
	}
	narrows := func(c *model.Change) verdict {
		if c.Verb == model.Create || onlyMetadata(c) {
			return verdict{}
		}
		return verdict{weight: weight}
	}
	s.weigh(account, holder+" run as it", func(c *model.Change) verdict {
		if c.Verb != model.Delete {
			return verdict{}
		}
		return verdict{weight: weight}
	})
	link := "it grants rights to " + account.String() + ", which " + holder + " run as"
	for _, binding := range s.model.Bindings(account) {
		s.weigh(binding.Ref, link, narrows)
		for _, role := range binding.Spec().Targets {
			if role.Kind != model.ServiceAccount {
				s.weigh(role, link, narrows)
			}
		}
	}
	// A binding may have just lost the account. Of one that was never seen whole, only the name can tell.
	for _, c := range s.model.RecentChanges(s.match.Began.Add(-s.model.Lookback), s.match.BeganBy.Add(watchSkew)) {
		if c.Ref.Group != "" || !strings.HasSuffix(c.Ref.Kind, "RoleBinding") && !strings.HasSuffix(c.Ref.Kind, "Role") {
			continue
		}
		lost := slices.ContainsFunc(c.Diff, func(d incident.Diff) bool {
			return strings.HasPrefix(d.Path, "subjects") && (strings.Contains(d.Path, "["+account.Name+"]") || strings.Contains(d.Old, `"`+account.Name+`"`))
		})
		unseen := !s.model.Watched("", c.Ref.Kind) && len(s.model.Get(c.Ref).Spec().Targets) == 0
		switch {
		case lost:
			s.weigh(c.Ref, link, narrows)
		case unseen && account.Name != "default" && strings.Contains(c.Ref.Name, account.Name):
			s.weigh(c.Ref, "by its name, "+link, narrows)
		}
	}
}

// fromClient explains what a workload asks of the API server.
func (s *search) fromClient(signal *rules.Signal) {
	if client := model.ParseRef(signal.Request.Client); client.Name != "" && s.once("client", client) {
		s.weigh(client, "its pods make these requests", func(c *model.Change) verdict {
			if c.Rollout != nil && !c.Rollout.Restart {
				return verdict{weight: likely}
			}
			return scaled(plausible, growth)(c)
		})
	}
}
