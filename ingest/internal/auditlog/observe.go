package auditlog

import (
	"cmp"
	"hash/fnv"
	"net/http"
	"strconv"
	"strings"

	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/ingest/internal/jsonx"
	"aftershock.dev/aftershock/ingest/internal/trim"
	"aftershock.dev/aftershock/ingest/observation"
)

// Observe returns the observation of a finished call. Most calls need only be counted: they give a Request
// with a Count of one, and their bodies are never opened.
func (r *Record) Observe(t *trim.Trimmer) observation.Observation {
	r.group = trim.Group(r.group)
	o := observation.Observation{ID: r.id(), Source: observation.SourceAudit, Time: r.Time}
	switch {
	case r.code >= http.StatusBadRequest:
		if !r.routineFailure() {
			o.Request = r.failure(t)
		}
	case !r.isWrite() || r.carriesNoIntent():
	case r.group == "" && r.resource == "events":
		if event, ok := r.event(); ok {
			return event
		}
	case r.subresource == "status":
		o.Request = r.statusWrite()
	default:
		o.Request = r.write(t)
	}
	if o.Request == nil {
		o.Request = &observation.Request{
			Verb: clip(r.verb), Resource: clip(r.resource), Subresource: clip(r.subresource), User: clip(r.userName), Count: 1,
		}
	}
	return o
}

func clip(s string) string { return jsonx.Clip(s, jsonx.MaxName) }

// id adds the time to the audit ID, which a client may choose and so repeat.
func (r *Record) id() string {
	id := r.ID
	if id == "" || len(id) > 64 {
		hash := fnv.New64a()
		_, _ = hash.Write([]byte(strings.Join([]string{id, r.verb, r.userName, r.resource, r.subresource, r.namespace, r.name}, "\x00")))
		id = strconv.FormatUint(hash.Sum64(), 36)
	}
	return "audit/" + id + "/" + strconv.FormatInt(r.Time.UnixMicro(), 36)
}

func (r *Record) isWrite() bool {
	switch r.verb {
	case "create", "update", "patch", "delete", "deletecollection":
		return r.resource != ""
	}
	return false
}

func (r *Record) routineFailure() bool {
	switch {
	case r.code == http.StatusForbidden, r.code == http.StatusTooManyRequests, r.code >= http.StatusInternalServerError:
		return false
	case r.code == http.StatusNotFound, r.code == http.StatusConflict:
		return true
	}
	return !r.isWrite()
}

func (r *Record) carriesNoIntent() bool {
	switch r.subresource {
	case "token", "exec", "attach", "portforward", "proxy":
		return true
	}
	if r.group != "" {
		return strings.HasSuffix(r.group, ".openshift.io") && strings.HasSuffix(r.resource, "reviews")
	}
	switch r.resource {
	case "leases", "leasecandidates":
		return true
	case "endpoints":
		return controlPlane(r.userName) || strings.HasSuffix(r.userAgent, "/leader-election")
	case "configmaps":
		return r.name == "cluster-autoscaler-status" || strings.HasSuffix(r.userAgent, "/leader-election")
	}
	return strings.HasSuffix(r.resource, "reviews")
}

func controlPlane(user string) bool {
	switch user {
	case "system:apiserver", "system:kube-controller-manager", "system:kube-scheduler", "aksService",
		"system:serviceaccount:kube-system:endpoint-controller":
		return true
	}
	return false
}

func (r *Record) event() (observation.Observation, bool) {
	body := r.response
	if !body.Exists() && r.verb != "patch" {
		body = r.request
	}
	if r.dryRun || strings.HasPrefix(r.verb, "delete") {
		return observation.Observation{}, false
	}
	d := trim.Open(r.members(body))
	d.Ref.Namespace = cmp.Or(d.Ref.Namespace, clip(r.namespace))
	o, err := d.Event()
	o.Source = observation.SourceAudit
	return o, err == nil
}

// call fills in what every call that is kept singly has.
func (r *Record) call() *observation.Request {
	q := &observation.Request{
		AuditID:      clip(r.ID),
		Verb:         clip(r.verb),
		Ref:          observation.Ref{Group: r.group, Namespace: clip(r.namespace), Name: clip(r.name)},
		Resource:     clip(r.resource),
		Subresource:  clip(r.subresource),
		User:         clip(r.userName),
		Impersonated: jsonx.Text(gjson.Get(r.impersonated, "username")),
		UserAgent:    clip(r.userAgent),
		Code:         r.code,
		DryRun:       r.dryRun,
		FailedOpen:   r.failedOpen(),
		Bodiless:     r.isWrite() && !r.request.Exists() && !r.response.Exists(),
	}
	if strings.HasPrefix(r.userName, "system:serviceaccount:") && strings.Contains(r.user, "pod-name") {
		q.CallerPod = jsonx.Text(gjson.Get(r.user, `extra.authentication\.kubernetes\.io/pod-name.0`))
	}
	var sure bool
	if q.Ref.Kind, sure = trim.Kind(r.group, r.resource); !sure {
		// A guess from the plural misses capitals within the kind, which a body shows.
		for _, body := range [...]gjson.Result{r.response, r.request} {
			if kind := body.Get("kind"); kind.Str != "" && strings.HasPrefix(r.resource, strings.ToLower(kind.Str[:len(kind.Str)-1])) {
				q.Ref.Kind = jsonx.Text(kind)
			}
		}
	}
	if trim.ClusterScoped(q.Ref.Group, q.Ref.Kind) {
		q.Ref.Namespace = ""
	}
	switch {
	case strings.HasPrefix(r.verb, "delete"):
		q.DryRun = q.DryRun || r.request.Get("dryRun.0").Exists()
	case r.subresource == "eviction":
		q.DryRun = q.DryRun || r.request.Get("deleteOptions.dryRun.0").Exists()
	}
	return q
}

