story="A ConfigMap gets a value that its application refuses at start. Half a minute later a release that changes only a build number restarts the pods, and they crash."

stage() {
  admin create namespace geo
  ci -n geo create configmap tiles --from-literal mode=fast
  workload Deployment geo tiler 2 lab.test/busybox:1 default 'grep -qx fast /etc/tiles/mode || exit 3; sleep 9999'
  ci -n geo patch deployment tiler -p '{"spec":{"template":{"spec":{"volumes":[{"name":"tiles","configMap":{"name":"tiles"}}],
    "containers":[{"name":"main","volumeMounts":[{"name":"tiles","mountPath":"/etc/tiles"}]}]}}}}'
  ci -n geo expose deployment tiler --port 80
  settle geo deployment/tiler
}

act() {
  sleep 15
  oncall -n geo patch configmap tiles -p '{"data":{"mode":"fsat"}}'
  sleep 30
  expect '{symptom: "crash", cause: ["ConfigMap geo/tiles"], actor: "ops-oncall", confidence: "linked",
    innocent: ["Deployment geo/tiler"], mentions: ["tiler"]}'
  ci -n geo set env deployment/tiler BUILD=2
  sleep 100
}
