package explain

import (
	"slices"
	"strings"

	"aftershock.dev/aftershock/correlate/internal/model"
	"aftershock.dev/aftershock/rules"
)

// Need is something that must work: a workload's pods, its creating them, a Service, a node, an object, a field.
// One symptom follows from another where it needs what the other breaks.
type Need string

const maxNeeds = 200

func podsNeed(workload string) Need     { return Need("pods of " + workload) }
func creationNeed(workload string) Need { return Need("creation by " + workload) }
func workloadNeed(workload string) Need { return Need("health of " + workload) }
func nodeNeed(name string) Need         { return Need("node " + name) }
func objectNeed(ref model.Ref) Need     { return Need("object " + ref.String()) }
func fieldNeed(kind, path string) Need  { return Need("field " + path + " of any " + kind) }

// Decisive reports whether breaking the need explains a symptom whatever else has changed: pods that go away are
// no incident while they can be replaced.
func (n Need) Decisive() bool { return strings.HasPrefix(string(n), string(creationNeed(""))) }

func (s *search) need(needs ...Need) {
	for _, n := range needs {
		if len(s.needs) < maxNeeds && !slices.Contains(s.needs, n) {
			s.needs = append(s.needs, n)
		}
	}
}

// needWorkload says that the symptom follows from any trouble in a workload.
func (s *search) needWorkload(workload model.Ref) {
	name := workload.String()
	s.need(podsNeed(name), creationNeed(name), workloadNeed(name))
}

// Breaks lists what a match shows not to work.
func Breaks(match *rules.Match) []Need {
	var broken []Need
	for _, signal := range match.Samples {
		ref := model.RefOf(signal)
		switch {
		case signal.Change.Verb != "":
			broken = append(broken, objectNeed(ref))
			if signal.Change.Contested != "" {
				broken = append(broken, fieldNeed(ref.Kind, signal.Change.Contested))
			}
		case signal.Admission.Outcome == model.FailedOpen, signal.Type == rules.TypeDNS, signal.Type == rules.TypeIncident:
		case signal.Admission.Pods:
			broken = append(broken, creationNeed(signal.Workload))
		case signal.Type == rules.TypeRequest && signal.Request.Client != "":
			broken = append(broken, podsNeed(signal.Request.Client))
		case signal.Type == rules.TypeRequest:
		case ref.Kind == model.Node:
			broken = append(broken, nodeNeed(ref.Name))
		case ref.Kind == model.Pod:
			broken = append(broken, podsNeed(signal.Workload))
		case signal.Workload != "":
			broken = append(broken, workloadNeed(signal.Workload))
		default:
			broken = append(broken, objectNeed(ref))
		}
	}
	slices.Sort(broken)
	return slices.Compact(broken)
}
