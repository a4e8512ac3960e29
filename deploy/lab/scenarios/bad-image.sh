story="A release names an image that does not exist, and carries its commit. The ConfigMap that the workload mounts is edited in the same moment."

stage() {
  admin create namespace media
  ci -n media create configmap presets --from-literal quality=80
  workload Deployment media encoder 2 lab.test/busybox:1 default 'sleep 9999'
  ci -n media patch deployment encoder -p '{"spec":{"template":{"spec":{"volumes":[{"name":"presets","configMap":{"name":"presets"}}],
    "containers":[{"name":"main","volumeMounts":[{"name":"presets","mountPath":"/etc/presets"}]}]}}}}'
  settle media deployment/encoder
}

act() {
  sleep 20
  expect '{symptom: "image", cause: ["Deployment media/encoder"], actor: "system:serviceaccount:ci:deployer", confidence: "linked",
    within: 120, innocent: ["ConfigMap media/presets"], mentions: ["busybox:3", "9f2c41d", "rollout undo"]}'
  ci -n media patch deployment encoder -p '{"metadata":{"annotations":{"example.test/git-commit":"9f2c41d"}},
    "spec":{"template":{"spec":{"containers":[{"name":"main","image":"lab.test/busybox:3"}]}}}}'
  oncall -n media patch configmap presets -p '{"data":{"quality":"85"}}'
  sleep 125
}
