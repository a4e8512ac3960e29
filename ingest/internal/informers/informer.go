package informers

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/tidwall/gjson"

	"aftershock.dev/aftershock/ingest/decode"
	"aftershock.dev/aftershock/ingest/internal/kube"
	"aftershock.dev/aftershock/ingest/internal/source"
	"aftershock.dev/aftershock/ingest/observation"
)

// hiccup is the longest break in a watch after which changes still pass for new.
const hiccup = 3 * time.Second

// informer follows one kind. Its cache holds no objects, only enough to tell what a new list changed.
type informer struct {
	kind  Kind
	env   source.Env
	group *group
	pods  Pods
	watch *kube.Watch[version]
	seed  maphash.Seed
	// baseline says that the next list is published whole.
	baseline atomic.Bool
	known    map[string]fingerprint
}

type fingerprint struct {
	uid    string
	digest uint64
}

// version is one trimmed object or Event. With neither, it could not be read.
type version struct {
	key    string
	digest uint64
	observation.Observation
}

func (v version) readable() bool { return v.Object != nil || v.Event != nil }

func newInformer(kind Kind, env source.Env, client *kube.Client) *informer {
	k := &informer{kind: kind, env: env, seed: maphash.MakeSeed(), known: map[string]fingerprint{}}
	k.watch = &kube.Watch[version]{Client: client, Resource: kind.Collection(), Optional: kind.Optional(), Trim: k.trim, Handler: k, Log: env.Log}
	k.baseline.Store(true)
	return k
}

func (k *informer) trim(raw []byte) version {
	metadata := gjson.GetBytes(raw, "metadata")
	v := version{key: metadata.Get("namespace").String() + "/" + metadata.Get("name").String()}
	var err error
	if k.group.source == observation.SourceEvents {
		v.Observation, err = decode.Event(raw)
		v.digest = maphash.String(k.seed, v.ID)
	} else if v.Object, err = k.env.Redactor.Object(raw, k.watch.Resource.Group, k.kind.Kind); err == nil {
		unversioned := *v.Object
		unversioned.Version = 0
		var text []byte
		text, err = json.Marshal(&unversioned)
		v.digest = maphash.Bytes(k.seed, text)
	}
	if err != nil {
		k.env.Skip(k.group.source, 1, k.kind.Kind+" "+v.key, err.Error())
		return version{key: v.key}
	}
	return v
}

// Update publishes a version, unless it equals the last one once trimmed.
func (k *informer) Update(ctx context.Context, v version, deleted bool) {
	if k.pods != nil && v.Object != nil {
		k.pods.UpdatePod(v.Object, deleted)
	}
	switch {
	case !deleted:
		_ = k.change(ctx, v) // It fails only when the watch ends, and the next one begins with a baseline.
	case v.Object != nil:
		gone := *v.Object
		gone.Deleted = true
		_ = k.publish(ctx, &gone)
		delete(k.known, v.key)
	default:
		_ = k.forget(ctx, v.key, 0)
	}
}

// Replace publishes a baseline, or else what changed while the watch was broken.
func (k *informer) Replace(ctx context.Context, list kube.List[version]) error {
	var wanted []*observation.Object
	noting := func(each func(version) error) (string, error) {
		return list(func(v version) error {
			if k.pods != nil && v.Object != nil && k.pods.Wants(v.Object) {
				wanted = append(wanted, v.Object)
			}
			return each(v)
		})
	}
	var err error
	if !k.baseline.Swap(false) {
		err = k.publishDifference(ctx, noting)
	} else if err = k.publishBaseline(ctx, noting); err != nil {
		k.baseline.Store(true)
	}
	if err == nil && k.pods != nil {
		k.pods.ReplacePods(wanted)
	}
	return err
}

