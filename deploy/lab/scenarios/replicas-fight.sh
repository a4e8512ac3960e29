story="A new version of a cost controller scales a workload down, and a GitOps agent keeps scaling it back up. The workload has a harmless release of its own meanwhile."

stage() {
  admin create namespace queue
  workload Deployment queue worker 3 lab.test/busybox:1 default 'sleep 9999'
  account gitops agent
  controller Deployment finops rightsizer \
    'sleep 10; while sleep 9; do $api -n queue patch --field-manager $api deployment worker -p "{\"spec\":{\"replicas\":1}}"; done'
  settle queue deployment/worker
}

act() {
  sleep 15
  ci -n finops set image deployment/rightsizer main=lab.test/rightsizer:2
  sleep 12
  ci -n queue set env deployment/worker BUILD=2
  expect '{symptom: "fight", cause: ["Deployment finops/rightsizer"], actor: "system:serviceaccount:ci:deployer", confidence: "linked",
    innocent: ["Deployment queue/worker"], mentions: ["replicas", "agent"]}'
  for _ in $(seq 7); do
    sleep 12
    as gitops/agent -n queue patch --field-manager agent deployment worker -p '{"spec":{"replicas":3}}'
  done
}
