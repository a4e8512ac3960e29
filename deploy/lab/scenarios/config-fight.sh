# Audit policies log no ConfigMap bodies, so only informers can see this: play it live.
story="A new version of an operator keeps rewriting one key of a ConfigMap, and a GitOps agent keeps putting it back. The agent has a harmless restart of its own."

stage() {
  admin create namespace cache
  ci -n cache create configmap redis --from-literal maxmemory=1gb --from-literal mode=cluster
  controller Deployment gitops syncer true
  controller Deployment cache tuner \
    'sleep 8; while sleep 10; do $api -n cache patch --field-manager $api configmap redis -p "{\"data\":{\"maxmemory\":\"4gb\"}}"; done'
}

act() {
  sleep 15
  ci -n cache set image deployment/tuner main=lab.test/tuner:2
  sleep 10
  ci -n gitops rollout restart deployment/syncer
  expect '{symptom: "fight", cause: ["Deployment cache/tuner"], actor: "system:serviceaccount:ci:deployer", confidence: "linked",
    innocent: ["Deployment gitops/syncer"], mentions: ["redis", "syncer"]}'
  for _ in $(seq 8); do
    sleep 11
    as gitops/syncer -n cache patch --field-manager syncer configmap redis -p '{"data":{"maxmemory":"1gb"}}'
  done
}
