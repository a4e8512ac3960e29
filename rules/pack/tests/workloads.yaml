apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: crash-loop
spec:
  cases:
    - name: it never stays up
      signals:
        - {repeat: 2, every: 2s, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {exited: true, exitCode: 1, container: api}}
        - {at: 3s, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {waiting: CrashLoopBackOff}}
        - {at: 15s, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {exited: true, exitCode: 1, container: api}}
        - {at: 10m, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {ready: true}}
      expect:
        - {at: 35s, began: 0s, resolved: 12m, title: Deployment app/api is crash-looping}
    - name: every replica crashes once at start
      signals:
        - {repeat: 6, every: 1s, type: state, kind: Pod, name: api-$i, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {exited: true, exitCode: 1, container: api}}
    - name: a Job's pod keeps failing
      signals:
        - {repeat: 9, every: 20s, type: state, kind: Pod, name: api-1, workload: Job app/once, workloadKind: Job, state: {exited: true, exitCode: 1, container: api}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: out-of-memory
spec:
  cases:
    - name: twice in ten minutes
      signals:
        - {repeat: 2, every: 4m, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {exited: true, exit: OOMKilled}}
      expect:
        - {at: 4m, began: 0s}
    - name: once an hour
      signals:
        - {repeat: 5, every: 1h, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {exited: true, exit: OOMKilled}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: image-pull-failing
spec:
  cases:
    - name: the tag does not exist
      signals:
        - {type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {waiting: ErrImagePull, image: "api:9"}}
        - {at: 15s, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {waiting: ImagePullBackOff, image: "api:9"}}
      expect:
        - {at: 30s, title: "Deployment app/api cannot pull api:9"}
    - name: only Events tell of it
      signals:
        - {repeat: 5, every: 15s, type: event, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, event: {reason: BackOff, message: 'Back-off pulling image "api:9"'}}
      expect:
        - {at: 30s}
    - name: the second try works
      signals:
        - {type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {waiting: ErrImagePull}}
        - {at: 15s, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {ready: true}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: container-config-missing
spec:
  cases:
    - name: a Secret is missing
      signals:
        - {type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {waiting: CreateContainerConfigError, message: 'secret "db" not found'}}
      expect:
        - {at: 30s, title: 'Deployment app/api cannot start: secret "db" not found'}
    - name: the Secret is synced a little later
      signals:
        - {type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {waiting: CreateContainerConfigError}}
        - {at: 20s, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {ready: true}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: mount-failing
spec:
  cases:
    - name: the kubelet keeps trying
      signals:
        - {repeat: 6, every: 10s, type: event, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, event: {reason: FailedMount, message: 'configmap "c" not found'}}
      expect:
        - {at: 50s}
    - name: the kubelet's cache is slow
      signals:
        - {repeat: 6, every: 10s, type: event, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, event: {reason: FailedMount, message: 'failed to sync configmap cache'}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: pods-stuck-starting
spec:
  cases:
    - name: ten minutes
      signals:
        - {type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {waiting: ContainerCreating}}
      expect:
        - {at: 10m}
    - name: a large image
      signals:
        - {type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {waiting: ContainerCreating}}
        - {at: 8m, type: state, kind: Pod, name: api-1, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {ready: true}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: rollout-stalled
spec:
  cases:
    - name: the deadline passes
      signals:
        - {type: state, kind: Deployment, name: api, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {reason: ProgressDeadlineExceeded}}
        - {at: 5m, type: state, kind: Deployment, name: api, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {available: 2}}
      expect:
        - {at: 0s, resolved: 7m}
    - name: a slow rollout
      signals:
        - {type: state, kind: Deployment, name: api, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {desired: 9, available: 7, updated: 1}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: workload-down
spec:
  cases:
    - name: no pod for three minutes
      signals:
        - {type: state, kind: Deployment, name: api, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {served: true, desired: 2}}
      expect:
        - {at: 3m}
    - name: a new workload starts slowly
      signals:
        - {type: state, kind: Deployment, name: api, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {desired: 2}}
    - name: it is scaled to zero
      signals:
        - {type: state, kind: Deployment, name: api, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {served: true}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: pods-unready-widely
spec:
  cases:
    - name: five namespaces
      signals:
        - {repeat: 5, every: 5s, type: state, kind: Pod, name: api, namespace: team-$i, state: {served: true, phase: Running}}
      expect:
        - {at: 2m20s, severity: critical}
    - name: many pods of one namespace
      signals:
        - {repeat: 20, every: 1s, type: state, kind: Pod, name: api-$i, namespace: app, workload: Deployment app/api, workloadKind: Deployment, state: {served: true, phase: Running}}
    - name: new pods start after a drain
      signals:
        - {repeat: 9, every: 1s, type: state, kind: Pod, name: api, namespace: team-$i, state: {phase: Running}}
---
apiVersion: aftershock.dev/v1alpha1
kind: RuleTest
metadata:
  name: upgrade-then-pods-unready
spec:
  cases:
    - name: after a kubelet upgrade
      signals:
        - {type: state, kind: Node, name: a, state: {ready: true, upgraded: true}}
        - {at: 30m, repeat: 5, every: 5s, type: state, kind: Pod, name: api, namespace: team-$i, state: {served: true, phase: Running}}
      expect:
        - {at: 32m20s}
    - name: an upgrade alone
      signals:
        - {repeat: 20, every: 2m, type: state, kind: Node, name: n$i, state: {ready: true, upgraded: true}}
