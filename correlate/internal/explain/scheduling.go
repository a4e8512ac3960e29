package explain

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

// obstacles is what the scheduler says is in a pod's way.
type obstacles struct {
	selector, taint, cordon, room, spread, volume bool
}

func readObstacles(message string) obstacles {
	message, _, _ = strings.Cut(message, " preemption:")
	return obstacles{
		selector: model.ContainsAny(message, "node affinity", "node selector", "NodeAffinity"),
		taint:    strings.Contains(message, "taint"),
		cordon:   strings.Contains(message, "were unschedulable"),
		room:     model.ContainsAny(message, "Insufficient", "Too many pods", "free ports", "no nodes available"),
		spread:   model.ContainsAny(message, "anti-affinity", "pod affinity", "topology spread"),
		volume:   model.ContainsAny(message, "olume"),
	}
}

// fields lists the parts of a pod template that can raise these obstacles.
func (o obstacles) fields() []string {
	var parts []string
	add := func(applies bool, more ...string) {
		if applies {
			parts = append(parts, more...)
		}
	}
	add(o.selector, "nodeSelector", "nodeAffinity")
	add(o.taint, "tolerations")
	add(o.room, ".resources.", "hostPort", ".ports")
	add(o.spread, "podAntiAffinity", "podAffinity", "topologySpread")
	add(o.volume, "volumes[")
	return parts
}

// fromUnschedulable explains a pod that fits nowhere by what it asks for, and by the nodes.
func (s *search) fromUnschedulable(signal *rules.Signal) {
	ref := s.model.WorkloadRef(signal)
	in := readObstacles(cmp.Or(signal.State.Message, signal.Event.Message))
	if !s.once("scheduling", ref) {
		return
	}
	s.need(podsNeed(signal.Workload))
	w := s.newWorkload(ref, "that cannot be scheduled")
	if pod := s.model.Get(model.RefOf(signal)); pod.Known() {
		w.spec = pod.Spec().Pod
	}
	s.weigh(ref, "it asks for the pods "+w.role, func(c *model.Change) verdict {
		from, to, scales := replicas(c)
		placed := slices.ContainsFunc(w.pods, func(pod *model.Record) bool {
			return pod.Node() != "" && startedAfter(pod, c) && pod.Created().Before(s.match.Began.Add(-time.Second))
		})
		switch {
		case c.Rollout != nil && (c.Verb == model.Create || c.Touches(in.fields()...)) && placed:
			return verdict{weight: possible, doubt: "other pods made from it were scheduled"}
		case c.Rollout != nil && c.Verb == model.Update && c.Touches(in.fields()...):
			return verdict{weight: atFault}
		case c.Verb == model.Create || scales && to > from && (in.room || in.spread):
			return verdict{weight: possible + 0.1}
		case c.Rollout != nil && len(c.Diff) == 0:
			return verdict{weight: possible}
		case c.Rollout != nil || scales && to > from:
			return verdict{weight: unlikely, doubt: "it only made new pods necessary"}
		}
		return verdict{}
	})
	var keys []string
	if w.spec != nil {
		keys = w.spec.NodeLabels
		for _, claim := range w.spec.Uses {
			if in.volume && claim.Kind == "PersistentVolumeClaim" {
				s.weigh(claim, "the pods "+w.role+" use it", specChange)
			}
		}
	}
	for _, key := range keys {
		s.need(fieldNeed(model.Node, "metadata.labels["+key+"]"))
	}
	link := "the pods " + w.role + " need such a node"
	for _, node := range s.model.List(model.Node, "") {
		s.weigh(node.Ref, link, func(c *model.Change) verdict { return in.nodeChange(c, keys) })
		if in.taint && node.Known() && node.Object.Spec.Taints != nil {
			s.need(nodeNeed(node.Ref.Name))
		}
	}
}

// nodeChange judges a change to a node for pods that select by the given label keys.
func (o obstacles) nodeChange(c *model.Change, keys []string) verdict {
	if c.Verb == model.Delete {
		if c.Age > 0 && c.Age < 10*time.Minute {
			return verdict{weight: unlikely, doubt: "the node had only just been made"}
		}
		return verdict{weight: plausible}
	}
	var v verdict
	for _, d := range c.Diff {
		key, isLabel := model.KeyOf(d.Path, "labels")
		switch {
		case c.Verb == model.Create:
		case isLabel && (o.selector || o.spread) && slices.Contains(keys, key) && (d.Old != "" || !c.Exact):
			v.weight = max(v.weight, direct)
		case o.taint && strings.HasPrefix(d.Path, "spec.taints") && d.New != "":
			v.weight = max(v.weight, probable)
		case o.cordon && d.Path == "spec.unschedulable" && d.New == "true":
			v.weight = max(v.weight, likely)
		}
	}
	return v
}
