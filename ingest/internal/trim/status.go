package trim

import (
	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/ingest/internal/jsonx"
	"aftershock.dev/aftershock/ingest/observation"
)

// maxConditions bounds conditions and containers, which each carry a message.
const maxConditions = 48

// Status trims an object's status, or the part of one that a patch holds.
func Status(ref observation.Ref, status gjson.Result) observation.Status {
	var s observation.Status
	var containers, initContainers gjson.Result
	isPod := ref.Group == "" && ref.Kind == "Pod"
	for key, v := range jsonx.Members(status) {
		if key == "conditions" {
			s.Conditions = conditions(v, isPod)
		}
		if ref.Group != "" {
			continue
		}
		switch key {
		case "phase":
			s.Phase = jsonx.Text(v)
		case "reason":
			s.Reason = jsonx.Text(v)
		case "containerStatuses":
			containers = v
		case "initContainerStatuses":
			initContainers = v
		case "availableReplicas", "numberAvailable":
			s.Available = int(v.Int())
		case "updatedReplicas", "updatedNumberScheduled":
			s.Updated = int(v.Int())
		case "disruptionsAllowed":
			s.DisruptionsAllowed = int(v.Int())
		case "nodeInfo":
			s.KubeletVersion, s.OSImage = jsonx.Text(v.Get("kubeletVersion")), jsonx.Text(v.Get("osImage"))
		}
	}
	for _, list := range [...]gjson.Result{containers, initContainers} {
		for entry := range jsonx.Items(list) {
			if len(s.Containers) < maxConditions {
				s.Containers = append(s.Containers, container(entry))
			}
		}
	}
	return s
}

func conditions(list gjson.Result, isPod bool) []observation.Condition {
	var all []observation.Condition
	for entry := range jsonx.Items(list) {
		var kind, status, reason, message, since gjson.Result
		for key, v := range jsonx.Members(entry) {
			switch key {
			case "type":
				kind = v
			case "status":
				status = v
			case "reason":
				reason = v
			case "message":
				message = v
			case "lastTransitionTime":
				since = v
			}
		}
		if kind.Str == "" || (isPod && kind.Str != "Ready" && kind.Str != "PodScheduled" && kind.Str != "DisruptionTarget") {
			continue
		}
		c := observation.Condition{
			Type: jsonx.Text(kind), Status: jsonx.Text(status), Reason: jsonx.Text(reason),
			Message: Message(message.Str), Since: jsonx.Time(since),
		}
		// A node's heartbeat is a patch of nothing but times that are not kept.
		if c != (observation.Condition{Type: c.Type}) && len(all) < maxConditions {
			all = append(all, c)
		}
	}
	return all
}

func container(entry gjson.Result) observation.Container {
	var c observation.Container
	var current, past gjson.Result
	for key, v := range jsonx.Members(entry) {
		switch key {
		case "name":
			c.Name = jsonx.Text(v)
		case "image":
			c.Image = jsonx.Text(v)
		case "ready":
			c.Ready = v.Bool()
		case "restartCount":
			c.Restarts = int(v.Int())
		case "lastState":
			past = v.Get("terminated")
		case "state":
			for state, detail := range jsonx.Members(v) {
				switch state {
				case "running":
					c.Running = detail.IsObject()
				case "waiting":
					c.Waiting, c.Message = jsonx.Text(detail.Get("reason")), Message(detail.Get("message").Str)
				case "terminated":
					current = detail
				}
			}
		}
	}
	if !current.IsObject() {
		current = past
	}
	if current.IsObject() {
		c.Exit = jsonx.Text(current.Get("reason"))
		c.ExitCode = int(current.Get("exitCode").Int())
		c.ExitedAt = jsonx.Time(current.Get("finishedAt"))
	}
	return c
}