func (r *Record) failure(t *trim.Trimmer) *observation.Request {
	q := r.call()
	status := gjson.Parse(r.status)
	if r.response.Get("kind").Str == "Status" {
		status = r.response
	}
	text := cmp.Or(status.Get("message").Str, gjson.Get(r.status, "message").Str, status.Get("reason").Str)
	// The causes of a validation error repeat its message, in pieces.
	if status.Get("reason").Str != "Invalid" {
		for cause := range jsonx.Items(status.Get("details.causes")) {
			if detail := cause.Get("message").Str; len(text) < 4096 && !strings.Contains(text, detail) {
				text += " " + detail
			}
		}
	}
	q.Message = t.Failure(q.Ref, text, r.request)
	if r.verb == "create" && r.subresource == "" {
		d := r.open(r.request, q.Ref)
		q.Ref.Name, q.Owner = cmp.Or(q.Ref.Name, d.Ref.Name, d.Prefix()), d.Owner()
	}
	return q
}

func (r *Record) members(body gjson.Result) jsonx.Object {
	if r.skimmed && r.group == "" {
		body.Raw = r.withoutFieldSets(body.Raw, r.subresource != "status" && r.resource != "events")
	}
	return jsonx.Split(body)
}

// open reads a body as the object that ref names, and completes it from ref.
func (r *Record) open(body gjson.Result, ref observation.Ref) trim.Document {
	d := trim.Open(r.members(body))
	d.Ref.Group, d.Ref.Kind = ref.Group, cmp.Or(d.Ref.Kind, ref.Kind)
	d.Ref.Namespace = cmp.Or(d.Ref.Namespace, ref.Namespace)
	if body.IsObject() {
		d.Ref.Name = cmp.Or(d.Ref.Name, ref.Name)
	}
	return d
}

// statusWrite returns nil if the record does not show the status, or that is of no use.
func (r *Record) statusWrite() *observation.Request {
	if r.dryRun || (!r.request.Exists() && !r.response.Exists()) {
		return nil
	}
	// A Deployment's own status tells the same, and these are a tenth of a busy log.
	if r.resource == "replicasets" && r.response.Get("metadata.ownerReferences.0.kind").Str == "Deployment" {
		return nil
	}
	q := r.call()
	if d := r.open(r.response, q.Ref); d.Ref.Kind == q.Ref.Kind {
		if result, err := d.StatusOnly(); err == nil {
			q.Result = result
			return q
		}
	}
	if r.verb == "update" {
		d := r.open(r.request, q.Ref)
		result, err := d.StatusOnly()
		if err != nil {
			return nil
		}
		// A request holds the version that it replaces.
		result.Version, q.Result = 0, result
		return q
	}
	if q.Ref.Group != "" || (q.Ref.Kind != "Pod" && q.Ref.Kind != "Node") {
		return nil
	}
	s := trim.Status(q.Ref, r.request.Get("status"))
	if s.Phase+s.Reason+s.KubeletVersion+s.OSImage == "" && len(s.Conditions)+len(s.Containers) == 0 {
		return nil
	}
	q.Status = &s
	return q
}

// write returns nil for a write that is shown to have touched nothing.
func (r *Record) write(t *trim.Trimmer) *observation.Request {
	q := r.call()
	switch {
	case r.verb == "deletecollection":
		if items := r.response.Get("items"); items.Exists() && !items.Get("0").Exists() {
			return nil
		}
	case trim.IsSecret(q.Ref):
		q.Ref.Name = cmp.Or(q.Ref.Name, jsonx.Text(r.response.Get("metadata.name")))
		q.Bodiless = true
	case r.subresource == "scale":
		r.scale(t, q)
	case r.subresource == "binding":
		if node := jsonx.Text(r.request.Get("target.name")); node != "" {
			q.Fields = []observation.Field{{Path: "spec.nodeName", Value: node}}
		}
	case r.subresource == "eviction":
	default:
		if r.verb == "patch" {
			q.Fields = t.Patch(q.Ref, r.request)
		}
		r.result(t, q)
	}
	return q
}

func (r *Record) scale(t *trim.Trimmer, q *observation.Request) {
	body := r.response
	switch {
	case body.Get("spec").Exists():
		d := r.open(body, q.Ref)
		q.Version = d.Version()
	case r.verb == "patch":
		q.Fields = t.Patch(q.Ref, r.request)
		return
	case r.request.Exists():
		body = r.request
	default:
		return
	}
	// A Scale leaves out a zero.
	q.Fields = []observation.Field{{Path: "spec.replicas", Value: strconv.FormatInt(body.Get("spec.replicas").Int(), 10)}}
}

func (r *Record) result(t *trim.Trimmer, q *observation.Request) {
	// At level Request, what a create or an update sent is all that is known of the object.
	sent := !r.response.Exists() && r.subresource == "" && (r.verb == "create" || r.verb == "update")
	body := r.response
	if sent {
		body = r.request
	}
	d := r.open(body, q.Ref)
	if r.verb == "delete" && d.Ref.Kind == "Status" {
		q.Result = &observation.Object{Ref: q.Ref, UID: jsonx.Text(d.Get("details").Get("uid")), Deleted: true}
		return
	}
	if d.Ref.Kind != q.Ref.Kind {
		return
	}
	q.Ref.Name = cmp.Or(q.Ref.Name, d.Ref.Name, d.Prefix())
	result, err := t.Object(&d)
	if err != nil {
		return
	}
	if sent {
		result.Version = 0
	}
	// Any write that takes away the last finalizer of a terminating object removes it.
	if r.verb == "delete" || result.Terminating {
		result.Terminating = d.Held()
		result.Deleted = !result.Terminating
	}
	q.Result = result
}