func (k *informer) publishBaseline(ctx context.Context, list kube.List[version]) error {
	// Whatever a listing leaves out counts as deleted, so no part of it may be dropped as a duplicate of an
	// earlier one.
	listing := "@" + strconv.FormatInt(time.Now().UnixNano(), 36)
	bracket := func(complete bool) error {
		if k.group.source == observation.SourceEvents {
			return nil
		}
		return k.group.put(ctx, observation.Observation{
			ID:      fmt.Sprintf("listing/%s/%t%s", k.watch.Resource, complete, listing),
			Listing: &observation.Listing{Group: k.refGroup(), Kind: k.kind.Kind, Complete: complete},
		})
	}
	// A list that is refused begins no listing.
	begin := sync.OnceValue(func() error {
		clear(k.known)
		return bracket(false)
	})
	_, err := list(func(v version) error {
		if err := begin(); err != nil || !v.readable() {
			return err
		}
		if v.Event != nil {
			v.Event.Baseline = true
		} else {
			listed := *v.Object
			listed.Baseline = true
			v.Object, v.ID = &listed, decode.ObjectID(&listed)+listing
		}
		k.remember(v)
		return k.group.put(ctx, v.Observation)
	})
	if err == nil {
		err = begin()
	}
	if err != nil {
		return err
	}
	return bracket(true)
}

// refGroup is the group as a Ref has it, which is none for a built-in kind.
func (k *informer) refGroup() string {
	blank, err := k.env.Redactor.Object([]byte(`{"metadata":{"name":"any"}}`), k.watch.Resource.Group, k.kind.Kind)
	if err != nil {
		return k.watch.Resource.Group
	}
	return blank.Ref.Group
}

func (k *informer) publishDifference(ctx context.Context, list kube.List[version]) error {
	gone := maps.Clone(k.known)
	listVersion, err := list(func(v version) error {
		delete(gone, v.key)
		if old, ok := k.known[v.key]; ok && v.Object != nil && old.uid != v.Object.UID {
			// The old one went at some version before its successor's.
			if err := k.forget(ctx, v.key, max(v.Object.Version, 1)-1); err != nil {
				return err
			}
		}
		return k.change(ctx, v)
	})
	if err != nil {
		return err
	}
	at, _ := strconv.ParseUint(listVersion, 10, 64)
	for _, key := range slices.Sorted(maps.Keys(gone)) {
		if err := k.forget(ctx, key, at); err != nil {
			return err
		}
	}
	return nil
}

func (k *informer) change(ctx context.Context, v version) error {
	if old, ok := k.known[v.key]; !v.readable() || ok && old.digest == v.digest {
		return nil
	}
	k.remember(v)
	if v.Object == nil {
		return k.group.put(ctx, v.Observation)
	}
	// What was missed is marked as a listing's objects are, so that the correlator dates it by its managed fields
	// and not after its own symptoms. Not so a pod: the crashes in a baseline count as history.
	if k.kind.Kind != "Pod" && k.catchingUp(time.Now()) {
		v.Object.Baseline = true
	}
	return k.publish(ctx, v.Object)
}

func (k *informer) catchingUp(now time.Time) bool {
	state := k.watch.State()
	return !state.Flowing(now) && now.Sub(state.Lost) > hiccup
}

// forget publishes the deletion of an object whose last state was not seen. An Event only expires.
func (k *informer) forget(ctx context.Context, key string, at uint64) error {
	old, known := k.known[key]
	delete(k.known, key)
	if !known || k.group.source == observation.SourceEvents {
		return nil
	}
	ref := observation.Ref{Group: k.refGroup(), Kind: k.kind.Kind}
	ref.Namespace, ref.Name, _ = strings.Cut(key, "/")
	return k.publish(ctx, &observation.Object{Ref: ref, UID: old.uid, Version: at, Deleted: true})
}

func (k *informer) publish(ctx context.Context, object *observation.Object) error {
	return k.group.put(ctx, observation.Observation{ID: decode.ObjectID(object), Object: object})
}

func (k *informer) remember(v version) {
	known := fingerprint{digest: v.digest}
	if v.Object != nil {
		known.uid = v.Object.UID
	}
	k.known[v.key] = known
}
